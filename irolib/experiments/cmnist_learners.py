"""The first release's home of `cmnist.correct`."""

from irolib.experiments.cmnist import correct  # noqa: F401
