"""Rows of data, each labelled with the domain it came from."""

import copy
from collections.abc import Container, Hashable
from contextlib import suppress
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from irolib.checks import Numbers, as_features, as_rows, check_count, name_rows


class Domains:
    """A data set whose rows belong to domains, which may differ in size.

    Parameters
    ----------
    X : array-like of shape (n, ...)
        Features. A flat list is read as one feature.
    y : array-like of shape (n,) or (n, k)
        Targets, or class numbers from 0.
    labels : array-like of shape (n,)
        The domain of each row: numbers or text, none missing.

    Attributes
    ----------
    X, y : Tensor
        The rows, in the order given.
    names : list
        The d distinct labels, sorted. Risk profiles follow this order.
    index : Tensor of shape (n,)
        The position in `names` of each row's domain.
    sizes : Tensor of shape (d,)
        The number of rows in each domain.

    Examples
    --------
    >>> data = Domains([1, 2, 3, 4], [2, 4, 6, 9], ["A", "B", "B", "B"])
    >>> data
    Domains(4 rows in 2 domains)
    >>> data.mean(torch.tensor([4.0, 0.0, 0.0, 0.0])).tolist()
    [4.0, 0.0]
    """

    def __init__(self, X: Numbers, y: Numbers, labels: Any) -> None:
        self.X, self.y = as_features(X), as_rows(y, "y")
        if self.y.ndim == 2:
            self.y = self.y.squeeze(1)  # a column would broadcast against a row
        self.names, index = _encode(labels)
        check_paired(X=X, y=y, labels=labels)
        self._set_index(index.to(self.X.device))

    @property
    def n_domains(self) -> int:
        """The number of domains, d."""
        return len(self.names)

    def __len__(self) -> int:
        return len(self.X)

    def __repr__(self) -> str:
        return f"Domains({len(self)} rows in {self.n_domains} domains)"

    def mean(self, values: Tensor) -> Tensor:
        """Average within each domain: shape (..., n) becomes (..., d)."""
        totals = values.new_zeros(*values.shape[:-1], self.n_domains)
        return totals.scatter_add(-1, self.index.expand_as(values), values) / self.sizes

    def rows_by_domain(self) -> tuple[Tensor, ...]:
        """List the row numbers of each domain, in the order of `names`."""
        return self._grouped.split(self.sizes.tolist())

    def sample(self, size: int) -> Self:
        """Draw `size` rows of each domain with replacement; smaller ones come whole."""
        check_count(size, "size")
        sizes = self.sizes.cpu()[:, None]
        slots = torch.arange(min(size, int(sizes.max())))
        drawn = torch.randint(2**62, (self.n_domains, len(slots))) % sizes
        picks = sizes.cumsum(0) - sizes + torch.where(sizes <= size, slots, drawn)
        return self._take(self._grouped[picks[slots < sizes]])

    def split(self, held_out: float = 0.2, seed: int = 0) -> tuple[Self, Self]:
        """Hold out a share of each domain's rows; return (the rest, those held out)."""
        if not 0 < held_out < 1:
            raise ValueError(f"held_out must lie between 0 and 1, got {held_out!r}")
        if self.sizes.min() < 2:
            name = self.names[int(self.sizes.argmin())]
            raise ValueError(f"cannot split domain {name!r}: it has only one row")
        generator = torch.Generator().manual_seed(seed)
        kept, held = [], []
        for rows in self.rows_by_domain():
            rows = rows[torch.randperm(len(rows), generator=generator)]
            count = min(max(round(held_out * len(rows)), 1), len(rows) - 1)
            held.append(rows[:count])
            kept.append(rows[count:])
        return self._take(torch.cat(kept)), self._take(torch.cat(held))

    def to(self, device: torch.device | str, dtype: torch.dtype) -> Self:
        """Move to a device, with `dtype` for the floating-point tensors."""
        moved = copy.copy(self)
        for name in ("X", "y", "index", "sizes", "_grouped"):
            setattr(moved, name, move(getattr(self, name), device, dtype))
        return moved

    def _take(self, rows: Tensor) -> Self:
        part = copy.copy(self)
        part.X, part.y = self.X.index_select(0, rows), self.y[rows]
        part._set_index(self.index[rows])
        return part

    def _set_index(self, index: Tensor) -> None:
        self.index = index
        self.sizes = index.bincount(minlength=self.n_domains)
        self._grouped = index.argsort(stable=True)


def move(tensor: Tensor, device: torch.device | str, dtype: torch.dtype) -> Tensor:
    """Move a tensor, but leave integers as they are: they may be indices."""
    return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)


def check_paired(**columns: Any) -> None:
    """Refuse to pair rows by position where the lengths or pandas indexes differ."""
    given = {name: value for name, value in columns.items() if value is not None}
    lengths = {
        name: len(value if hasattr(value, "__len__") else np.asarray(value))
        for name, value in given.items()
    }
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name} has {n}" for name, n in lengths.items())
        raise ValueError(f"each must have the same number of rows, but {found}")
    indexed = [name for name, value in given.items() if hasattr(value, "iloc")]
    for name in indexed[1:]:
        if not given[name].index.equals(given[indexed[0]].index):
            raise ValueError(
                f"{indexed[0]} and {name} have different pandas indexes: align them "
                f"with {name}.loc[{indexed[0]}.index], or pass {name}.to_numpy() to "
                "pair the rows by position"
            )


def as_labels(labels: np.ndarray, name: str, blanks: Container[str] = ()) -> np.ndarray:
    """Return one domain label a row, none missing."""
    if labels.ndim == 0 or labels.size != len(labels):
        raise ValueError(
            f"{name} must hold one label a row, got shape {labels.shape}. To combine "
            "two columns, pass pd.Series(zip(first, second), first.index)"
        )
    if (missing := find_missing(labels.ravel(), blanks)).any():
        raise ValueError(f"the domain label is missing in {name_rows(missing)}")
    return labels.ravel()


def find_missing(labels: np.ndarray, blanks: Container[str] = ()) -> Tensor:
    """Mark None, NaN and their kin, and text that is among `blanks` once stripped."""
    if labels.dtype.kind not in "OUT":
        return torch.from_numpy(labels != labels)
    values = labels.tolist()
    absent = {label for label in set(values) if _is_missing(label, blanks)}
    if not absent:
        return torch.zeros(len(values), dtype=torch.bool)
    return torch.tensor([value in absent for value in values])


def _encode(labels: Any) -> tuple[list[Hashable], Tensor]:
    """Number the distinct labels."""
    # As objects, so that NumPy does not turn a NaN among strings into "nan".
    array = np.asarray(
        labels.cpu() if torch.is_tensor(labels) else labels, dtype=object
    )
    values = as_labels(array, "labels").tolist()
    names = list(dict.fromkeys(values))
    with suppress(TypeError):  # labels of mixed types stay in order of appearance
        names = sorted(names)
    position = {name: i for i, name in enumerate(names)}
    return names, torch.tensor([position[value] for value in values], dtype=torch.long)


def _is_missing(label: object, blanks: Container[str]) -> bool:
    if isinstance(label, str):
        return label.strip() in blanks
    try:
        return label is None or bool(label != label)
    except TypeError:  # pandas' NA refuses to be true or false
        return True
