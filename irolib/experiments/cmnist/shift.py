"""Coloured MNIST, trained on e = 0.1 and 0.2 and tested on 0.9: the paper's Table 4.

A learner's plain name starts from ERM's weights; with "_random", from random ones.
ERM and the oracle have only the plain name. "iro_vrex" minimises Equation 15.
"""

import pandas as pd
from torch import nn

from irolib.datasets.cmnist import TEST_ENVS
from irolib.domains import Domains
from irolib.experiments import cmnist
from irolib.experiments import cmnist_learners as learners
from irolib.experiments.experiment import Experiment, Settings

ENVS = (0.1, 0.2)
TUNING_ENVS = (0.1, 0.9)  # the training environments cannot reveal a reliance on colour
TWO_STARTS = (*learners.BASELINES, "iro", "inf_task_vrex", "iro_vrex")
METHODS = (
    "erm",
    *TWO_STARTS,
    *(f"{name}_random" for name in TWO_STARTS),
    "oracle",
    "iro_vrex_pixels",
)

ADAMW = cmnist.ADAMW | {"batch_size": 512, "lr": 0.01, "weight_decay": 0.5}
BOOK: Settings = cmnist.BOOK | {
    "hidden": [96],
    "knots": 3,
    "n_levels": 3,
    "plain": ADAMW | {"steps": 700},
    "plain_on_pixels": cmnist.BOOK["tuned"]["iro_pixels"],  # more weight decay
    "penalised": cmnist.ALL_ROWS | {"cosine": True},
    "random": ADAMW | {"steps": 300, "batch_size": 4096},
    "refit": ADAMW | {"steps": 100, "lr": 0.1, "weight_decay": 0.0},
    # Changes to a method's phase with its own objective: the winners of cmnist_tuning.
    "tuned": {
        "groupdro": {"strength": 10, "lr": 0.1},
        "sd": {"strength": 100, "lr": 0.014},
        "iga": {"strength": 1e5, "lr": 0.05},
        "irm": {"strength": 1e5, "lr": 0.05},
        "vrex": {"strength": 1e5, "lr": 0.1},
        "eqrm": {"strength": 100, "lr": 0.02},
        "iro": {"lr": 0.1},
        "inf_task_vrex": {"strength": 1e5, "lr": 0.1},
        "iro_vrex": {"strength": 1e5, "lr": 0.1},
        "groupdro_random": {"strength": 1},
        "sd_random": {"strength": 100},
        "iga_random": {"strength": 300},
        "irm_random": {"strength": 100},
        "vrex_random": {"strength": 1e5},
        "eqrm_random": {"strength": 100},
        "inf_task_vrex_random": {"strength": 1e4},
        "iro_vrex_random": {"strength": 1e5},
        "iro_vrex_pixels": {"strength": 1e4, "lr": 0.05, "steps": 100},
    },
}

PAPER_STRENGTHS = cmnist.PAPER_STRENGTHS | {"inf_task_vrex": 1e4, "iro_vrex": 1e4}
PAPER: Settings = cmnist.PAPER | {
    "random": cmnist.PAPER["penalised"] | {"steps": 600},
    "refit": None,
    "plain_on_pixels": {},
    "tuned": {"erm": {"steps": 600}, "oracle": {"steps": 600}}
    | {
        name + variant: {"strength": value}
        for name, value in PAPER_STRENGTHS.items()
        for variant in ("", "_random", "_pixels")
        if name + variant in METHODS
    },
}


def trained(method: str, seed: int, settings: Settings) -> nn.Module:
    """Train one method's network."""
    learner, s = _read(method, settings)
    data = learners.load(learner, ENVS, "train", seed, s)
    model = learners.network(learner, data, seed, s)
    if learner not in TWO_STARTS:
        phase = s["plain"]
    elif method.endswith("_random"):
        phase = s["random"]
    else:
        learners.warm_up(model, ENVS, seed, s)
        phase = s["penalised"]
    learners.train(learner, model, data, phase | s["tuned"].get(method, {}), seed, s)
    if learner.endswith("_vrex") and s["refit"]:
        refit_level_zero(model, data, seed, s)
    return model


def refit_level_zero(model: nn.Module, data: Domains, seed: int, s: Settings) -> None:
    """Train the knot at λ = 0 alone, since a heavy penalty elsewhere drowns it out.

    No other knot moves, so the model at λ = 1 stays exactly as it was.
    """
    for name, parameter in model.named_parameters():
        parameter.requires_grad_(name.endswith("offsets"))
    learners.train("erm", model, data, s["refit"], seed, s)
    model.requires_grad_(True)


def run_one(method: str, seed: int, settings: Settings) -> pd.DataFrame:
    """Train one method, and score it in each environment."""
    learner, s = _read(method, settings)
    scored = TEST_ENVS if s["split"] == "test" else TUNING_ENVS
    table = learners.accuracies(learner, trained(method, seed, s), scored, seed, s)
    warm = learner in TWO_STARTS and not method.endswith("_random")
    table.insert(0, "setting", "erm_start" if warm else "random_start")
    return table


def _read(method: str, settings: Settings) -> tuple[str, Settings]:
    """Find the learner and the settings that a method's name stands for."""
    if method.endswith("_pixels"):
        plain = settings["plain"] | settings["plain_on_pixels"]
        settings = settings | {"components": None, "plain": plain}
    return method.removesuffix("_pixels").removesuffix("_random"), settings


EXPERIMENT = Experiment(run_one, METHODS, {"book": BOOK, "paper": PAPER})
