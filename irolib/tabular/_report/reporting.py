"""The evidence that an operator needs in order to choose λ."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from irolib.checks import check_count
from irolib.domains import check_paired
from irolib.files import write_atomically
from irolib.levels import level_grid
from irolib.tabular._model.base import TableEstimator
from irolib.tabular._model.inputs import (
    as_target,
    number_domains,
)
from irolib.tabular._model.learning import domain_shares, span_of
from irolib.tabular._model.scores import check_classes
from irolib.tabular._report.resampling import Study
from irolib.tabular._report.verdict import (
    HEADLINES,
    Finding,
    Wording,
    decide,
    known_domains_verdict,
    new_domains_verdict,
    no_skill_warning,
)

MOST_LEVELS = 21


@dataclass(repr=False)
class Report:
    """What :func:`operator_report` found. A notebook displays it with its slider.

    Risks are mean squared errors or log losses, on rows that the model had not seen.
    The page and the verdict give the square root of a squared error.

    Attributes
    ----------
    finding : {"matters", "unclear", "no difference"}
    verdict : str
        The finding, and what happened in new domains, in plain words.
    by_domain : DataFrame
        The risk of each domain (rows) at each level (columns).
    accuracy : DataFrame or None
        For a classifier, the accuracies in the same form.
    price : DataFrame
        By level: the `mean` and `worst` risk; `cvar`; the `cost`, which is the rise
        in mean risk since λ = 0; and the `gain`, which is how far `cvar` lies below
        the λ = 0 model's CVaR at that level. `relief` is the fall in risk of the
        domains that were worst at λ = 0, and `relief_se` its standard error.
    held_out : DataFrame
        By level, CVaR over domains left out of training: for the estimator (`iro`),
        the same model trained with no domains (`pooled`), and a guess that ignores X
        (`constant`). `gain` is `pooled` less `iro`. Each has a 95% interval, from
        `_low` to `_high`. It is empty if there are only two domains.
    sizes : Series
        The rows of each domain.
    notes : list of str
        The estimator's notes on the table.
    """

    by_domain: pd.DataFrame
    accuracy: pd.DataFrame | None
    price: pd.DataFrame
    held_out: pd.DataFrame
    sizes: pd.Series
    notes: list[str]
    _target: str
    _say: Wording

    @property
    def finding(self) -> Finding:
        return decide(self.price, self._say)[0]

    @property
    def verdict(self) -> str:
        return "\n".join(filter(None, self._verdict_parts()))

    def to_html(self) -> str:
        """Give a whole web page, which needs no Python and no network."""
        return self._render(whole_page=True)

    def save_html(self, path: str | os.PathLike[str]) -> None:
        """Write :meth:`to_html` to a file. It names the domains, and holds no rows."""
        write_atomically(path, self.to_html().encode())

    def __repr__(self) -> str:
        return f"Report({HEADLINES[self.finding]})"

    def _repr_html_(self) -> str:
        return self._render(whole_page=False)

    def _render(self, *, whole_page: bool) -> str:
        from irolib.tabular._report.page import render  # it loads matplotlib

        tables = self.by_domain, self.accuracy, self.price, self.held_out, self.sizes
        return render(
            *tables,
            self._say,
            target=self._target,
            finding=self.finding,
            verdict=self._verdict_parts(),
            notes=self.notes,
            whole_page=whole_page,
        )

    def _verdict_parts(self) -> tuple[str, str, str, str]:
        return (
            HEADLINES[self.finding],
            known_domains_verdict(self.price, self._say),
            new_domains_verdict(self.held_out, self._say),
            no_skill_warning(self.held_out, self._say),
        )


def operator_report(
    estimator: TableEstimator,
    X: Any,
    y: ArrayLike,
    *,
    domains: ArrayLike,
    noun: str = "domains",
    folds: int = 12,
    seed: int = 0,
) -> Report:
    """Measure what λ buys and costs, on rows and domains held out from training.

    Copies of the estimator are refitted, so this takes up to ``folds + 3`` times as
    long as `fit`. The estimator itself is left as it was.

    Parameters
    ----------
    estimator : IRORegressor or IROClassifier
        Fitted.
    X, y, domains
        The table that it was fitted on.
    noun : str
        What the domains are, in the plural: "hospitals".
    folds : int
        The domains are held out in this many groups, or one by one if they are fewer.
    seed : int
        Fixes the folds and the intervals.

    Returns
    -------
    Report
    """
    if not isinstance(estimator, TableEstimator):
        raise TypeError(
            "estimator must be an IRORegressor or IROClassifier, got "
            f"{type(estimator).__name__}. For a Pipeline, pass pipeline[-1] and "
            "pipeline[:-1].transform(X)"
        )
    check_is_fitted(estimator)
    check_count(folds, "folds", least=2)
    frame, target = estimator._columns(X), as_target(y)
    index, sizes = number_domains(domains)
    check_paired(X=X, y=y, domains=domains)
    if is_classifier(estimator):
        check_classes(estimator, target)
    if len(sizes) < 2 or len(estimator.domains_) < 2:
        raise ValueError(
            "with one domain λ changes nothing, so a report needs at least two, here "
            "and in fit(X, y, domains=...). To score one, use domain_scores"
        )
    shares = domain_shares(sizes.to_numpy(), estimator.domain_weights)
    levels = pd.Index(_levels(shares), name="lam")
    rng = np.random.default_rng(seed)
    study = Study(estimator, frame, target, index, shares, levels.to_numpy(), rng)

    rows = study.new_rows()
    price = study.price(rows)
    held_out = pd.DataFrame()
    if len(sizes) > 2:
        held_out = study.curves(study.new_domains(folds))
    accuracy = rows.accuracies
    by_size = estimator.domain_weights == "size"
    return Report(
        pd.DataFrame(rows.risks.T, sizes.index, levels),
        None if accuracy is None else pd.DataFrame(accuracy.T, sizes.index, levels),
        price,
        held_out,
        sizes,
        list(estimator.notes_),
        str(getattr(y, "name", None) or "the target"),
        Wording(
            len(sizes), str(noun), by_size, accuracy is None, price["mean"].iloc[0]
        ),
    )


def _levels(shares: np.ndarray) -> np.ndarray:
    """Choose levels whose tails are whole numbers of domains, or round shares."""
    d = len(shares)
    if shares.min() < shares.max():
        return np.unique(level_grid(span_of(shares), MOST_LEVELS).numpy().round(2))
    tails = np.arange(1, d + 1) if d <= MOST_LEVELS else np.geomspace(1, d, MOST_LEVELS)
    return np.append(1 - np.unique(tails.round())[:0:-1] / d, 1)
