"""The first release's name for `cmnist.paper`."""

from irolib.experiments.cmnist.paper import ACCURACY, NAMES, REGRET, SHIFT  # noqa: F401
