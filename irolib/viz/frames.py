"""Turn figures into small images, and images into HTML that needs no kernel."""

import io
from base64 import b64encode
from collections.abc import Sequence
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from PIL import Image

DPI = 150
PAGE_DPI = 100  # CSS pixels an inch: the book's figures then fill its column
SMALLEST_TEXT = 11  # CSS pixels; a picture scrolls rather than shrink below this
NO_MATHS = "tex2jax_ignore mathjax_ignore"  # classes that keep a $ as text
MAX_WIDTH = "760px"

_HANDLER = Path(__file__).with_name("slider.js").read_text("utf-8").split("export ")[1]

Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels


class Frame(NamedTuple):
    """A picture, cut into panels that can wrap on a narrow screen."""

    pieces: list[tuple[bytes, float]]  # each image, and its width on the page
    width: float
    least_scale: float


class Camera:
    """Photograph figures, holding their axes where the first figure had them.

    Laying out each frame anew would be slow, and the axes would jitter.
    """

    def __init__(self) -> None:
        self._positions: list | None = None

    def __call__(self, fig: Figure) -> Frame:
        if not isinstance(fig, Figure):
            raise TypeError(f"expected a matplotlib Figure, got {type(fig).__name__}")
        plt.close(fig)  # or a figure made with pyplot would be shown twice
        fig.set_dpi(DPI)
        canvas = FigureCanvasAgg(fig)
        if self._positions is None or len(self._positions) != len(fig.axes):
            fig.draw_without_rendering()
            self._positions = [ax.get_position(original=True) for ax in fig.axes]
            self._boxes = _panels(fig)
        fig.set_layout_engine("none")
        for ax, position in zip(fig.axes, self._positions, strict=True):
            ax.set_position(position)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
        pieces = [image.crop(box) for box in self._boxes] or [image]
        texts = (t for t in fig.findobj(Text) if t.get_visible() and t.get_text())
        points = min((float(text.get_fontsize()) for text in texts), default=np.inf)
        return Frame(
            [(_webp(piece), piece.width * PAGE_DPI / DPI) for piece in pieces],
            image.width * PAGE_DPI / DPI,
            min(1, SMALLEST_TEXT / (points * PAGE_DPI / 72)),
        )


def _panels(fig: Figure) -> list[Box]:
    """Cut a plain grid of axes apart, and a legend under it. Else make no cut."""
    specs = [spec for ax in fig.axes if (spec := ax.get_subplotspec())]
    n_rows, n_columns, *_ = specs[0].get_geometry() if specs else (1, 1)
    grid = [(n_rows, n_columns, i, i) for i in range(len(fig.axes))]
    plain = [spec.get_geometry() for spec in specs] == grid and not fig.texts
    if not plain or n_columns == 1 or len(grid) != n_rows * n_columns:
        return []
    width, height = fig.canvas.get_width_height()
    extents = [(ax.get_tightbbox() or ax.bbox).extents for ax in fig.axes]
    left, low, _, high = np.reshape(extents, (n_rows, n_columns, 4)).T
    # A narrow legend is padded, or it would wrap up beside the panels.
    keys = (legend.get_window_extent() for legend in fig.legends)
    legends = [k.padded(max(2, 0.2 * width - k.width / 2), 2).extents for k in keys]
    floor = max((top for *_, top in legends), default=0)
    if floor > low.min() + 4:
        return []
    xs = [0, *left.min(axis=1)[1:] - 3, width]
    ys = [height, *high.max(axis=0)[1:] + 3, floor]
    boxes = [(a, c, b, d) for d, c in pairwise(ys) for a, b in pairwise(xs)] + legends
    return [
        (max(int(a), 0), int(height - d), min(int(b), width), int(height - max(c, 0)))
        for a, c, b, d in boxes
    ]


def _webp(image: Image.Image) -> bytes:
    # A small palette makes lossless WebP a fraction of the size of PNG or SVG.
    image = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    palette = image.getpalette() or []
    image.putpalette(
        [255 if value >= 252 else value for value in palette]
    )  # true white
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", lossless=True, method=1, quality=50)
    return buffer.getvalue()


def image_html(
    frames: Sequence[Frame], alt: str, captions: Sequence[str] = ("",), shown: int = 0
) -> str:
    """Embed some frames, and show one of them."""
    images = []
    for i, (frame, caption) in enumerate(zip(frames, captions, strict=True)):
        for j, (piece, width) in enumerate(frame.pieces):
            least = width * frame.least_scale
            style = f"flex:{width:.0f} 0 {least:.1f}px;min-width:{least:.1f}px;"
            style += f"max-width:{width:.1f}px;height:auto;margin:0 auto"
            # Hidden by style: JupyterLab strips the attribute if it has no trust.
            style += "" if i == shown else ";display:none"
            words = f"Part {j + 1} of the same figure." if j else alt
            images.append(
                f'<img class="iro-figure" alt="{escape(words)}" width="{width:.0f}" '
                f'style="{style}" data-frame="{i}" data-caption="{escape(caption)}" '
                f'src="data:image/webp;base64,{b64encode(piece).decode()}">'
            )
    return (
        '<div class="iro-frame" style="display:flex;flex-wrap:wrap;align-items:start;'
        f"row-gap:6px;overflow-x:auto;background:white;"
        f'max-width:{frames[shown].width + 1:.0f}px">'
        f"{''.join(images)}</div>"
    )


def slider_html(
    frames: Sequence[Frame], captions: Sequence[str], start: int, name: str, alt: str
) -> str:
    """Embed all the frames, under a range input that shows one at a time."""
    caption = escape(captions[start])
    return (
        f'<div class="iro-slider {NO_MATHS}" style="max-width:{MAX_WIDTH}">'
        f'<div class="iro-caption" style="font-weight:600">{caption}</div>'
        f'<input type="range" min="0" max="{len(frames) - 1}" step="1" value="{start}" '
        f'aria-label="{escape(name)}" aria-valuetext="{caption}" autocomplete="off" '
        'style="display:block;width:100%;height:2.2em;margin:0;accent-color:#0072B2" '
        f'oninput="({escape(_HANDLER)})(this)">'
        f"{image_html(frames, alt, captions, start)}</div>"
    )
