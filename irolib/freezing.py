"""Turn a model that takes λ back into an ordinary one."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from irolib.augmenting import Augmented, call
from irolib.checks import as_levels
from irolib.inputs import Inputs, each, move, widening
from irolib.models import is_hooked
from irolib.parallel import Team
from irolib.state import duplicate, mode, placement, seeded


def freeze(model: nn.Module, lam: float) -> nn.Module:
    """Fix the level, and give back an ordinary module for deployment.

    It is a copy, in evaluation mode, which `torch.export` takes. From :func:`augment`
    you get your own kind of network, called as before, with λ folded into its weights.
    Where folding would change the outputs, you get a wrapper that takes `x`.

    Examples
    --------
    >>> from irolib import augment
    >>> plain = freeze(augment(nn.Linear(3, 2), n_domains=5), lam=0.8)
    >>> plain
    Linear(in_features=3, out_features=2, bias=True)
    """
    model, level = Team(model).model, as_levels(lam)
    if level.numel() != 1:
        raise ValueError(f"lam must be one level, got {level.numel()}")
    level = level.reshape(()).to(*placement(model))
    with torch.no_grad():
        plain = _folded(model, level) if isinstance(model, Augmented) else None
    if plain is None:
        plain = AtLevel(duplicate(model), level)
    plain.zero_grad()
    return plain.eval()


class AtLevel(nn.Module):
    """A model with its level fixed."""

    def __init__(self, model: nn.Module, lam: Tensor) -> None:
        super().__init__()
        self.model, self.lam = model, nn.Buffer(lam)

    def forward(self, x: Inputs) -> Tensor:
        return self.model(x, self.lam)


def _folded(model: Augmented, lam: Tensor) -> nn.Module | None:
    """Copy the network, with one level in its layer's weights, if that works."""
    hooked = is_hooked(model) or is_hooked(model.layer)
    if hooked or type(model.layer) is not nn.Linear:
        return None
    weight, bias = model.changes(lam)
    network = duplicate(model.network).eval()
    layer = network.get_submodule(model.layer_name)
    # New parameters, since the old ones may be tied to another layer's.
    layer.weight = nn.Parameter(model.layer.weight + weight)
    if model.layer.bias is not None:
        layer.bias = nn.Parameter(model.layer.bias + bias)
    return network if model.example is None or _agree(model, network, lam) else None


def _agree(model: Augmented, network: nn.Module, lam: Tensor) -> bool:
    """They do not, if the network also reads its layer's weight for another purpose."""
    device, dtype = placement(model)

    def outputs(run: Callable[[Inputs], Tensor]) -> Tensor:
        x = each(torch.clone, move(model.example, device, dtype))
        with seeded(0, device), mode(model, training=False):
            return widening(run, x, dtype)

    ours, theirs = outputs(lambda x: model(x, lam)), outputs(partial(call, network))
    rounding = torch.finfo(ours.dtype).eps ** 0.5 * ours.nan_to_num(0, 0, 0).abs().max()
    return torch.allclose(ours, theirs, 0, rounding.item(), equal_nan=True)
