"""Turn a table's columns into uncorrelated numbers of unit variance.

scikit-learn estimates the scales and the rotation. Only its plain results are kept,
so a saved model does not depend on the release that fitted it.
"""

import re
import warnings
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

from irolib.tabular._model.inputs import listed, rows_of

FEW_CATEGORIES = 20  # up to here, all of a column's categories are learnt
MAX_CATEGORIES = 100  # past it, the commonest of those that fill...
LEAST_ROWS = 5  # ...at least this many rows
LEAST_VARIANCE = 1e-12  # a direction with less is rounding error
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
TIMES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


@dataclass
class Features:
    """All that was learnt about the columns.

    A column of numbers is one input, and a column of text one input a category.

    Attributes
    ----------
    categories : dict
        For each column in order, its categories, or None if it holds numbers.
    mean, gain : array of shape (inputs,)
        ``(input - mean) * gain`` is standardised. A constant input has gain 0.
    complete : array of shape (inputs,)
        Whether the input was never missing.
    covariance : array of shape (inputs, inputs)
        Of the standardised inputs.
    whitening : array of shape (inputs, features)
    """

    categories: dict[str, list[str] | None]
    mean: np.ndarray
    gain: np.ndarray
    complete: np.ndarray
    covariance: np.ndarray
    whitening: np.ndarray

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> tuple[Self, np.ndarray]:
        """Learn from the training rows, and give their features too."""
        categories = {name: _categories(frame[name]) for name in frame}
        inputs = _inputs(frame, categories)
        mean, gain = np.array([_scale(column) for column in inputs.T]).reshape(-1, 2).T
        complete = ~np.isnan(inputs).any(axis=0)
        inputs -= mean
        inputs *= gain
        inputs[np.isnan(inputs)] = 0
        covariance = inputs.T @ inputs / len(inputs)
        whitening = np.zeros((len(gain), 1))  # with no signal, one feature that is 0
        if gain.any():
            pca = PCA(svd_solver="covariance_eigh").fit(inputs)
            keep = pca.explained_variance_ > LEAST_VARIANCE
            whitening = pca.components_[keep].T / np.sqrt(pca.explained_variance_[keep])
        whitening = np.ascontiguousarray(whitening)  # as loaded, so sums round alike
        learnt = cls(categories, mean, gain, complete, covariance, whitening)
        return learnt, inputs @ whitening

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Give the features of new rows, and warn of values that had to be guessed."""
        inputs = _inputs(frame, self.categories)
        inputs -= self.mean
        inputs *= self.gain
        gaps = np.isnan(inputs)
        inputs[gaps] = 0
        gaps &= self.gain > 0
        for name in dict.fromkeys(self.sources[gaps.any(axis=0)]):
            self._warn_of_gaps(frame[name], gaps[:, self.sources == name].any(axis=1))
        self._estimate(inputs, gaps & self.complete)
        return inputs @ self.whitening

    @property
    def sources(self) -> np.ndarray:
        """The name of the column behind each input."""
        widths = [1 if c is None else len(c) for c in self.categories.values()]
        return np.repeat(np.array(list(self.categories), dtype=object), widths)

    @property
    def used(self) -> list[str]:
        """The columns that were not ignored."""
        return list(dict.fromkeys(self.sources[self.gain > 0]))

    def _estimate(self, inputs: np.ndarray, gaps: np.ndarray) -> None:
        """Fill, from the other columns, gaps of a kind that training never met.

        Two columns that nearly repeat each other can get huge, opposite weights. The
        mean in place of one of them would then throw the prediction far out.
        """
        rows = np.flatnonzero(gaps.any(axis=1))
        patterns, group = np.unique(gaps[rows], axis=0, return_inverse=True)
        for number, lost in enumerate(patterns):
            known = self.covariance[~lost]
            slopes = np.linalg.lstsq(known[:, ~lost], known[:, lost], LEAST_VARIANCE)[0]
            alike = rows[group.ravel() == number]
            inputs[np.ix_(alike, lost)] = inputs[np.ix_(alike, ~lost)] @ slopes

    def _warn_of_gaps(self, column: pd.Series, gaps: np.ndarray) -> None:
        empty = is_empty(column)
        if (unseen := gaps & ~empty).any():
            warnings.warn(
                f"column '{column.name}' holds {listed(column[unseen].unique())}, "
                "which the model did not learn: an unseen category counts as missing",
                stacklevel=2,
            )
        if empty.any() and self.complete[self.sources == column.name].all():
            warnings.warn(
                f"column '{column.name}' is missing in {rows_of(empty)}, and never was "
                "in training: it is estimated from the other columns",
                stacklevel=2,
            )


def is_empty(column: pd.Series) -> np.ndarray:
    """Mark missing values, blank text among them."""
    if is_numeric_dtype(column):
        return column.isna().to_numpy()
    codes, texts = as_texts(column)
    return np.append(texts == "", True)[codes]


def as_texts(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct values, with -1 for missing, and spell each as text."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"column '{column.name}' of the X argument must be made of strings or "
            f"numbers: {error}"
        ) from None
    # One missing value turns pandas' integers into floats, so 3.0 is spelt as 3.
    texts = [
        str(int(v))
        if isinstance(v, float | np.floating) and v.is_integer()
        else str(v).strip()
        for v in values
    ]
    return codes, np.array(texts, dtype=object)


def _categories(column: pd.Series) -> list[str] | None:
    kind = infer_dtype(column)
    if kind in NUMBERS:
        return None
    if kind in TIMES or kind == "complex":
        raise ValueError(
            f"column '{column.name}' holds {kind} values: drop it, or turn it into "
            "plain numbers, such as a count of days"
        )
    codes, texts = as_texts(column)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts)), texts)
    counts = counts.groupby(level=0).sum().drop("", errors="ignore")
    if len(counts) > FEW_CATEGORIES:
        counts = counts[counts >= LEAST_ROWS].nlargest(MAX_CATEGORIES)
    return sorted(counts.index)


def _inputs(frame: pd.DataFrame, categories: dict[str, list[str] | None]) -> np.ndarray:
    """Lay the inputs side by side, with NaN where a value is missing or unseen."""
    blocks = []
    for name, known in categories.items():
        if known is None:
            blocks.append(_numbers(frame[name])[:, None])
            continue
        one_hot = np.vstack([np.eye(len(known)), np.full(len(known), np.nan)])
        blocks.append(one_hot.astype(np.float16)[_positions(frame[name], known)])
    shape = len(frame), sum(block.shape[1] for block in blocks)
    return np.concatenate(blocks, axis=1, out=np.empty(shape, order="F"))


def _positions(column: pd.Series, known: list[str]) -> np.ndarray:
    """Find each row's category, with -1 where it is missing or unseen."""
    codes, texts = as_texts(column)
    if infer_dtype(column) not in NUMBERS:
        return np.append(pd.Index(known).get_indexer(texts), -1)[codes]
    # A new file may lack the words that made the column text. Then "1.50" has been
    # read as 1.5 and "TRUE" as True, so match by value.
    values, positions = list(map(_value, known)), []
    for text, wanted in zip(texts, map(_value, texts), strict=True):
        found = [i for i, value in enumerate(values) if value == wanted]
        if len(found) > 1:
            raise ValueError(
                f"{text} in column '{column.name}' could be any of the categories "
                f"{listed(known[i] for i in found)}. Keep the column as text, as "
                f"read_table(path, text=['{column.name}']) does"
            )
        positions.append(found[0] if found else -1)
    return np.array([*positions, -1])[codes]


