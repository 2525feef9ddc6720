"""Turn a table's columns into uncorrelated numbers.

All that is learnt is plain data, so a saved model depends on no library's release.
"""

import re
import warnings
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from irolib.tabular._model.dates import Dates, as_days, learn_dates
from irolib.tabular._model.inputs import as_texts, is_empty, listed, rows_of

FEW_CATEGORIES = 20  # up to here, all of a column's categories are learnt
LEAST_ROWS = 5  # of a category, in a column whose values hardly repeat
MOST_CATEGORIES = 500  # the commonest are learnt; in a long table as few as 100...
MOST_CELLS = 20_000_000  # ...so that a column's inputs stay near this size
LEAST_VARIANCE = 1e-12  # a direction with less is rounding error
SMALL_VARIANCE = 0.05  # whitening stops here, or it would blow up a rare category
NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
UNUSABLE = {"timedelta64", "timedelta", "time", "period", "complex"}


@dataclass
class Features:
    """All that was learnt about the columns.

    A column of numbers or dates is one input, and one of text an input a category.

    Attributes
    ----------
    categories : dict
        For each column in order, its categories, or None for numbers and dates. If
        "" is among them, it stands for an empty cell.
    mean, gain : array of shape (inputs,)
        ``(input - mean) * gain`` is in standard units: the two values of a yes-or-no
        input lie 1 apart, and any other has variance 1. A constant has gain 0.
    complete : array of shape (inputs,)
        Whether the input was never missing.
    covariance : array of shape (inputs, inputs)
        Of the inputs in standard units.
    whitening : array of shape (inputs, features)
        Its columns are at right angles.
    dates : dict
        The columns that hold dates.
    shrinkage : float
        Added to the covariance's diagonal when a gap is estimated.
    """

    categories: dict[str, list[str] | None]
    mean: np.ndarray
    gain: np.ndarray
    complete: np.ndarray
    covariance: np.ndarray
    whitening: np.ndarray
    dates: dict[str, Dates]
    shrinkage: float = 0.0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"dates": {}} | state)  # version 0.1 knew no dates

    @classmethod
    def learn(cls, frame: pd.DataFrame) -> tuple[Self, np.ndarray]:
        """Learn from the training rows, and give their features too."""
        dates = {name: d for name in frame if (d := learn_dates(frame[name]))}
        categories = {n: None if n in dates else _categories(frame[n]) for n in frame}
        inputs = _inputs(frame, categories, dates)
        mean, gain = np.array([_scale(column) for column in inputs.T]).reshape(-1, 2).T
        complete = ~np.isnan(inputs).any(axis=0)
        inputs -= mean
        inputs *= gain
        inputs[np.isnan(inputs)] = 0
        covariance = inputs.T @ inputs / len(inputs)
        whitening = np.zeros((len(gain), 1))  # with no signal, one feature that is 0
        if gain.any():
            variances, axes = np.linalg.eigh(covariance)
            keep = variances > LEAST_VARIANCE
            whitening = axes[:, keep] / np.sqrt(variances[keep].clip(SMALL_VARIANCE))
        whitening = np.ascontiguousarray(whitening)  # as loaded, so sums round alike
        learnt = cls(categories, mean, gain, complete, covariance, whitening, dates)
        return learnt, inputs @ whitening

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """Give the features of new rows, and warn of values that had to be guessed."""
        inputs = _inputs(frame, self.categories, self.dates)
        inputs -= self.mean
        inputs *= self.gain
        gaps = np.isnan(inputs)
        inputs[gaps] = 0
        gaps &= self.gain > 0
        if gaps.any():
            self._warn_of_gaps(frame, gaps)
            self._estimate(inputs, gaps & self.complete)
        return inputs @ self.whitening

    @property
    def sources(self) -> np.ndarray:
        """The name of the column behind each input."""
        widths = [1 if c is None else len(c) for c in self.categories.values()]
        return np.repeat(np.array(list(self.categories), dtype=object), widths)

    @property
    def stretch(self) -> np.ndarray:
        """By how much whitening has stretched each feature from standard units."""
        lengths = np.linalg.norm(self.whitening, axis=0)
        return np.where(lengths > 0, lengths, 1)

    @property
    def used(self) -> list[str]:
        """The columns that were not ignored."""
        return list(dict.fromkeys(self.sources[self.gain > 0]))

    @property
    def width(self) -> int:
        """The number of inputs that were not ignored."""
        return int(np.count_nonzero(self.gain))

    def in_given_units(self, coefficients: np.ndarray) -> pd.DataFrame:
        """Turn rows of slopes, then an intercept, into the table's names and units."""
        slopes = coefficients[:, :-1] @ self.whitening.T * self.gain
        names = [
            name if known is None else f"{name}={category or '(empty)'}"
            for name, known in self.categories.items()
            for category in ([""] if known is None else known)
        ]
        table = pd.DataFrame(slopes, columns=names).loc[:, self.gain > 0]
        table.insert(0, "(intercept)", coefficients[:, -1] - slopes @ self.mean)
        return table

    def _estimate(self, inputs: np.ndarray, gaps: np.ndarray) -> None:
        """Fill, from the other columns, gaps of a kind that training never met.

        Two columns that nearly repeat each other can get huge, opposite weights. The
        mean in place of one of them would then throw the prediction far out.
        """
        rows = np.flatnonzero(gaps.any(axis=1))
        if not len(rows):
            return
        # The inputs are mixtures of a few factors: in a wide table, one a row at most.
        variances, axes = np.linalg.eigh(self.covariance)
        keep = variances > 1e-14 * variances[-1]
        mixing = axes[:, keep] * np.sqrt(variances[keep])
        patterns, group = np.unique(gaps[rows], axis=0, return_inverse=True)
        for number, lost in enumerate(patterns):
            known, alike = mixing[~lost], rows[group.ravel() == number]
            gram = known.T @ known + self.shrinkage * np.eye(keep.sum())
            seen = inputs[np.ix_(alike, ~lost)] @ known
            factors = np.linalg.lstsq(gram, seen.T, LEAST_VARIANCE)[0]
            inputs[np.ix_(alike, lost)] = (mixing[lost] @ factors).T

    def _warn_of_gaps(self, frame: pd.DataFrame, gaps: np.ndarray) -> None:
        """Give one warning for unseen categories and one for new gaps, at most."""
        unseen, new, sources = [], {}, self.sources
        for name in dict.fromkeys(sources[gaps.any(axis=0)]):
            lost = gaps[:, sources == name].any(axis=1)
            empty = lost if self.categories[name] is None else is_empty(frame[name])
            if (lost & ~empty).any():
                values = listed(frame[name][lost & ~empty].unique())
                unseen.append(f"column '{name}' holds {values}")
            if (lost & empty).any() and self.complete[sources == name].all():
                new[name] = empty
        if unseen:
            more = f" (as do {len(unseen) - 5} more columns)" * (len(unseen) > 5)
            warnings.warn(
                f"{'; '.join(unseen[:5])}{more}, which the model did not learn: an "
                "unseen category is estimated, as a gap is",
                stacklevel=2,
            )
        if new:
            rows = rows_of(np.any(list(new.values()), axis=0))
            warnings.warn(
                f"{'column' if len(new) == 1 else 'one or more of'} {listed(new)} is "
                f"missing in {rows}, and never was in training: it is estimated from "
                "the other columns",
                stacklevel=2,
            )


