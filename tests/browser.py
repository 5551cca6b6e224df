"""Reports in headless Chromium. `browser.rs` makes the projects, and runs this in their folder.

Usage: browser.py sound PAGE... | browser.py interactive MARKETKIT | browser.py planner MOVE...
"""

import csv
import io
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe  # type: ignore[import-untyped]
from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

PROBE = Path(__file__).with_suffix(".js").read_text()
# The planner is no copy of its table, and has a test of its own.
FIGURES = """(page) => [...page.querySelectorAll('[data-plan]')].map((holder) =>
    holder.closest('.card')?.firstElementChild.textContent.startsWith('Planner') ? [] :
    [...holder.querySelectorAll('.kpi, tbody tr')].slice(0, 12).map((own) => own.textContent))"""
WCAG_AA = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], "resultTypes": ["violations"]}


@contextmanager
def opened(browser: Browser, path: Path, width: int = 1400, scripts: bool = True) -> Iterator[Page]:
    """Fails on any console message, dialog or request that is not for a file in the page's folder."""
    page = browser.new_page(viewport={"width": width, "height": 900}, java_script_enabled=scripts)
    noise: list[str] = []
    allowed = (path.resolve().parent.as_uri(), "data:", "blob:")
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(str(error.stack)))
    page.on("dialog", lambda dialog: noise.append(f"dialog {dialog.message}"))
    page.on("request", lambda request: None if request.url.startswith(allowed) else noise.append(request.url))
    page.goto(path.resolve().as_uri())
    yield page
    page.close()
    assert not noise, (path, noise)


def show_whole(page: Page, name: str, width: int) -> None:
    """Charts are drawn once they come into view."""
    page.set_viewport_size({"width": width, "height": 16_000})
    page.evaluate("(name) => { location.hash = name; }", name)
    expect(page.locator(f"#{name}")).to_be_visible()
    expect(page.locator(f"#{name} .plot:empty")).to_have_count(0, timeout=30_000)


def faults_of(browser: Browser, path: Path) -> list[str]:
    with opened(browser, path, scripts=False) as page:
        articles = page.locator("article").all()
        plain = {str(own.get_attribute("id")): own.evaluate(FIGURES) for own in articles if own.is_visible()}
        assert len(plain) == len(articles) > 0
    faults = []
    for width in (390, 1400):
        with opened(browser, path, width) as page:
            for name, figures in plain.items():
                show_whole(page, name, width)
                found = page.evaluate(PROBE)
                # The script adds up and writes the figures by itself, and must get what the page came with.
                for ours, theirs in zip(page.locator(f"#{name}").evaluate(FIGURES), figures, strict=True):
                    found += [f"{a} with scripts, {b} without" for a, b in zip(ours, theirs, strict=True) if a != b]
                if width == 1400:
                    violations = Axe().run(page, options=WCAG_AA).response["violations"]
                    found += [f"{own['id']}: {own['nodes'][0]['html'][:200]}" for own in violations]
                faults += [f"{path}#{name} at {width}: {fault}" for fault in found]
    return faults


def query(sql: str) -> list[list[str]]:
    command = [sys.argv[2], "query", "--format", "csv", sql]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return list(csv.reader(io.StringIO(printed)))[1:]


def card(page: Page, title: str) -> Locator:
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def downloaded(page: Page, holder: Locator, button: str = "Download CSV") -> list[list[str]]:
    with page.expect_download() as download:
        holder.get_by_role("button", name=button).press("Enter")
    return list(csv.reader(io.StringIO(download.value.path().read_text(encoding="utf-8-sig"))))[1:]


def check_chart(page: Page) -> None:
    chart = card(page, "Spend by campaign")
    chart.scroll_into_view_if_needed()
    for campaign, spend in query("select campaign, sum(spend) from ads group by 1 order by 2 desc limit 3"):
        expect(chart.locator(".ytick")).to_have_count(16)
        names = chart.locator(".ytick").all_text_contents()
        chart.locator(".bars .point").nth(names.index(campaign)).hover(force=True)
        expect(chart.locator(".hovertext")).to_contain_text(campaign)
        expect(chart.locator(".hovertext")).to_contain_text(f"Spend: €{float(spend):,.0f}")

    chart = card(page, "Spend by day")
    chart.scroll_into_view_if_needed()
    expect(chart.locator(".scatterlayer .trace")).to_have_count(2)
    chart.get_by_role("button", name="Search", exact=True).press("Space")
    expect(chart.locator(".scatterlayer .trace")).to_have_count(1)
    ticks, box = chart.locator(".xtick").all_text_contents(), chart.locator(".plot").bounding_box()
    assert box
    page.mouse.move(box["x"] + 200, box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + 300, box["y"] + 100, steps=5)
    page.mouse.up()
    expect(chart.locator(".xtick")).not_to_have_text(ticks)
    chart.get_by_role("button", name="Reset zoom").click()
    expect(chart.locator(".xtick")).to_have_text(ticks)


