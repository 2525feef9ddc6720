"""The first release's spellings. See `cmnist.train_network`."""

from functools import partial

from irolib.experiments.cmnist import learners, presets

BOOK = presets.SHIFT_BOOK
trained = partial(learners.trained, "cmnist_shift")