def _categories(column: pd.Series) -> list[str] | None:
    kind = infer_dtype(column)
    if kind in NUMBERS or kind == "datetime64":  # dates get here only if all are gaps
        return None
    if kind in UNUSABLE:
        raise ValueError(
            f"column '{column.name}' holds {kind} values: drop it, or turn it into "
            "dates or plain numbers, such as a count of days"
        )
    counts = pd.Series(as_texts(column)).value_counts().sort_index()
    filled = counts.drop("", errors="ignore")
    if len(filled) > max(FEW_CATEGORIES, 0.8 * filled.sum()):  # names, or free text
        counts = counts[counts >= LEAST_ROWS]
    most = np.clip(MOST_CELLS // len(column), 100, MOST_CATEGORIES)
    return sorted(counts.nlargest(most).index)


def _inputs(
    frame: pd.DataFrame,
    categories: dict[str, list[str] | None],
    dates: dict[str, Dates],
) -> np.ndarray:
    """Lay the inputs side by side, with NaN where a value is missing or unseen."""
    blocks = []
    for name, known in categories.items():
        if known is None:
            blocks.append(as_floats(frame[name], dates.get(name))[:, None])
        else:
            one_hot = np.vstack([np.eye(len(known)), np.full(len(known), np.nan)])
            blocks.append(one_hot.astype(np.float16)[_positions(frame[name], known)])
    shape = len(frame), sum(block.shape[1] for block in blocks)
    return np.concatenate(blocks, axis=1, out=np.empty(shape, order="F"))


def _positions(column: pd.Series, known: list[str]) -> np.ndarray:
    """Find each row's category, with -1 where it is not among those known."""
    codes, texts = pd.factorize(as_texts(column))
    if infer_dtype(column) not in NUMBERS:
        return pd.Index(known).get_indexer(texts)[codes]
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
    return np.array(positions)[codes]


def _value(text: str) -> Decimal | str:
    return Decimal(text) if re.fullmatch(r"[-+]?\d*\.?\d+", text) else text.lower()


def as_floats(column: pd.Series, dates: Dates | None) -> np.ndarray:
    """Give a column of numbers, or of days if it holds dates, with NaN for a gap."""
    if dates:
        return as_days(column, dates)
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
    """Find the mean of one input, and the gain that puts it in standard units."""
    seen = values[~np.isnan(values)]
    size = np.abs(seen).max(initial=0) or 1.0
    seen = seen / size  # so that no square overflows or vanishes
    if len(seen) == 0 or np.ptp(seen) < 1e-14:  # constant, but for rounding
        return 0.0, 0.0
    two_values = np.isin(seen, [seen.min(), seen.max()]).all()
    return seen.mean() * size, 1 / ((np.ptp(seen) if two_values else seen.std()) * size)
