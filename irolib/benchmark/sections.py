"""The benchmark's tables. Each function yields a header, and then its rows."""

import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from itertools import product
from typing import Any

import numpy as np

from irolib import EvenGrid, MinNorm, PointMass
from irolib.benchmark import cases
from irolib.benchmark.browser import (
    chromium,
    examples,
    find_chromium,
    heavy_examples,
    time_drag,
)
from irolib.benchmark.measure import Measure, measure
from irolib.datasets.files import data_folder

Rows = Iterator[list[str]]


def loop() -> Rows:
    """A step on 250 domains of 100 rows, with a linear model"""
    yield ["Step", "ms", "Times faster than the loop", "In ERM steps", "Peak MB"]
    erm = measure(cases.slopes_fit, 1, 500).seconds / 500
    for n_levels in (21, 41):
        plain = measure(cases.slopes_loop, n_levels)
        ours = measure(cases.slopes_fit, n_levels, 500)
        for name, run, steps in (("Plain loop", plain, 1), ("`fit`", ours, 500)):
            step = run.seconds / steps
            ratios = f"{plain.seconds / step:.0f}", f"{step / erm:.1f}"
            yield [f"{name}, {n_levels} levels", _ms(step), *ratios, f"{run.peak:.0f}"]


def solver() -> Rows:
    """`ideal_linear` on 21 levels, beside one fit of scikit-learn's `Ridge`"""
    yield ["Domains × rows × features", "ms", "In `Ridge` fits", "Added MB"]
    real = data_folder() / "parkinsons_subjects.csv"
    sources: dict[str, Any] = {"Parkinson's": real} if real.exists() else {}
    for size in [*product((100, 1000), (100, 1000), [20]), (40, 250, 100)]:
        sources[" × ".join(f"{n:,}" for n in size)] = size
    for name, source in sources.items():
        ours, ridge = (
            measure(cases.linear_solve, which, source, repeats=9)
            for which in ("irolib", "Ridge")
        )
        ratio = f"{ours.seconds / ridge.seconds:.1f}"
        yield [name, _ms(ours.seconds), ratio, f"{ours.added:.0f}"]


def digits() -> Rows:
    """A step on Coloured MNIST: 2,560 images, and two hidden layers of 128"""
    yield ["Learner", "ms", "In ERM steps", "Peak MB"]
    erm = 0.0
    for name, q, steps in [
        ("ERM", PointMass(0), 120),
        ("Even grid, no search", EvenGrid(), 120),
        ("IRO, default", MinNorm(), 120),
        ("IRO, search at every step", MinNorm(every=1), 8),
    ]:
        run = measure(cases.digits_fit, q, steps)
        step = run.seconds / steps
        erm = erm or step
        yield [name, _ms(step), f"{step / erm:.1f}", f"{run.peak:.0f}"]


def network() -> Rows:
    """A step with `augment`, on a convolutional network with batch norm"""
    yield ["Learner", "ms", "In ERM steps", "Added MB", "Memory ratio"]
    names = {"ERM": "ERM, in plain torch", "IROLoss": "`IROLoss`", "fit": "`fit`"}
    runs = {learner: measure(cases.network_steps, learner, 30) for learner in names}
    for learner, run in runs.items():
        erm = runs["ERM"]
        time = _ms(run.seconds / 30), f"{run.seconds / erm.seconds:.2f}"
        yield [
            names[learner],
            *time,
            f"{run.added:.0f}",
            f"{run.added / erm.added:.2f}",
        ]


def torchjd() -> Rows:
    """The min-norm search on 41 levels, Jacobian included, against TorchJD's MGDA"""
    yield [
        "Model",
        "Solver",
        "ms",
        "Time, to TorchJD's",
        "Norm, to TorchJD's",
        "Peak MB",
    ]
    for model in ("linear", "network"):
        runs = {
            s: measure(cases.min_norm, s, model, repeats=9)
            for s in ("TorchJD", "irolib")
        }
        theirs = runs["TorchJD"]
        for solver, run in runs.items():
            ratios = run.seconds / theirs.seconds, run.result / theirs.result
            cells = [_ms(run.seconds), *(f"{ratio:.2f}" for ratio in ratios)]
            yield [model, solver, *cells, f"{run.peak:.0f}"]


def growth() -> Rows:
    """Growth from 250 domains of 100 rows and 41 levels"""
    yield ["Fit", "Size", *GROWTH]
    sizes = {
        "usual": (250, 100, 41),
        "10 × rows": (250, 1000, 41),
        "10 × domains": (2500, 100, 41),
        "10 × levels": (250, 100, 410),
    }
    for model, steps, repeats in (("linear", 100, 3), ("network", 30, 1)):
        runs = {
            name: measure(cases.growing_fit, model, *size, steps, repeats=repeats)
            for name, size in sizes.items()
        }
        for name, run in runs.items():
            yield [f"{model}, {steps} steps", name, *_growth(run, runs["usual"])]


def tables() -> Rows:
    """Fitting a table of 20 features and 1,000 domains"""
    yield ["Estimator", "Rows", *GROWTH]
    for estimator in ("IRORegressor", "IROClassifier"):
        runs = {
            n: measure(cases.table_fit, estimator, n, repeats=1) for n in (10**5, 10**6)
        }
        for n_rows, run in runs.items():
            yield [estimator, f"{n_rows:,}", *_growth(run, runs[10**5])]


def waits() -> Rows:
    """What a reader waits for"""
    yield ["Wait", "ms"]
    script = (
        "import time; a = time.perf_counter(); import torch; b = time.perf_counter(); "
        "import irolib; print(b - a, time.perf_counter() - b)"
    )
    runs = [
        subprocess.check_output([sys.executable, "-c", script]).split()
        for _ in range(3)
    ]
    for i, name in enumerate(["`import torch`", "`import irolib`, after torch"]):
        yield [name, _ms(min(float(run[i]) for run in runs))]
    for kind in ("slider", "explore"):
        run = measure(cases.move_control, kind, repeats=5)
        yield [f"The kernel's answer to a move of `viz.{kind}`", _ms(run.seconds)]


def drags() -> Rows:
    """A live figure's redraw in Chromium, as a handle is dragged about"""
    yield ["Figure", "Median ms", "95th percentile, ms", "Share of 33 ms"]
    if not (find_spec("playwright") and find_chromium()):
        yield ["Not measured: this needs playwright and Chromium", "", "", ""]
        return
    with chromium() as browser:
        for name, figure in (examples() | heavy_examples()).items():
            usual, slow = np.quantile(time_drag(browser, figure), [0.5, 0.95])
            yield [name, f"{usual:.1f}", f"{slow:.1f}", f"{slow / 33:.2f}"]


SECTIONS = {
    f.__name__: f
    for f in (loop, solver, digits, network, torchjd, growth, tables, waits, drags)
}
GROWTH = ["Seconds", "Time ratio", "Added MB", "Memory ratio", "Peak MB"]


def _growth(run: Measure, usual: Measure) -> list[str]:
    return [
        f"{run.seconds:.1f}",
        f"{run.seconds / usual.seconds:.1f}",
        f"{run.added:.0f}",
        f"{run.added / max(usual.added, 1):.1f}",
        f"{run.peak:.0f}",
    ]


def _ms(seconds: float) -> str:
    return f"{1000 * seconds:.{0 if seconds >= 0.1 else 1 if seconds >= 1e-3 else 2}f}"
