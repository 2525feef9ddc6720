"""Figures that matplotlib draws: still, under a slider, or redrawn by the kernel."""

from collections.abc import Callable, Iterable
from html import escape
from inspect import signature
from numbers import Real
from typing import Any

import ipywidgets
from matplotlib.figure import Figure

from irolib.viz.frames import MAX_WIDTH, NO_MATHS, Camera, image_html, slider_html
from irolib.viz.view import View

LEVELS = [i / 20 for i in range(21)]


def show(fig: Figure, *, alt: str) -> View:
    """Show a still figure, with a description for readers who cannot see it."""
    return View(image_html([Camera()(fig)], alt))


def slider(
    draw: Callable[[Any], Figure],
    values: Iterable[Any] = LEVELS,
    *,
    alt: str,
    name: str = "λ",
    start: float | str | None = None,
    caption: Callable[[Any], str] | None = None,
) -> View:
    """Put a slider over a figure. All frames are drawn now, so it answers at once.

    Parameters
    ----------
    draw : callable
        ``draw(value)`` returns a Figure. Fix its axis limits, so that only data move.
    values : iterable
        The slider's stops; by default λ from 0 to 1 in steps of 0.05.
    alt : str
        A description for readers who cannot see the figure.
    name : str
        What the slider sets.
    start : optional
        The stop shown first (the nearest, for a number); by default the first.
    caption : callable, optional
        ``caption(value)`` returns plain text to show after the value.

    Examples
    --------
    >>> from irolib import cvar, viz
    >>> def draw(lam):
    ...     fig, ax = viz.figure()
    ...     viz.risk_bars(ax, [1, 2, 3, 4], lam)
    ...     return fig
    >>> view = slider(draw, [0, 1], alt="Four risks and their CVaR")
    >>> view.html.count("<img")
    2
    """
    stops = [value.item() if hasattr(value, "item") else value for value in values]
    if len(stops) < 2:
        raise ValueError("values must hold at least two stops")
    first = _position(stops, start)
    camera = Camera()
    frames = [camera(draw(value)) for value in stops]
    captions = [
        _setting(name, value) + (f": {caption(value)}" if caption else "")
        for value in stops
    ]

    def make_widget() -> ipywidgets.Widget:
        control = ipywidgets.IntSlider(first, 0, len(stops) - 1, readout=False)
        control.tooltip, control.layout.width = name, "98%"
        text, image = ipywidgets.HTML(), ipywidgets.HTML()

        def update(_: object = None) -> None:
            words = escape(captions[control.value])
            text.value = f'<b class="{NO_MATHS}">{words}</b>'
            image.value = image_html([frames[control.value]], alt)

        control.observe(update, "value")
        update()
        return _column(text, control, image)

    return View(slider_html(frames, captions, first, name, alt), make_widget)


def explore(draw: Callable[..., Figure], *, alt: str, **controls: Any) -> View:
    """Redraw a figure whenever one of several controls changes.

    This needs a kernel: without one, it shows the first picture only.

    Parameters
    ----------
    draw : callable
        Returns a Figure. The defaults of its arguments are the first values.
    alt : str
    **controls
        One for each argument of `draw`: a widget, or a short form that
        `ipywidgets.interactive` knows, such as ``(low, high, step)`` or a list.
    """
    camera = Camera()
    defaults = {name: p.default for name, p in signature(draw).parameters.items()}
    widgets = {}
    for name, control in controls.items():
        if name not in defaults:
            raise ValueError(f"draw has no argument {name!r}")
        widget = ipywidgets.interactive.widget_from_abbrev(control, defaults[name])
        if widget is None:
            raise ValueError(f"cannot make a control for {name!r} from {control!r}")
        widget.description = widget.description or ("λ" if name == "lam" else name)
        widgets[name] = widget

    def picture() -> str:
        values = {name: widget.value for name, widget in widgets.items()}
        return image_html([camera(draw(**values))], alt)

    first = picture()
    image, message = ipywidgets.HTML(first), ipywidgets.HTML()

    def update(_: object) -> None:
        try:
            image.value, message.value = picture(), ""
        except Exception as error:  # from a callback it would reach only the log
            message.value = f"<b>{escape(f'{type(error).__name__}: {error}')}</b>"

    for widget in widgets.values():
        widget.observe(update, "value")
        if isinstance(widget, ipywidgets.FloatSlider | ipywidgets.IntSlider):
            widget.continuous_update = False  # drawing at every pixel would lag
    names = escape(", ".join(widget.description for widget in widgets.values()))
    note = f"<p><em>Run this cell in JupyterLab to change: {names}.</em></p>"
    return View(first + note, lambda: _column(*widgets.values(), message, image))


def _column(*children: ipywidgets.Widget) -> ipywidgets.Widget:
    return ipywidgets.VBox(children, layout={"max_width": MAX_WIDTH})


def _position(stops: list[Any], start: float | str | None) -> int:
    if start is None:
        return 0
    if isinstance(start, Real):
        return min(range(len(stops)), key=lambda i: abs(stops[i] - start))
    if start not in stops:
        raise ValueError(f"start must be one of the values, got {start!r}")
    return stops.index(start)


def _setting(name: str, value: Any) -> str:
    if isinstance(value, str):
        return f"{name}: {value}"
    short = isinstance(value, float) and abs(value) < 1000
    return f"{name} = {value:.3g}" if short else f"{name} = {value}"
