"""What a fitted estimator computes from its features."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from irolib.models import FiLMMLP, HyperLinear


class TableModel(nn.Module):
    """A fixed linear model, plus `unit` times corrections that depend on λ.

    One correction is linear. If there are widths in `hidden`, a network is another.
    Both start at 0, and are the same for every λ from 1 - 1/span on.
    """

    weight: Tensor
    bias: Tensor
    unit: Tensor

    def __init__(
        self,
        n_features: int,
        n_outputs: int,
        span: int,
        hidden: Sequence[int],
        knots: int,
    ) -> None:
        super().__init__()
        self.span, self.knots = span, knots
        self.register_buffer("weight", torch.zeros(n_outputs, n_features))
        self.register_buffer("bias", torch.zeros(n_outputs))
        self.register_buffer("unit", torch.ones(()))
        self.line = HyperLinear(n_features, span, n_outputs=n_outputs, knots=knots)
        self.set_network(hidden)

    def set_network(self, hidden: Sequence[int], seed: int = 0) -> None:
        """Start a new network, or with no widths have none."""
        self.hidden, (n_outputs, n_features) = list(map(int, hidden)), self.weight.shape
        shape: dict[str, Any] = {"n_outputs": n_outputs, "knots": self.knots}
        self.network: Any = None
        if self.hidden:
            self.network = FiLMMLP(
                n_features, self.span, hidden=self.hidden, seed=seed, **shape
            )
            nn.init.zeros_(self.network.head.weight)
            nn.init.zeros_(self.network.head.bias)
        self.double()

    def forward(self, x: Tensor, lam: Tensor | float) -> Tensor:
        correction = self.line(x, lam)
        if self.hidden:
            correction = correction + self.network(x, lam)
        return x @ self.weight.T + self.bias + self.unit * correction

    def arrays(self) -> dict[str, Tensor]:
        """Give the state without the places of the knots, which follow from `span`."""
        return {**dict(self.named_buffers()), **dict(self.named_parameters())}

    def coefficients(self, lam: Tensor | float) -> Tensor:
        """Give the linear part. Each output has a row: slopes, then the intercept."""
        fixed = torch.column_stack([self.weight, self.bias])
        return fixed + self.unit * self.line.coefficients(lam)

    def set_lines(self, lines: Tensor) -> None:
        """Take a stack of `coefficients`: at λ = 0 alone, or at every knot."""
        self.weight.copy_(lines[0, :, :-1])
        self.bias.copy_(lines[0, :, -1])
        if len(lines) > 1 and self.unit > 0:
            offsets = (lines - lines[0]).movedim(0, -1) / self.unit
            self.line.curve.offsets.data.copy_(offsets)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # Pickles of version 0.1 had one correction, of either kind.
        old: Any = self._modules.pop("correction", None)
        if old is not None:
            n_outputs, n_features = self.weight.shape
            fresh = TableModel(n_features, n_outputs, self.span, (), self.knots)
            self.line, self.network = (fresh.line, old) if self.hidden else (old, None)
            self.requires_grad_(False)
