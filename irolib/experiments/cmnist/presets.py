"""Coloured MNIST with ten training environments: the paper's Tables 2 and 3.

A method is a learner's name, or one of VARIANTS. The baselines start from ERM's
weights and the rest from random ones, as in the paper.
"""

import pandas as pd
from torch import nn

from irolib.datasets.cmnist import PAPER_ENVS, TEST_ENVS
from irolib.experiments import cmnist_learners as learners
from irolib.experiments.experiment import Experiment, Settings

# The default in the authors' code, which differs from the list in their paper.
CODE_ENVS = (0.01, 0.12, 0.0, 0.0, 0.99, 0.5, 0.7, 0.01, 0.0, 0.0, 0.14)
ENVS = {"paper_envs": PAPER_ENVS, "code_envs": CODE_ENVS}

VARIANTS = {  # the learner, its training environments, and changes to the settings
    "erm_code_envs": ("erm", "code_envs", {}),
    "iro_code_envs": ("iro", "code_envs", {}),
    "iro_pixels": ("iro", "paper_envs", {"components": None}),
}
TUNED_AS = {"iro_exact": "iro", "iro_code_envs": "iro", "erm_code_envs": "erm"}
METHODS = ("erm", *learners.BASELINES, "oracle", "inf_task", "iro", "iro_exact")

ADAMW = {"optimizer": "adamw", "batch_size": 128, "cosine": True, "beta2": 0.95}
ALL_ROWS = {
    "optimizer": "clipped_sgd",
    "batch_size": None,
    "weight_decay": 0.0,
    "steps": 40,
    "lr": 0.05,
}
BOOK: Settings = {
    "device": "cpu",
    "split": "test",
    "n_rows": None,
    "components": 28,
    "hidden": [64, 64],
    "dropout": 0.0,
    "film_layers": 1,
    "knots": 11,
    "n_levels": 41,
    "plain": ADAMW | {"steps": 800, "lr": 0.01, "weight_decay": 1.0},
    "penalised": ADAMW
    | {"steps": 200, "batch_size": 256, "lr": 0.01, "weight_decay": 1.0},
    # Changes to a method's last phase: the winners of cmnist_tuning. For ERM, the
    # oracle, INF-TASK and IRO, the winner was "plain" as it stands.
    "tuned": {
        "groupdro": {"strength": 0.1},
        "sd": ALL_ROWS | {"strength": 100},
        "iga": {"strength": 3},
        "irm": ALL_ROWS | {"strength": 30},
        "vrex": {"strength": 30},
        "eqrm": {"strength": 2},
        "iro_pixels": {"lr": 0.005, "weight_decay": 2.0},
    },
}

PAPER_ADAM = {
    "optimizer": "adamw",
    "batch_size": None,
    "lr": 1e-4,
    "weight_decay": 0.0,
    "beta2": 0.999,
}
# The paper's network and schedule. It prints no strengths: these are mid-range in the
# search of Eastwood et al. (2022), whose set-up it follows, and are not tuned.
PAPER_STRENGTHS = {
    "groupdro": 0.1,
    "sd": 10.0,
    "iga": 1e4,
    "irm": 1e4,
    "vrex": 1e4,
    "eqrm": 1e3,
}
PAPER: Settings = BOOK | {
    "components": None,
    "hidden": [390, 390, 390],
    "dropout": 0.2,
    "film_layers": 2,
    "knots": 2,
    "n_levels": 5,  # each level holds its own copy of the last two hidden layers
    "plain": PAPER_ADAM | {"steps": 400, "cosine": False},
    "penalised": PAPER_ADAM | {"steps": 200, "cosine": True},
    "tuned": {name: {"steps": 600} for name in (*METHODS, "iro_pixels")}
    | {name: {"strength": value} for name, value in PAPER_STRENGTHS.items()},
}


def trained(method: str, seed: int, settings: Settings) -> nn.Module:
    """Train one method's network."""
    learner, setting, s = _read(method, settings)
    data = learners.load(learner, ENVS[setting], "train", seed, s)
    model = learners.network(learner, data, seed, s)
    phase = s["plain"]
    if learner in learners.BASELINES:
        learners.warm_up(model, ENVS[setting], seed, s)
        phase = s["penalised"]
    tuned = s["tuned"].get(TUNED_AS.get(method, method), {})
    learners.train(learner, model, data, phase | tuned, seed, s)
    return model


def run_one(method: str, seed: int, settings: Settings) -> pd.DataFrame:
    """Train one method, and score it in each environment."""
    learner, setting, s = _read(method, settings)
    # Tuning sees only the environments that training saw.
    scored = TEST_ENVS if s["split"] == "test" else ENVS[setting]
    table = learners.accuracies(learner, trained(method, seed, s), scored, seed, s)
    table.insert(0, "setting", setting)
    return table


def _read(method: str, settings: Settings) -> tuple[str, str, Settings]:
    """Find the learner, environments and settings that a method's name stands for."""
    learner, setting, changes = VARIANTS.get(method, (method, "paper_envs", {}))
    return learner, setting, settings | changes


EXPERIMENT = Experiment(run_one, (*METHODS, *VARIANTS), {"book": BOOK, "paper": PAPER})
