"""Photograph the live figures: their still pictures, and the README's animation."""

import io
import json
import re
from pathlib import Path
from typing import Any

from PIL import Image

from irolib.benchmark.browser import chromium, examples
from irolib.viz.live.widget import FOLDER, LiveFigure

CSS = (FOLDER / "live.css").read_text("utf-8").split(".iro-grid")[0]
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" class="iro-stage" style="background:#fff"'
)


def still(browser: Any, figure: LiveFigure) -> dict[str, Any]:
    """Draw a figure as it would be printed, with each panel a picture of its own."""
    page = browser.new_page(viewport={"width": 346, "height": 900})
    page.set_content(figure.html)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    panels = {}
    for panel in page.locator(".iro-slot svg").all():
        svg = re.sub(r"iro-clip-\w+", "clip", panel.evaluate("svg => svg.outerHTML"))
        svg = svg.replace("<svg", SVG).replace(">", f"><style>{CSS}</style>", 1)
        panels[panel.get_attribute("aria-label")] = " ".join(svg.split())
    readout = page.locator(".iro-readout").text_content()
    page.close()
    return {"checksum": figure._checksum(), "readout": readout, "panels": panels}


def animate(browser: Any, figure: LiveFigure, path: Path) -> None:
    page = browser.new_page(viewport={"width": 700, "height": 900})
    page.set_content(figure.html)
    frames = []
    for stop in range(0, 101, 10):
        page.get_by_label("Risk level").fill(str(stop))
        page.evaluate("document.activeElement.blur()")
        frames.append(Image.open(io.BytesIO(page.locator(".iro-stage").screenshot())))
    pauses = [1200, *[300] * (len(frames) - 2), 1200]
    frames[0].save(
        path, save_all=True, append_images=frames[1:], duration=pauses, loop=0
    )


if __name__ == "__main__":
    with chromium() as browser:
        figures = examples()
        for figure in figures.values():
            path = FOLDER / f"stills/{figure._name}.json"
            if not path.exists():  # a new figure needs some still before it can draw
                path.write_text('{"checksum": 0, "readout": "", "panels": {}}')
            text = json.dumps(still(browser, figure), indent=1, ensure_ascii=False)
            path.write_text(text + "\n", "utf-8")
        animate(browser, figures["Clinics"], Path(__file__).with_name("preview.gif"))
