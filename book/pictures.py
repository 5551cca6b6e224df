"""Makes the pictures of the README and the tutorials: the top of each report. Needs Chromium, Playwright and Pillow.

Usage: python3 book/pictures.py [MARKETKIT]
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

PICTURES = Path(__file__).parent / "src/tutorials/pictures"
WIDTH = 1200


def marketkit(*arguments: str | Path, now: str | None = None) -> str:
    command = [sys.argv[1] if len(sys.argv) > 1 else "marketkit", *arguments]
    environment = dict(os.environ) | ({"MARKETKIT_NOW": now} if now else {})
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def report_of(template: str, project: Path) -> Path:
    if template == "backfill":
        marketkit("new", template, project)
        marketkit("-C", project, "backfill", "--from", "2023-02-06", "--to", "2023-02-10")
    elif template == "rolling-window":
        marketkit("new", template, project)
        for time in ["21:01", "21:17"]:
            marketkit("-C", project, "schedule", "--once", now=f"2025-03-01 {time}")
    else:
        marketkit("new", template, project, "--run")
    return project / ("room/outbox/brand/report.html" if template == "clean-room" else "reports/index.html")


def save_picture(name: str, report: Path, page: Page, part: str = ".lead > :first-child") -> None:
    """From the top of the page to the end of `part`, or that part alone if it is not on the first screen."""
    page.goto(report.as_uri())
    page.wait_for_function("() => !document.querySelector('article:not([hidden]) .lead .plot:empty')")
    box = page.locator(part).filter(visible=True).first.bounding_box()
    assert box, name
    top = max(box["y"] - 8, 0) if box["y"] > 800 else 0
    shot = page.screenshot(clip={"x": 0, "y": top, "width": WIDTH, "height": box["y"] + box["height"] + 8 - top})
    picture = (
        Image.open(io.BytesIO(shot)).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    )
    picture.save(PICTURES / f"{name}.png", optimize=True)


def main(scratch: Path, page: Page) -> None:
    for template in [line for line in marketkit("templates").splitlines() if line[:1].islower()]:
        save_picture(template, report_of(template, scratch / template), page)
    project = scratch / "ad-spend"
    marketkit("-C", project, "add", "attribution")
    marketkit("-C", project, "add", "media-mix", "--run")
    save_picture("one-picture", project / "reports/index.html", page, part="#returns")
    save_picture("planner", scratch / "media-mix/reports/index.html", page, part=".card:has(.planner)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-lcd-text"])
        main(Path(folder), browser.new_page(viewport={"width": WIDTH, "height": 3000}))
