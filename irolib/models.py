"""Augmented hypotheses: models that take the risk level λ beside x.

Any module with ``forward(x, lam)`` is one. It is written for a single level, given
as a tensor of shape (); the library maps it over many.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from irolib.checks import check_count, check_share
from irolib.levels import level_position
from irolib.state import seeded

BLOCK = 2**16  # rows at a time: the system is slow to supply much larger tensors


class LevelCurve(nn.Module):
    """A learnt tensor that moves with λ along straight lines between knots.

    It is a part shared by all levels, plus an offset at each knot. All start at 0.
    """

    def __init__(
        self, shape: tuple[int, ...], n_domains: int | None, knots: int
    ) -> None:
        super().__init__()
        check_count(knots, "knots")
        if n_domains is not None:
            check_count(n_domains, "n_domains")
        self.n_domains = n_domains
        self.shared = nn.Parameter(torch.zeros(shape))
        self.offsets = nn.Parameter(torch.zeros(*shape, knots))

    def forward(self, lam: Tensor | float) -> Tensor:
        return self.shared + self.offsets @ self.blend(lam)

    def blend(self, lam: Tensor | float) -> Tensor:
        """Weigh the knots: the two on either side of λ share a weight of 1."""
        knots = self.offsets.shape[-1]
        level = torch.as_tensor(lam, dtype=self.shared.dtype, device=self.shared.device)
        position = level_position(level, self.n_domains) * (knots - 1)
        distance = (position - torch.arange(knots, device=level.device)).abs()
        return (1 - distance).clamp(min=0)


class HyperLinear(nn.Module):
    """A linear model whose coefficients depend on λ: a small hypernetwork.

    Parameters
    ----------
    n_features : int
    n_domains : int, optional
        The number of training domains. It places the knots as :func:`level_grid`
        places levels. Without it they are even in λ, and the grid may miss some.
    bias : bool
        Whether to learn an intercept.
    n_outputs : int
        1 for regression or two classes; otherwise the number of classes.
    knots : int
        The coefficients are linear between this many knots. With 1 they ignore λ.
        Train on at least as many levels as knots, or some knots learn nothing. The
        default has one for each level of IRO's grid; a random Q does better with fewer.

    Examples
    --------
    >>> model = HyperLinear(3, n_domains=12)
    >>> model(torch.ones(5, 3), 0.5).shape
    torch.Size([5, 1])
    """

    def __init__(
        self,
        n_features: int,
        n_domains: int | None = None,
        bias: bool = True,
        *,
        n_outputs: int = 1,
        knots: int = 41,
    ) -> None:
        super().__init__()
        check_count(n_features, "n_features")
        check_count(n_outputs, "n_outputs")
        self.n_features, self.has_bias = n_features, bool(bias)
        self.curve = LevelCurve(
            (n_outputs, n_features + self.has_bias), n_domains, knots
        )

    @property
    def linear_in_x(self) -> bool:
        """Tells `fit` that a few rows can stand in for a domain's many."""
        hooked = self._forward_hooks or self._forward_pre_hooks
        return type(self).forward is HyperLinear.forward and not hooked

    reads_raw_columns = linear_in_x  # so `fit` can warn of their scale

    def coefficients(self, lam: Tensor | float) -> Tensor:
        """Give one row for each output: its weights, then its intercept if any."""
        return self.curve(lam)

    def forward(self, x: Tensor, lam: Tensor | float) -> Tensor:
        _check_width(x, self.n_features)
        coefficients = self.coefficients(lam)
        outputs = _times(x.to(coefficients.dtype), coefficients[:, : self.n_features])
        return outputs + coefficients[:, -1] if self.has_bias else outputs


class FiLMMLP(nn.Module):
    """A ReLU network whose hidden units are scaled and shifted by functions of λ.

    This is feature-wise linear modulation (FiLM). It starts as the identity.

    Parameters
    ----------
    n_features, n_domains, n_outputs, knots
        As for :class:`HyperLinear`.
    hidden : sequence of int
        The width of each hidden layer.
    film_layers : int
        How many of the last hidden layers are modulated. The layers before them
        are computed once for all levels, so 1 is much the cheapest. 0 ignores λ.
    dropout : float
        The share of hidden units dropped in training.
    seed : int
        Fixes the initial weights. The caller's random state is left alone.

    Examples
    --------
    >>> model = FiLMMLP(3, n_domains=12, hidden=(16, 16), n_outputs=4)
    >>> model(torch.ones(5, 3), 0.5).shape
    torch.Size([5, 4])
    """

    def __init__(
        self,
        n_features: int,
        n_domains: int | None = None,
        *,
        hidden: Sequence[int] = (64, 64),
        n_outputs: int = 1,
        knots: int = 11,
        film_layers: int = 1,
        dropout: float = 0.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        check_count(n_features, "n_features")
        check_count(n_outputs, "n_outputs")
        check_count(len(hidden), "the number of hidden layers")
        check_count(min(hidden), "each width in hidden")
        check_count(film_layers, "film_layers", least=0)
        check_share(dropout, "dropout")
        if film_layers > len(hidden):
            raise ValueError(f"film_layers is {film_layers}, more than len(hidden)")
        self.n_features, self.dropout = n_features, nn.Dropout(dropout)
        with seeded(seed):
            widths = pairwise([n_features, *hidden])
            self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in widths)
            self.head = nn.Linear(hidden[-1], n_outputs)
        self.films = nn.ModuleList(
            LevelCurve((2, width), n_domains, knots)
            for width in hidden[len(hidden) - film_layers :]
        )

    @property
    def reads_raw_columns(self) -> bool:
        """Tells `fit` to warn of badly scaled data."""
        return type(self).forward is FiLMMLP.forward

    def forward(self, x: Tensor, lam: Tensor | float) -> Tensor:
        _check_width(x, self.n_features)
        if len(x) > BLOCK:
            return torch.cat([self.forward(rows, lam) for rows in x.split(BLOCK)])
        x = x.to(self.head.weight.dtype)
        # Each FiLM acts on the input of the next layer; the first few layers have none.
        films = [None] * (len(self.layers) + 1 - len(self.films)) + list(self.films)
        for layer, film in zip([*self.layers, self.head], films, strict=True):
            if film is None:
                x = layer(x)
            else:
                # layer((1 + scale) * x + shift), with the FiLM folded into the weights
                # so that x is not copied for each level.
                scale, shift = film(lam)
                x = _times(x, layer.weight * (1 + scale)) + layer(shift)
            if layer is not self.head:
                x = self.dropout(x.relu_())
        return x


class IgnoreLevel(nn.Module):
    """Wrap an ordinary module, with ``forward(x)``, to give one answer for every λ.

    Examples
    --------
    >>> model, x = IgnoreLevel(nn.Linear(3, 1)), torch.ones(5, 3)
    >>> torch.equal(model(x, 0.0), model(x, 1.0))
    True
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, x: Tensor, lam: Tensor | float) -> Tensor:
        return self.module(x)


def _times(x: Tensor, weight: Tensor) -> Tensor:
    """``x @ weight.T``, ordered so that all levels' weights make one matrix product."""
    return (weight @ x.T).T


def _check_width(x: Tensor, n_features: int) -> None:
    if x.ndim != 2 or x.shape[1] != n_features:
        raise ValueError(
            f"the model takes X of shape (rows, {n_features}), got {tuple(x.shape)}"
        )
