"""What a cell displays: a widget while its kernel lives, and plain HTML otherwise."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ipywidgets
from IPython.display import display

WIDGET = "application/vnd.jupyter.widget-view+json"

# In a reopened notebook, JupyterLab prints an error for a widget whose kernel is gone,
# and ignores the HTML saved with it. So a hidden copy of the HTML follows, and these
# rules show that in place of a widget's output which holds nothing but text.
_DEAD = ".jp-OutputArea-child:not(:has(.jp-OutputArea-output *))"
_SPARE_STYLE = (
    f"<style>{_DEAD} + * .iro-spare {{display: block !important}}"
    f"{_DEAD}:has(+ * .iro-spare) {{display: none}}</style>"
)


@dataclass(repr=False)
class View:
    """Something to display. Make it the last line of a cell.

    Attributes
    ----------
    html : str
        A self-contained form, which needs no kernel and no network.
    make_widget : callable, optional
        Builds the live form, which JupyterLab shows instead.
    """

    html: str
    make_widget: Callable[[], ipywidgets.Widget] | None = None

    def __repr__(self) -> str:
        return "<irolib view>"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        bundle: dict[str, Any] = {"text/html": self.html, "text/plain": repr(self)}
        # `make refresh` sets this, since the book has no kernel.
        if self.make_widget and not os.environ.get("IROLIB_STATIC"):
            model = self.make_widget().model_id
            bundle[WIDGET] = {"version_major": 2, "version_minor": 0, "model_id": model}
        return bundle

    def _ipython_display_(self) -> None:
        display(bundle := self._repr_mimebundle_(), raw=True)
        if WIDGET in bundle:
            spare = f'<div class="iro-spare" style="display:none">{self.html}</div>'
            display({"text/html": _SPARE_STYLE + spare}, raw=True)
