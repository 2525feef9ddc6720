"""CVaR over domains that need not weigh the same."""

import math

import numpy as np
import torch
from torch import Tensor

from irolib.risk import tail_mean


def domain_shares(sizes: np.ndarray, domain_weights: str) -> np.ndarray:
    """Give each domain's weight in the mean risk."""
    if domain_weights not in ("equal", "size"):
        raise ValueError(
            f"domain_weights must be 'equal' or 'size', got {domain_weights!r}"
        )
    weights = sizes if domain_weights == "size" else np.ones(len(sizes))
    return weights / weights.sum()


def span_of(shares: np.ndarray) -> int:
    """Find the d for which CVaR is the maximum from λ = 1 - 1/d on."""
    return math.ceil(1 / shares.min() - 1e-6)


def weighted_cvar(risks: Tensor, lam: Tensor, shares: Tensor) -> Tensor:
    """Average the worst domains, down to a total share of ``1 - lam``.

    `risks` and `shares` have the domains on their last axis. With equal shares this
    is :func:`irolib.cvar`.

    Examples
    --------
    The worst half is all of the second domain, and as much again of the first.

    >>> risks, shares = torch.tensor([1.0, 5.0]), torch.tensor([0.75, 0.25])
    >>> weighted_cvar(risks, torch.tensor(0.5), shares).item()
    3.0
    """
    if shares.min() == shares.max():
        return tail_mean(risks, lam)
    return (tail_shares(risks, lam, shares) * risks).sum(dim=-1)


def tail_shares(risks: Tensor, lam: Tensor, shares: Tensor) -> Tensor:
    """Find the weight of each domain in :func:`weighted_cvar`."""
    order = risks.argsort(dim=-1, descending=True, stable=True)
    ranked = shares.expand_as(risks).gather(-1, order)
    tail = (1 - lam).clamp(min=shares.min())[..., None]
    room = (tail - (ranked.cumsum(dim=-1) - ranked)).clamp(min=0)
    return (torch.minimum(room, ranked) / tail).gather(-1, order.argsort(dim=-1))
