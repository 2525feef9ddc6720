"""The live figures in Chromium, for the benchmark, the tests and the still pictures."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]


def find_chromium() -> str | None:
    names = os.environ.get("CHROMIUM", "chromium"), "google-chrome", "chromium-browser"
    return next(filter(None, map(shutil.which, names)), None)


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=QUIET)


def examples() -> dict[str, Any]:
    """Make each live figure as the book shows it."""
    from irolib.tabular import Questionnaire
    from irolib.viz import live

    figures = {n: getattr(live, n)() for n in live.__all__ if n != "LiveFigure"}
    return figures | {"Questionnaire": Questionnaire(12, "hospitals")._figure()}


def heavy_examples() -> dict[str, Any]:
    """Make the figures that compute most, with their sliders at the costly end."""
    from irolib.viz import live

    sizes = {"n_rows": 100_000, "n_levels": 41, "n_domains": 30, "coins": 2**60}
    return {
        "Bounds, all at the largest": live.Bounds(**sizes),
        "Knots, 41": live.Knots(knots=[(x, 0.3) for x in np.linspace(0, 1, 41)]),
        "Training, floor 0.5": live.Training(floor=0.5, mild=9, step=100),
    }


def time_drag(browser: Any, figure: Any) -> list[float]:
    """Give the milliseconds from each of 100 moves of the mouse until its paint."""
    page = browser.new_page(viewport={"width": 720, "height": 900})
    page.set_content(figure.html)
    if figure._name == "questions":  # it has a handle for each answer
        page.get_by_text("Prefer A").click()
    page.add_script_tag(path=Path(__file__).with_name("stopwatch.js"))
    box = page.locator(".iro-grip").first.bounding_box()
    page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    page.mouse.down()
    for i in range(100):
        page.mouse.move(x + 50 * np.sin(i / 5), y - 50 * np.sin(i / 7))
        page.evaluate("painted")
    times = page.evaluate("redraws")
    page.close()
    return times
