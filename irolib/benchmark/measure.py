"""Time a piece of work in a process of its own, so that its peak memory is its own."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import torch

Work = Callable[[], Any]


class Measure(NamedTuple):
    seconds: float  # the fastest of the repeats
    peak: float  # MB, for the whole process
    added: float  # MB, above the peak once Python and torch had started
    result: Any


def measure(prepare: Callable[..., Work], *arguments: Any, repeats: int = 3) -> Measure:
    """Call ``prepare(*arguments)``, untimed, and time the work that it returns."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measure_here, prepare, arguments, repeats).result()


def _measure_here(
    prepare: Callable[..., Work], arguments: tuple, repeats: int
) -> Measure:
    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # this imports much of torch
    start = _peak_megabytes()
    work, times = prepare(*arguments), []
    for _ in range(repeats):
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return Measure(min(times), _peak_megabytes(), _peak_megabytes() - start, result)


def _peak_megabytes() -> float:
    import resource  # only here, since Windows has no such module

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
