"""Table 4's ERM start again, on raw pixels, with a small convolutional network."""

from irolib.experiments import cmnist_shift
from irolib.experiments.cmnist_conv import NETWORK
from irolib.experiments.experiment import Experiment, Settings

METHODS = ("erm", *cmnist_shift.TWO_STARTS, "oracle")

# With less decay, the warm-up memorises rows, and the penalty then exploits them.
PLAIN = cmnist_shift.BOOK["plain"] | {"weight_decay": 1.0}
# Changes to a method's phase with its own objective: the winners of cmnist_tuning.
TUNED: Settings = {
    "groupdro": {"strength": 10, "lr": 0.1},
    "sd": {"strength": 10, "lr": 0.014},
    "iga": {"strength": 1e3, "lr": 0.1},
    "irm": {"strength": 1e5, "lr": 0.05},
    "vrex": {"strength": 1e4, "lr": 0.1},
    "eqrm": {"strength": 100, "lr": 0.1},
    "iro": {"lr": 0.1},
    "inf_task_vrex": {"strength": 1e4, "lr": 0.1},
    "iro_vrex": {"strength": 1e4, "lr": 0.02},
}
BOOK = cmnist_shift.BOOK | NETWORK | {"plain": PLAIN, "tuned": TUNED}

EXPERIMENT = Experiment(cmnist_shift.run_one, METHODS, {"book": BOOK})
