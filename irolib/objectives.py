"""What is minimised at one risk level.

An objective is any function from a :class:`Forward` to one number. Training
minimises its mean over the levels that Q chooses.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from torch import Tensor, nn

from irolib.checks import check_positive
from irolib.domains import Domains
from irolib.losses import Loss
from irolib.risk import tail_mean


class Forward(NamedTuple):
    """One pass of the model over a batch, at one level.

    Attributes
    ----------
    risks : Tensor of shape (d,)
        The mean loss in each domain.
    lam : Tensor of shape ()
    outputs : Tensor of shape (n,) or (n, k)
    data : Domains
        The batch.
    model : Module
    loss : callable
    step : int
        Counts from 0. An objective that keeps state starts afresh at step 0.
    """

    risks: Tensor
    lam: Tensor
    outputs: Tensor
    data: Domains
    model: nn.Module
    loss: Loss
    step: int


Objective: TypeAlias = Callable[[Forward], Tensor]


@dataclass(frozen=True)
class CVaR:
    """The default objective: CVaR of the domains' risks.

    Parameters
    ----------
    variance : float
        The weight on the variance of the risks; see :func:`cvar_plus_variance`.
    """

    variance: float = 0.0

    def __post_init__(self) -> None:
        check_positive(self.variance, "variance", or_zero=True)

    @property
    def needs_only_risks(self) -> bool:
        """Tells `fit` that any rows with the same risks will do."""
        return type(self).__call__ is CVaR.__call__

    def __call__(self, forward: Forward) -> Tensor:
        return tail_mean(forward.risks, forward.lam, self.variance)
