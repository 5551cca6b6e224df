"""Frames as people have them give the result of a clean one."""

import datetime
import decimal
import subprocess
import sys
import uuid

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import marketkit as mk

MEASURES = [("7", 1, 2, 25.1), ("8", 8, 1, 19.99)]


def measures(table):
    return pl.DataFrame(table).select("customer_id", "recency_days", "frequency", "monetary").sort("customer_id").rows()


def with_guests(orders, guest):
    return orders.assign(customer_id=orders["customer_id"].astype("Int64").astype(object).fillna(guest))


SPELLINGS = {
    "clean": lambda own: own,
    "other names": lambda own: own.set_axis(["Customer ID", "Order Date", "Total"], axis=1),
    "categories": lambda own: own.astype({"customer_id": "category"}),
    "text categories": lambda own: own.assign(customer_id=pd.Categorical(["7", "7", "8", None])),
    "nullable": lambda own: own.convert_dtypes(),
    "arrow types": lambda own: own.convert_dtypes(dtype_backend="pyarrow"),
    "short floats": lambda own: own.astype({"amount": "float32", "customer_id": "float32"}),
    "decimals": lambda own: own.assign(amount=[decimal.Decimal(str(amount)) for amount in own["amount"]]),
    "all text": lambda own: own.astype(str),
    "mixed objects": lambda own: own.assign(customer_id=[7, "7", " 8", None], amount=[20, "5.10", 19.99, 3]),
    "floats among decimal commas": lambda own: own.assign(amount=[19.125, "5,975", 19.99, "3,00"]),
    "mixed numbers": lambda own: own.assign(amount=[decimal.Decimal("19.125"), 5.975, 19.99, 3]),
    "decimals of floats": lambda own: own.assign(amount=own["amount"].map(decimal.Decimal)),
    "polars objects": lambda own: pl.from_pandas(own).with_columns(
        pl.Series("customer_id", [7, "7", 8, None], dtype=pl.Object)
    ),
    "python dates": lambda own: own.assign(ordered_at=own["ordered_at"].dt.date),
    "periods": lambda own: own.assign(ordered_at=own["ordered_at"].dt.to_period("D")),
    "day first": lambda own: own.assign(ordered_at=own["ordered_at"].dt.strftime("%d %b %Y")),
    "id in the index": lambda own: own.set_index("customer_id"),
    "id in the index too": lambda own: own.set_index("customer_id", drop=False),
    "two levels": lambda own: own.set_index(["customer_id", "ordered_at"]),
    "dates as a nameless index": lambda own: own.set_index("ordered_at").rename_axis(None),
    "shuffled": lambda own: own.iloc[[3, 1, 0, 2]],
    "zero for nobody": lambda own: with_guests(own, 0),
    "guest for nobody": lambda own: with_guests(own, "Guest"),
    "quantity and price": lambda own: own.drop(columns="amount").assign(Qty=[2, 3, 1, 1], Price=[10, 1.7, 19.99, 3]),
    "odd columns beside": lambda own: own.assign(key=uuid.uuid4(), bin=pd.cut(own["amount"], 2), z=1j, none=None),
    "polars": pl.from_pandas,
    "polars with NaN": lambda own: pl.from_pandas(own, nan_to_null=False).fill_null(float("nan")),
    "polars enums": lambda own: pl.from_pandas(own).with_columns(
        pl.col("customer_id").cast(int).cast(str).cast(pl.Enum(["8", "7"]))
    ),
    "lazy": lambda own: pl.from_pandas(own).lazy(),
    "pyarrow": pa.table,
    "slices": lambda own: pa.concat_tables([pa.table(own).slice(2), pa.table(own).slice(0, 2)]),
    "batches": lambda own: pa.table(own).to_reader(max_chunksize=1),
    "duckdb": duckdb.from_df,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_stage_and_a_template_read_every_spelling_alike(orders, spelling):
    assert measures(mk.stages.rfm(input=SPELLINGS[spelling](orders), as_of="2025-03-10").table) == MEASURES
    shop = mk.run("rfm", orders=SPELLINGS[spelling](orders), k=1)
    assert measures(shop.table("customer_rfm")) == MEASURES


@pytest.mark.parametrize("ids", [[5, 5, 6, 7], [-5, -5, 6, None], ["5", "5", "6", "7"]])
def test_lines_with_one_order_id_are_one_purchase(orders, ids):
    scored = mk.stages.rfm(input=orders.assign(order_id=ids), as_of="2025-03-10")
    assert measures(scored.table) == [("7", 9, 1, 25.1), ("8", 8, 1, 19.99)]


def test_results_are_of_the_library_that_went_in(orders):
    for given, kind in [
        (orders, pd.DataFrame),
        (pl.from_pandas(orders).lazy(), pl.DataFrame),
        (pa.table(orders), pa.Table),
        (duckdb.from_df(orders), pl.DataFrame),
    ]:
        scored = mk.stages.rfm(input=given)
        assert type(scored.table) is type(scored.tables["cut_points"]) is kind
    assert mk.stages.rfm(input=orders).table["monetary"].dtype == np.float64


def test_pandas_is_optional():
    program = """
import sys
sys.modules["pandas"] = None
import marketkit as mk
assert not {"polars", "pyarrow"} & set(sys.modules)
assert mk.stages.rfm(input=mk.run("rfm").table("orders")).table.height > 100
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_column_that_passes_through_is_not_copied():
    rows = pa.table({"n": np.arange(1_000), "x": np.linspace(0, 1, 1_000)})
    same = mk.stages.sql(query="select * from rows", tables={"rows": rows}).table
    for name in rows.column_names:
        assert same[name].chunk(0).buffers()[1].address == rows[name].chunk(0).buffers()[1].address


def test_days_are_counted_in_the_frames_own_zone(orders):
    # In Tokyo, 9 March 20:00 UTC is the 10th.
    instants = (orders["ordered_at"] + pd.Timedelta(hours=8)).dt.tz_localize("UTC")
    in_tokyo = orders.assign(ordered_at=instants.dt.tz_convert("Asia/Tokyo"))
    in_india = orders.assign(ordered_at=instants.dt.tz_convert(datetime.timezone(datetime.timedelta(hours=5.5))))

    def recency(rows, **options):
        return measures(mk.stages.rfm(input=rows, as_of="2025-03-11", **options).table)[0][1]

    assert [recency(in_tokyo), recency(in_tokyo, timezone="UTC"), recency(in_india)] == [1, 2, 1]
    assert measures(mk.run("rfm", orders=in_tokyo, k=1).table("customer_rfm"))[0][1] == 1
    for other in ["Europe/Oslo", "UTC"]:
        with pytest.raises(mk.UsageError, match="timezone="):
            recency(in_tokyo.assign(shipped_at=instants.dt.tz_convert(other)))

    def in_a_folder(rows):
        return measures(mk.run("rfm", orders=rows, k=1, dir="shop", as_of="2025-03-11").table("customer_rfm"))[0][1]

    in_utc = orders.assign(ordered_at=instants)
    assert [in_a_folder(rows) for rows in (orders, in_tokyo, in_utc, in_tokyo)] == [2, 1, 2, 1]
    with pytest.warns(mk.MarketkitWarning, match="project's zone, Asia/Tokyo"):
        mk.run("cohorts", orders=in_utc, dir="shop")


def test_the_first_time_does_not_decide_what_the_others_are():
    later = [datetime.datetime(2025, 1, 1, 10), datetime.datetime(2025, 1, 1, 23, 45)]
    for first in [datetime.date(2025, 1, 1), pd.Timestamp("2025-01-01 09:00", tz="Asia/Tokyo")]:
        rows = pd.DataFrame({"customer_id": "a", "ordered_at": pd.Series([first, *later], dtype=object), "amount": 1})
        assert sorted(mk.read(rows, "orders")["ordered_at"].dt.hour) == [0, 10, 23]


def test_a_stage_counts_the_rows_without_a_customer(orders):
    assert mk.stages.rfm(input=orders).findings.dropped == {"no customer id": 1}


def test_keys_match_across_number_types_and_database_results():
    names = duckdb.sql("select * from (values (10, 'a'), (2, 'b')) as t(sku, name)")
    for rows in [pd.DataFrame({"sku": [10, 2, None]}), duckdb.sql("select unnest([10, 2, null]) as sku")]:
        assert pl.DataFrame(mk.stages.enrich(input=rows, with_=names, on=["sku"]).table)["name"].to_list() == [
            "a",
            "b",
            None,
        ]


def test_map_settles_a_column_and_the_error_shows_how(orders):
    unclear = orders.rename(columns={"amount": "x"}).assign(y=1.5)
    with pytest.raises(mk.UsageError) as raised:
        mk.stages.rfm(input=unclear)
    assert 'map={"input.amount": ' in raised.value.fix and "--" not in str(raised.value)
    assert "parquet" not in str(raised.value).lower()
    scored = mk.stages.rfm(input=unclear, map={"amount": "x"}, as_of="2025-03-10")
    assert (measures(scored.table), scored.notes) == (MEASURES, ["input: amount is `x`"])
    assert measures(mk.run("rfm", orders=unclear, map={"amount": "x"}, k=1).table("customer_rfm")) == MEASURES
    with pytest.raises(mk.UsageError, match="did you mean `amount`"):
        mk.stages.rfm(input=unclear, map={"amont": "x"})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"status": "cancelled"}, "1 row as cancelled"),
        ({"ordered_at": pd.Timestamp("2205-01-01")}, "1 row as unreadable, such as `input`, row 20001"),
        ({"amount": np.nan}, "1 row as unreadable"),
        ({"amount": np.inf}, "1 row as unreadable"),
    ],
)
def test_a_late_row_that_a_job_would_leave_out_is_left_out(change, said):
    row = {"customer_id": "a", "ordered_at": pd.Timestamp("2025-03-01"), "amount": 1.0, "status": "paid"}
    rows = pd.DataFrame([row] * 20_000 + [row | change])
    with pytest.warns(mk.MarketkitWarning) as warned:
        scored = mk.stages.rfm(input=rows if "status" in change else rows.drop(columns="status"))
    assert any(said in str(own.message) for own in warned), [str(own.message) for own in warned]
    assert measures(scored.table) == [("a", 0, 20_000, 20_000.0)]


def test_what_cannot_be_right_is_refused(orders):
    for rows, cause in [
        (orders.assign(currency=["EUR", "EUR", "USD", "EUR"]), "two currencies"),
        (orders.assign(customer_id=[1e17, 2e17, 3e17, 4e17]), "lost digits"),
        (orders.assign(ordered_at=["01/03/2025", "09/03/2025", "02/03/2025", "10/03/2025"]), 'date_order="dmy"'),
        (pd.concat([orders, orders["amount"]], axis=1), "two columns are called `amount`"),
        (orders.groupby("customer_id").agg({"customer_id": "count"}), "two columns are called `customer_id`"),
        (pa.table({"amount": pa.array([1], pa.decimal256(50, 2))}), "the column `amount` cannot be read"),
        (orders["amount"], "`input` is not a frame"),
        (orders.to_dict(), "`input` is not a frame"),
        ("orders.csv", "marketkit.read"),
    ]:
        with pytest.raises(mk.Error, match=cause):
            mk.stages.rfm(input=rows)


def test_read_knows_a_vendors_export(tmp_path):
    report = "Campaign report\nAll time\nDay,Campaign,Currency code,Cost,Impr.,Clicks\n"
    rows = '2025-03-01,Brand,EUR,"1,000.10",900,40\n2025-03-02,Brand,EUR,0.20,10,1\n'
    (tmp_path / "Campaign report.csv").write_text(report + rows + 'Total: Account,--,EUR,"1,000.30",910,41\n')
    ads = mk.read("Campaign report.csv", "ads")
    assert ads.select("platform", "campaign", "spend").rows() == [
        ("Google Ads", "Brand", 1000.1),
        ("Google Ads", "Brand", 0.2),
    ]
    assert mk.read(tmp_path, "ads", exact=True, frames="pandas")["spend"].sum() == decimal.Decimal("1000.30")
    with pytest.raises(mk.UsageError, match="did you mean `ads`"):
        mk.read(tmp_path, "adds")