def check_filters(page: Page) -> None:
    def roas(condition: str) -> float:
        return float(query(f"select sum(revenue) / sum(spend) from ads where {condition}")[0][0])

    def expect_roas(now: str, before: str) -> None:
        figure = page.locator(".kpi", has_text="ROAS")
        expect(figure.locator("b")).to_have_text(f"{roas(now):.2f}")
        change = roas(now) / roas(before) - 1
        expect(figure.locator(".change")).to_have_text(f"{'▲' if change > 0 else '▼'} {abs(change):.1%}")

    expect_roas("day >= '2025-01-22'", "day between '2025-01-15' and '2025-01-21'")
    page.get_by_label("From", exact=True).fill("2025-01-11")
    page.get_by_label("To", exact=True).fill("2025-01-20")
    chosen, before = "day between '2025-01-11' and '2025-01-20'", "day <= '2025-01-10'"
    expect_roas(chosen, before)
    page.get_by_role("checkbox", name="Search").press("Space")
    expect_roas(f"{chosen} and channel = 'Social'", f"{before} and channel = 'Social'")
    rows = query(
        "select campaign, sum(spend), sum(revenue) / sum(spend) from ads"
        f" where {chosen} and channel = 'Social' group by 1"
    )
    assert_same(downloaded(page, card(page, "Campaigns")), rows)
    expect(card(page, "Spend by campaign")).to_contain_text("Not filtered by date or channel")
    page.get_by_role("button", name="Clear").click()


def assert_same(found: list[list[str]], expected: list[list[str]]) -> None:
    def rounded(rows: list[list[str]]) -> list[tuple[str, list[float]]]:
        return sorted((name, [round(float(cell), 5) for cell in cells]) for name, *cells in rows)

    assert rounded(found) == rounded(expected) != [], (found, expected)


def check_table(page: Page) -> None:
    table = card(page, "Campaigns")
    names = table.locator("tbody td:first-child")
    rows = query("select campaign, sum(spend), sum(revenue) / sum(spend) from ads group by 1 order by 3 desc")
    best_first = [row[0].removeprefix("'") for row in rows]
    table.get_by_role("button", name="ROAS").press("Enter")
    expect(names).to_have_text(best_first[:12])
    table.get_by_role("button", name="Next").press("Enter")
    expect(names).to_have_text(best_first[12:])
    saved = downloaded(page, table)
    assert_same(saved, rows)
    assert {"'=cmd()", "<script>alert(1)</script>"} <= {row[0] for row in saved}
    table.get_by_role("searchbox").fill("SCRIPT")
    expect(names).to_have_text(["<script>alert(1)</script>"])


def check_keyboard(page: Page) -> None:
    """Tab reaches every control, and shows where it is."""
    controls = page.locator("a, button, input, select, summary, [tabindex='0']").filter(visible=True)
    controls.evaluate_all("(all) => all.forEach((own) => { own.dataset.unreached = ''; })")
    page.evaluate("""() => addEventListener('keyup', () => {
        const own = document.activeElement;
        if (getComputedStyle(own).outlineStyle !== 'none') delete own.dataset.unreached;
    })""")
    for _ in range(controls.count() + 10):
        page.keyboard.press("Tab")
    expect(page.locator("[data-unreached]")).to_have_count(0)


def interactive(browser: Browser) -> None:
    for path in (Path("reports/index.html"), Path("sent/report.html")):
        with opened(browser, path) as page:
            check_keyboard(page)
            check_chart(page)
            check_filters(page)
            check_table(page)
            assert page.pdf().startswith(b"%PDF")


def planned(browser: Browser, moves: list[str]) -> Iterator[tuple[list[float], bool, list[list[str]]]]:
    """What the planner shows and saves after each move: CHANNEL=SPEND, or a total to find the best mix for."""
    with opened(browser, Path("reports/index.html")) as page:
        planner = page.locator(".planner")
        for move in moves:
            channel, _, amount = move.rpartition("=")
            field = planner.get_by_role("spinbutton", name=channel.replace("_", " ") or "Total")
            field.fill(amount)
            field.press("Enter")
            totals = planner.locator(".totals > div").all_inner_texts()
            numbers = [re.findall(r"-?[\d.]*\d", own.replace(",", "").replace("−", "-"))[:3] for own in totals]
            figures = [float(number) for number in numbers[1] + numbers[2]]
            yield figures, planner.locator(".unseen").count() == 0, downloaded(page, planner, "Download the plan")


if __name__ == "__main__":
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        if sys.argv[1] == "interactive":
            interactive(chromium)
        elif sys.argv[1] == "planner":
            print(json.dumps(list(planned(chromium, sys.argv[2:]))))
        else:
            print("\n".join(fault for path in sys.argv[2:] for fault in faults_of(chromium, Path(path))))
