import datetime
import decimal
import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import marketkit as mk


def test_a_project_is_run_checked_and_asked(orders):
    orders.to_csv("orders.csv", index=False)
    subprocess.run([sys.executable, "-m", "marketkit", "new", "rfm", "shop", "--data", "orders=orders.csv"], check=True)
    shop = mk.Project("shop")
    with pytest.raises(mk.UsageError, match="not been published"):
        shop.table("customer_rfm")
    assert "customer_rfm" in [link["name"] for chain in shop.check() for link in chain["links"]]
    assert shop.run().query("select sum(monetary) from customer_rfm", exact=True).item() == decimal.Decimal("45.09")
    assert shop.run(as_of=datetime.date(2025, 3, 1)).table("customer_rfm")["monetary"].to_list() == [20.0]
    assert "customer_rfm" in shop.query("show tables")["name"]
    assert next(iter(shop.explain("customer", 7.0).values()))["line"].to_list() == [2, 3]
    assert shop.set(bins=2).run().table("customer_rfm")["m_score"].max() == 2
    assert pickle.loads(pickle.dumps(shop)).table("orders").height == 4
    with pytest.raises(mk.UsageError, match="marketkit.toml"):
        mk.Project("nowhere")


def test_the_same_call_can_be_made_again_with_other_rows_and_settings(orders):
    def total(rows, **settings):
        shop = mk.run("rfm", orders=rows, dir="shop", k=1, **settings)
        return shop.query("select sum(monetary) as total, max(m_score) as top from customer_rfm").iloc[0].to_list()

    first = total(orders)
    assert first[0] == 45.09 and first[1] > 2
    assert total(orders, bins=2) == [45.09, 2]
    assert total(orders) == first
    assert total(orders.iloc[1:])[0] == 25.09
    assert mk.run("cohorts", orders=orders, dir="shop").query("select count(*) as n from customer_cohorts")["n"][0] == 2
    orders.to_csv("orders.csv")
    with pytest.raises(mk.UsageError, match="other data"):
        total("orders.csv")


def test_a_call_leaves_other_jobs_alone_and_a_refused_one_leaves_the_rows(orders):
    shop = mk.run("rfm", orders=orders, dir="shop", k=1, as_of="2025-03-05")
    mk.run("cohorts", orders=orders, dir="shop")
    assert shop.table("customer_rfm")["monetary"].sum() == pytest.approx(39.99)
    with pytest.raises(mk.UsageError, match="bins"):
        mk.run("rfm", orders=orders.iloc[:1], dir="shop", k=1, bins=1)
    with pytest.raises(mk.UsageError, match="now has `order_id`"):
        mk.run("rfm", orders=orders.assign(order_id=list("aabc")), dir="shop", k=1)
    assert shop.run().table("customer_rfm")["monetary"].sum() == pytest.approx(45.09)
    assert len(mk.run("rfm", orders=orders.assign(colour="red"), dir="shop", k=1).table("customer_rfm")) == 2


def test_two_threads_in_one_folder_each_run_on_their_own_rows(orders):
    with ThreadPoolExecutor() as threads:
        shop, _ = threads.map(lambda rows: mk.run("rfm", orders=rows, dir="shop", k=1), [orders, orders.iloc[:1]])
    assert sorted(shop.query("select rows_in from step_log where step = 'order_totals'")["rows_in"]) == [1, 4]


def test_values_that_cannot_mean_what_they_seem_to_are_refused(orders):
    events = orders.rename(columns={"ordered_at": "occurred_at"}).assign(event=["view", "buy", "view", "view"])

    def buyers(stages, hours):
        return mk.stages.funnel(input=events, stages=stages, within=pd.Timedelta(hours=hours)).table.iloc[1]["people"]

    assert [buyers(["view", "buy"], hours) for hours in (36, 240.5)] == [0, 1]
    with pytest.raises(mk.UsageError, match="a set has no order"):
        buyers({"view", "buy"}, 1)
    with pytest.raises(mk.UsageError, match="model="):
        mk.stages.rfm(input=orders, freeze=True)


def test_a_project_without_a_folder_leaves_nothing(orders):
    shop = mk.run("rfm", orders=orders, k=1)
    folder = shop.dir
    with pytest.raises(mk.UsageError, match="dir="):
        pickle.dumps(shop)
    del shop
    gc.collect()
    assert not folder.exists() and not list(Path().iterdir())


def test_a_list_of_settings_keeps_its_commas():
    days = pd.date_range("2025-01-01", periods=40)
    rows = [
        (day, geo, 100 * level + place * place % 17 + 30 * (geo == "Portland, OR" and place >= 30))
        for level, geo in enumerate(["Portland, OR", "Bend", "Salem", "Eugene"], 1)
        for place, day in enumerate(days)
    ]
    sales = pd.DataFrame(rows, columns=["date", "geo", "sales"])
    test = mk.run("geo-test", sales=sales, treated=["Portland, OR"], start=days[30])
    assert test.query("select round(total) as total from geo_effect where is_chosen")["total"][0] == 300


def test_a_privacy_budget_is_never_forgotten():
    records = pd.DataFrame({"person_id": range(1, 601), "segment": ["a", "b"] * 300})
    with pytest.raises(mk.UsageError, match="dir="):
        mk.run("private-report", records=records)

    def release(rows):
        return mk.run("private-report", records=rows, dir="totals", epsilon=1, budget=1.5).table("private_totals")

    assert release(records).equals(release(records))
    with pytest.raises(mk.Error, match="budget"):
        release(records.iloc[1:])
    with pytest.warns(mk.MarketkitWarning, match="keeps no privacy budget"):
        totals = mk.stages.private_totals(input=records, by=["segment"], epsilon=1).table
    assert (totals["people"] - 300).abs().max() < 60


def test_a_list_needs_a_yes_and_obeys_opt_outs_whatever_the_type_of_the_ids():
    customers = pd.DataFrame({"customer_id": [1, 2, 3], "email": ["a@example.com", "b@example.com", "c@example.com"]})
    with pytest.raises(mk.Error, match="consent"):
        mk.stages.consent(input=customers)
    asked = customers.assign(marketing_consent=[True, True, None])
    gone = pd.DataFrame({"customer_id": [2.0]})
    decided = mk.stages.consent(input=asked, lists=[gone]).table
    assert decided.loc[decided["may_contact"], "customer_id"].to_list() == ["1"]
    assumed = mk.stages.consent(input=customers.assign(unsubscribed=[False, True, False]), assume_consent=True)
    assert assumed.table["may_contact"].to_list() == [True, False, True]


def test_a_notebook_shows_the_report_with_its_charts_and_without_people():
    shop = mk.run("rfm")
    best = shop.query("select customer_id from top_customers limit 1").item()
    Path("notebook.html").write_text(f"<!doctype html><title>Notebook</title>{shop._repr_html_()}", encoding="utf-8")
    assert best in shop.report(with_people=True) and best not in shop.report()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path="/usr/bin/chromium").new_page()
        page.goto(Path("notebook.html").absolute().as_uri())
        report = page.frame_locator("iframe")
        report.locator(".plot svg").first.wait_for()
        report.locator("a.badge").first.click()
        assert report.locator("h1").first.inner_text() == "Customer segments"
