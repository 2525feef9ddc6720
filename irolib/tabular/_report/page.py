"""Draw a report as HTML. Bars and numbers are text, so that a phone can read them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from irolib import viz
from irolib.tabular._model.weighting import domain_shares, tail_shares
from irolib.tabular._report.verdict import WORTHWHILE
from irolib.viz.frames import NO_MATHS

if TYPE_CHECKING:
    from irolib.tabular._report.reporting import Report

TEMPLATE = Path(__file__).with_name("report.html")
MOST_BARS = 50


def render(report: "Report", *, whole_page: bool) -> str:
    """Give a web page, or just the part of it that a notebook shows."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with viz.style():
        figures = {"price": _price(report)}
        if not report.held_out.empty:
            figures |= {"curves": _curves(report), "gain": _gain(report)}
    return environment.from_string(TEMPLATE.read_text(encoding="utf-8")).render(
        report=report,
        say=report._say,
        target=report._target,
        verdict=report._verdict_parts(),
        stops=_stops(report),
        figures=figures,
        worthwhile=WORTHWHILE,
        colour=viz.colour,
        no_maths=NO_MATHS,
        whole_page=whole_page,
    )


def _stops(report: "Report") -> list[dict[str, Any]]:
    """Gather what the page shows at each stop of the slider."""
    say, risks = report._say, report.by_domain.to_numpy()
    shares = domain_shares(report.sizes.to_numpy(), "size" if say.by_size else "equal")
    # Of very many domains, those that are ever worst; in one order for all levels.
    shown = np.argsort(-risks, axis=0).ravel()
    shown = np.array(list(dict.fromkeys(shown.tolist()))[:MOST_BARS])
    shown = shown[np.argsort(-risks[shown, 0], kind="stable")]
    widths = 100 * say.error(risks) / (say.error(risks.max()) or 1)
    stops = []
    for i, (lam, price) in enumerate(report.price.iterrows()):
        tensors = (torch.tensor(np.asarray(a)) for a in (risks[:, i], lam, shares))
        counts = tail_shares(*tensors) > 1e-9
        bars = [
            {
                "name": report.sizes.index[j],
                "risk": risks[j, i],
                "width": widths[j, i],
                "start": widths[j, 0],
                "counts": bool(counts[j]),
            }
            for j in shown
        ]
        stop = {"lam": lam, "bars": bars, **price}
        stop["better"] = int((risks[:, i] < risks[:, 0]).sum())
        if report.accuracy is not None:
            accuracy = report.accuracy.iloc[:, i]
            stop["accuracy"] = accuracy @ shares, accuracy.min()
        stops.append(stop)
    return stops


def _panel(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    """One small panel, so that panels can stack on a phone."""
    fig, ax = viz.figure(width=3.6, height=3)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    return fig, ax


def _price(report: "Report") -> str:
    say, price = report._say, report.price
    fig, ax = _panel("Setting λ", "Error")
    worst, mean = (
        say.error(price["worst"].to_numpy()),
        say.error(price["mean"].to_numpy()),
    )
    ax.plot(price.index, worst, "o-", ms=3, color=viz.colour("tail"), label="The worst")
    ax.plot(
        price.index, mean, "s--", ms=3, color=viz.colour("guide"), label="The average"
    )
    ax.set_ylim(0, 1.1 * worst.max() or 1)  # from 0, so that no change looks like none
    ax.legend(loc="lower center", ncols=2)
    return viz.show(
        fig, alt="The worst and the average error as λ goes from 0 to 1."
    ).html


def _curves(report: "Report") -> str:
    table = report.held_out
    fig, ax = _panel("Setting λ", "Error where it does worst")
    for name, learner, label in (
        ("pooled", "erm", "Ordinary"),
        ("iro", "iro", "This model"),
    ):
        columns = table[[name, f"{name}_low", f"{name}_high"]].to_numpy()
        value, low, high = report._say.error(columns).T
        ax.plot(table.index, value, color=viz.colour(learner), label=label)
        ax.fill_between(
            table.index, low, high, color=viz.colour(learner), alpha=0.15, lw=0
        )
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    ax.legend(loc="lower center", ncols=2)
    alt = (
        "The error in domains left out of training, for this model and an ordinary one."
    )
    return viz.show(fig, alt=alt).html


def _gain(report: "Report") -> str:
    table, error = report.held_out, report._say.error
    pooled = table[["pooled"]].to_numpy()
    gains = table[["gain", "gain_low", "gain_high"]].to_numpy()
    value, low, high = (error((pooled - gains).clip(min=0)) - error(pooled)).T
    fig, ax = _panel("Setting λ", "Gap in error")
    ax.axhline(0, color=viz.colour("erm"))
    ax.plot(table.index, value, **viz.line("iro"))
    ax.fill_between(table.index, low, high, color=viz.colour("iro"), alpha=0.15, lw=0)
    reach = 1.3 * max(np.abs([low, high]).max(), 0.05 * error(pooled).max()) or 1
    ax.set_ylim(-reach, reach)
    for height, words in (
        (0.94, "This model is worse"),
        (0.03, "This model is better"),
    ):
        ax.text(0.03, height, words, transform=ax.transAxes, color=viz.colour("guide"))
    return viz.show(fig, alt="The gap between the two models, with its interval.").html
