"""Warnings for set-ups that train without an error, but badly."""

import warnings

from torch import nn

from irolib.domains import Domains
from irolib.losses import Loss, squared
from irolib.models import LevelCurve
from irolib.scalarisation import Scalarisation

LARGEST_X, LARGEST_Y = 100, 30  # root mean squares that the default steps can handle
CALLER = 4  # frames from here to the user's line: past fit, and past its decorator


def warn_of_scale(model: nn.Module, data: Domains, loss: Loss) -> None:
    """Warn of a column so far from scale 1 that the default steps do not suit it."""
    if not getattr(model, "reads_raw_columns", False):
        return  # another model may rescale for itself
    columns = [("X", data.X, LARGEST_X), ("y", data.y, LARGEST_Y)]
    for name, rows, limit in columns if loss is squared else columns[:1]:
        floats = rows if rows.is_floating_point() else rows.float()
        size = floats.norm(dim=0).max().item() / len(rows) ** 0.5
        if size > limit:
            warnings.warn(
                f"{name} has values of about {size:.3g}, but the default steps suit a "
                f"scale near 1 and may stop far short: standardise {name}, or set lr",
                stacklevel=CALLER,
            )


def warn_of_missed_knots(model: nn.Module, data: Domains, q: Scalarisation) -> None:
    """Warn if some knot has no level of the grid near it."""
    grid = q._levels_to_cover(data.n_domains)
    if grid is None:
        return
    for curve in model.modules():
        if not isinstance(curve, LevelCurve):
            continue
        reach = curve.blend(grid[:, None]).amax(dim=0)
        if (reach < 1e-3).any():  # a level on one knot reaches the next by rounding
            cure = (
                "give the model n_domains"
                if curve.n_domains is None and len(grid) >= len(reach)
                else "use more levels or fewer knots"
            )
            warnings.warn(
                f"the grid of {len(grid)} levels misses some of the model's "
                f"{len(reach)} knots, which will learn nothing: {cure}",
                stacklevel=CALLER,
            )
            return
