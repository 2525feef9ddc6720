"""What the Coloured MNIST experiments share: data, network, learners and scores.

A run has one or two *phases* of training. A phase is a dictionary of `optimizer`
("adamw" or "clipped_sgd"), `steps`, `batch_size` (rows of each environment; None for
all), `lr`, `weight_decay`, `cosine` (whether lr decays), `beta2` (for AdamW) and, where
the objective has one, its `strength`.
"""

import json
from collections.abc import Callable
from functools import lru_cache

import pandas as pd
import torch
from torch import Tensor, nn

from irolib import baselines
from irolib.beta import FixedBeta
from irolib.datasets.cmnist import Split, coloured_mnist, shape_and_colour
from irolib.domains import Domains
from irolib.evaluation import risk_profile
from irolib.experiments.convnet import ConvNet
from irolib.experiments.experiment import Settings, check_known
from irolib.history import History
from irolib.models import FiLMMLP
from irolib.objectives import CVaR, Objective
from irolib.scalarisation import MinNorm, PointMass, Scalarisation
from irolib.training import fit

Envs = tuple[float, ...]

BASELINES: dict[str, Callable[[float], Objective]] = {
    "groupdro": baselines.GroupDRO,
    "sd": baselines.SpectralDecoupling,
    "iga": baselines.IGA,
    "irm": baselines.IRM,
    "vrex": baselines.VREx,
    "eqrm": lambda strength: baselines.EQRM(log_tail=-strength),
}
# The learners whose model takes λ, and their Q on a given number of levels.
TAKE_LEVEL: dict[str, Callable[[int], Scalarisation]] = {
    "inf_task": lambda m: FixedBeta(1, 1, n_levels=m),
    "inf_task_vrex": lambda m: FixedBeta(1, 1, n_levels=m),
    "iro": lambda m: MinNorm(n_levels=m),
    "iro_exact": lambda m: MinNorm(n_levels=m, every=1),
    "iro_vrex": lambda m: MinNorm(n_levels=m),
}


def load(learner: str, envs: Envs, split: Split, seed: int, s: Settings) -> Domains:
    """Give the rows as a learner sees them. The oracle's have no colour."""
    return _load(envs, split, seed, s["n_rows"], s["components"], learner == "oracle")


@lru_cache(maxsize=4)
def _load(
    envs: Envs,
    split: Split,
    seed: int,
    n_rows: int | None,
    components: int | None,
    grey: bool,
) -> Domains:
    data = coloured_mnist(envs, split, n_rows=n_rows, grey=grey, seed=seed)
    if components is None:
        return data
    return Domains(shape_and_colour(data.X, components), data.y, data.index)


def network(learner: str, data: Domains, seed: int, s: Settings) -> nn.Module:
    """Build the trunk that all learners share, with FiLM for those that take λ."""
    options: Settings = {name: s[name] for name in ("hidden", "knots", "dropout")} | {
        "n_domains": data.n_domains,
        "film_layers": s["film_layers"] if learner in TAKE_LEVEL else 0,
        "seed": seed,
    }
    if "convolutions" in s:
        return ConvNet(s["convolutions"], **options).to(s["device"])
    return FiLMMLP(data.X.shape[1], **options).to(s["device"])


def warm_up(model: nn.Module, envs: Envs, seed: int, s: Settings) -> None:
    """Give a model the trunk that ERM learns in the phase ``s["plain"]``."""
    needed = json.dumps(s | {"tuned": None}, sort_keys=True)
    model.load_state_dict(_erm_weights(envs, seed, needed), strict=False)


@lru_cache(maxsize=4)
def _erm_weights(envs: Envs, seed: int, settings: str) -> dict[str, Tensor]:
    """Train once for all the methods of a seed."""
    s = json.loads(settings)
    data = load("erm", envs, "train", seed, s)
    model = network("erm", data, seed, s)
    train("erm", model, data, s["plain"], seed, s)
    return model.state_dict()


def train(
    learner: str,
    model: nn.Module,
    data: Domains,
    phase: Settings,
    seed: int,
    s: Settings,
) -> History:
    """Run one phase of training with a learner's Q and objective."""
    q = TAKE_LEVEL[learner](s["n_levels"]) if learner in TAKE_LEVEL else PointMass(0)
    objective = BASELINES.get(learner, CVaR)(phase.get("strength", 0.0))
    optimizer = _optimizer(model, phase)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, phase["steps"])
    return fit(
        model,
        data,
        q,
        steps=phase["steps"],
        loss="cross_entropy",
        objective=objective,
        batch_size=phase["batch_size"],
        optimizer=optimizer,
        callback=(lambda *_: schedule.step()) if phase["cosine"] else None,
        seed=seed,
    )


def _optimizer(model: nn.Module, phase: Settings) -> torch.optim.Optimizer:
    check_known("optimizer", [phase["optimizer"]], ["adamw", "clipped_sgd"])
    parameters = [p for p in model.parameters() if p.requires_grad]
    options = {"lr": phase["lr"], "weight_decay": phase["weight_decay"]}
    if phase["optimizer"] == "adamw":
        betas = (0.9, phase["beta2"])
        return torch.optim.AdamW(parameters, betas=betas, fused=True, **options)

    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, 1.0)

    # Adam moves every weight about as far, so under a heavy penalty it wrecks the
    # shape along with the colour. Clipping lets one lr suit penalties of any scale.
    sgd = torch.optim.SGD(parameters, momentum=0.5, **options)
    sgd.register_step_pre_hook(clip)
    return sgd


def correct(logits: Tensor, y: Tensor) -> Tensor:
    """Score 1 for each right answer. As a "loss", it makes risks accuracies."""
    return ((logits > 0) == y).to(logits.dtype)


def accuracies(
    learner: str, model: nn.Module, envs: Envs, seed: int, s: Settings
) -> pd.DataFrame:
    """Measure accuracy in each environment of ``s["split"]``, at λ = 0 and λ = 1."""
    data, levels = load(learner, envs, s["split"], seed, s), [0.0, 1.0]
    scores = risk_profile(model, data, levels, loss=correct).flatten()
    index = pd.MultiIndex.from_product([levels, envs], names=["lam", "env"])
    return pd.DataFrame({"accuracy": scores.numpy()}, index).reset_index()
