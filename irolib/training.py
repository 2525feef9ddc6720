"""The one training loop. Every learner in the book is a model, a Q and an objective."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import CosineAnnealingLR
from tqdm.auto import trange

from irolib.checks import check_count, check_positive
from irolib.compression import compress
from irolib.domains import Domains
from irolib.evaluation import cvar_curve, predict
from irolib.history import History, Recorder
from irolib.losses import Loss, check_targets, get_loss, squared
from irolib.objectives import CVaR, Objective
from irolib.pitfalls import warn_of_missed_knots, warn_of_scale
from irolib.problem import Problem
from irolib.scalarisation import Choice, MinNorm, Scalarisation
from irolib.state import mode, placement, seeded


@torch.enable_grad()
def fit(
    model: nn.Module,
    data: Domains,
    q: Scalarisation | None = None,
    *,
    steps: int = 500,
    loss: str | Loss = "squared",
    objective: Objective | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    optimizer: Optimizer | None = None,
    tolerance: float = 0.0,
    validation: Domains | None = None,
    patience: int | None = None,
    score: Callable[[nn.Module, Domains], float] | None = None,
    callback: Callable[[int, nn.Module], object] | None = None,
    progress: bool = False,
    device: torch.device | str | None = None,
    seed: int = 0,
) -> History:
    """Train a model, in place, for every risk level at once.

    Each step chooses a distribution Q over the levels, and descends on the mean of
    CVaR under Q. The defaults suit features and targets whose scale is near 1.

    Parameters
    ----------
    model : Module
        With ``forward(x, lam)``, where `lam` is a tensor of shape ().
    data : Domains
    q : Scalarisation, optional
        How Q is chosen. The default is IRO: ``MinNorm()``.
    steps : int
        The largest number of updates.
    loss : {"squared", "cross_entropy"} or callable
        A function takes ``(outputs, y)`` and returns one loss a row.
    objective : callable, optional
        What is minimised at each level. The default is ``CVaR()``.
    batch_size : int, optional
        Rows drawn from *each* domain at each step; all of them by default. Noise in
        a small batch's risks inflates their CVaR.
    lr : float, optional
        The first learning rate of the default optimiser: Adam, decayed to 0 along a
        cosine. It defaults to 1 / sqrt(number of parameters), and at most 0.1.
    optimizer : Optimizer, optional
        Any torch optimiser over the model's parameters, used with no decay.
    tolerance : float
        Stop when the gradient's norm is at most this (Algorithm 1's ε).
    validation : Domains, optional
        Held-out rows, such as :meth:`Domains.split` gives. They are scored every ten
        steps, and the model ends with the weights that scored lowest.
    patience : int, optional
        Stop when the score has not improved for this many steps.
    score : callable, optional
        ``score(model, validation)``. The default is the mean CVaR over Q's levels.
    callback : callable, optional
        ``callback(updates_so_far, model)`` is called after each update.
    progress : bool
        Show a progress bar.
    device : str or torch.device, optional
        Move the model here first. The data go where the model is.
    seed : int
        Fixes batches, dropout and sampled levels. The caller's random state is
        left alone.

    Returns
    -------
    History

    Raises
    ------
    FloatingPointError
        If training diverges. Then, as after any other error or an interrupt, the
        model keeps the last weights whose loss was finite.

    Examples
    --------
    Two domains want a slope of 0 and one wants 3. The average is served best by 1,
    and the worst case by 1.5.

    >>> from irolib import HyperLinear
    >>> data = Domains(X=[1, 1, 1], y=[0, 0, 3], labels=["A", "B", "C"])
    >>> model = HyperLinear(1, n_domains=3, bias=False)
    >>> history = fit(model, data)
    >>> [round(predict(model, [1], lam).item(), 1) for lam in (0, 1)]
    [1.0, 1.5]
    """
    q = MinNorm() if q is None else q
    _check_options(q, steps, batch_size, tolerance)
    model.to(device)
    problem = _problem(model, data, get_loss(loss), objective or CVaR(), batch_size)
    warn_of_missed_knots(model, data, q)
    if lr is None and optimizer is None:
        warn_of_scale(model, data, problem.loss)
    optimizer, schedule = _optimizer(problem, optimizer, lr, steps)
    record = Recorder(model, steps, _scorer(problem, q, validation, score), patience)
    all_rows, needs_closure = problem.data, _needs_closure(optimizer)

    with seeded(seed, all_rows.X.device), mode(model, training=True), record:
        for step in trange(steps, disable=not progress, desc="fit", leave=False):
            problem.step = step
            problem.data = all_rows.sample(batch_size) if batch_size else all_rows

            choice = q.choose(problem)  # which levels count, and how much
            _, values = _backward(problem, choice)  # the gradient v under that Q
            if record.step(choice, values) <= tolerance:  # Algorithm 1: |v| <= ε
                record.stopped = "tolerance"
                break
            optimizer.step(_closure(problem, choice) if needs_closure else None)

            if schedule:
                schedule.step()
            if callback:
                callback(step + 1, model)
            if record.out_of_patience():
                record.stopped = "patience"
                break
    return record.history()


def _backward(problem: Problem, choice: Choice) -> tuple[Tensor, Tensor]:
    """Differentiate the mean objective under Q; return it, and its terms."""
    problem.model.zero_grad()
    values = problem.values(choice.levels)
    mean = choice.weights.to(values) @ values
    mean.backward()
    return mean.detach(), values.detach()


def _closure(problem: Problem, choice: Choice) -> Any:
    return lambda: _backward(problem, choice)[0]


def _needs_closure(optimizer: Optimizer) -> bool:
    """Some, such as L-BFGS, must evaluate the objective again within a step."""
    steps = (kind.step for kind in type(optimizer).__mro__ if hasattr(kind, "step"))
    closures = (signature(step).parameters.get("closure") for step in steps)
    return any(each and each.default is Parameter.empty for each in closures)


def _check_options(q: object, steps: int, batch_size: int | None, tol: float) -> None:
    if not isinstance(q, Scalarisation):
        raise TypeError(f"q must be a choice of Q such as MinNorm(), got {q!r}")
    check_count(steps, "steps")
    check_positive(tol, "tolerance", or_zero=True)
    if batch_size is not None:
        check_count(batch_size, "batch_size")


def _problem(
    model: nn.Module,
    data: Domains,
    loss: Loss,
    objective: Objective,
    batch_size: int | None,
) -> Problem:
    if not isinstance(data, Domains):
        raise TypeError(
            f"data must be Domains(X, y, labels), got {type(data).__name__}"
        )
    check_targets(loss, data.y, n_outputs=predict(model, data.X[:2], 0)[0].numel())
    least_squares = getattr(model, "linear_in_x", False) and loss is squared
    if (
        least_squares
        and getattr(objective, "needs_only_risks", False)
        and not batch_size
    ):
        data = compress(data)
    problem = Problem(model, data.to(*placement(model)), loss, objective)
    if not problem.parameters:
        raise ValueError("the model has no parameters to train")
    return problem


def _optimizer(
    problem: Problem, given: Optimizer | None, lr: float | None, steps: int
) -> tuple[Optimizer, CosineAnnealingLR | None]:
    parameters = list(problem.parameters.values())
    if given is not None:
        if lr is not None:
            raise ValueError("pass lr or optimizer, not both: an optimizer has its own")
        held = {p for group in given.param_groups for p in group["params"]}
        if held.isdisjoint(parameters):
            raise ValueError("optimizer holds none of this model's parameters")
        return given, None
    if lr is None:
        # Adam first moves each parameter by lr, so this step has length at most 1.
        lr = min(0.1, sum(p.numel() for p in parameters) ** -0.5)
    check_positive(lr, "lr")
    # A short memory of squared gradients lets Adam speed up again after a steep start.
    adam = torch.optim.Adam(parameters, lr=lr, betas=(0.9, 0.95))
    return adam, CosineAnnealingLR(adam, steps)


def _scorer(
    problem: Problem,
    q: Scalarisation,
    validation: Domains | None,
    score: Callable[[nn.Module, Domains], float] | None,
) -> Callable[[nn.Module], float] | None:
    if validation is None:
        if score is not None:
            raise ValueError("score needs held-out rows: pass validation too")
        return None
    if not isinstance(validation, Domains):
        raise TypeError("validation must be Domains; data.split(0.2) makes some")
    if score is not None:
        return lambda model: score(model, validation)
    levels, loss = q.validation_levels(validation.n_domains), problem.loss
    return lambda model: cvar_curve(model, validation, levels, loss=loss).mean().item()