def _value(text: str) -> Decimal | str:
    return Decimal(text) if re.fullmatch(r"[-+]?\d*\.?\d+", text) else text.lower()


def _numbers(column: pd.Series) -> np.ndarray:
    if not is_numeric_dtype(column):
        empty = is_empty(column)
        parsed = pd.to_numeric(column.astype(object).mask(empty), errors="coerce")
        if (bad := parsed.isna().to_numpy() & ~empty).any():
            raise ValueError(
                f"column '{column.name}' held numbers in training, but holds "
                f"{listed(column[bad].unique())} in {rows_of(bad)}"
            )
        column = parsed
    values = column.to_numpy(dtype=float, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        raise ValueError(f"column '{column.name}' is infinite in {rows_of(infinite)}")
    return values


def _scale(values: np.ndarray) -> tuple[float, float]:
    """Find the mean of one input, and the gain that gives it unit variance."""
    seen = values[~np.isnan(values)]
    if len(seen) == 0 or seen.min() == seen.max():
        return 0.0, 0.0
    size = np.abs(seen).max()  # so that no square overflows or vanishes
    scaler = StandardScaler().fit(seen[:, None] / size)
    if scaler.var_[0] < LEAST_VARIANCE * scaler.scale_[0] ** 2:
        return 0.0, 0.0  # scikit-learn found it constant, but for rounding
    return scaler.mean_[0] * size, 1 / (scaler.scale_[0] * size)
