"""Tables 2 and 3 again, on raw pixels, with a small convolutional network."""

from irolib.experiments import cmnist
from irolib.experiments.experiment import Experiment, Settings

METHODS = tuple(name for name in cmnist.METHODS if name != "iro_exact")

NETWORK: Settings = {
    "components": None,
    "convolutions": [[16, 4, 2], [16, 3, 1]],  # channels, kernel size and stride
    "hidden": [64],
}
# Changes to a method's last phase: the winners of cmnist_tuning. For ERM, INF-TASK and
# IRO, the winner was "plain" as it stands.
TUNED: Settings = {
    "groupdro": {"strength": 0.3},
    "sd": cmnist.ALL_ROWS | {"strength": 100, "lr": 0.01},
    "iga": cmnist.ALL_ROWS | {"strength": 1000},
    "irm": cmnist.ALL_ROWS | {"strength": 30},
    "vrex": cmnist.ALL_ROWS | {"strength": 100},
    "eqrm": {"strength": 2},
    "oracle": {"steps": 800, "weight_decay": 2.0},
}
BOOK = cmnist.BOOK | NETWORK | {"tuned": TUNED}

EXPERIMENT = Experiment(cmnist.run_one, METHODS, {"book": BOOK})
