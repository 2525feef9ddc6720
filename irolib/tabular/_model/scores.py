"""Score a fitted estimator in each domain."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import is_classifier

from irolib.domains import check_paired
from irolib.tabular._model.inputs import (
    as_numbers,
    as_target,
    check_one_level,
    listed,
    number_domains,
)

LEAST_PROBABILITY = 1e-7  # so that one confident mistake costs at most about 16


def domain_scores(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    *,
    domains: ArrayLike,
    lam: float | None = None,
) -> pd.DataFrame:
    """Score each domain that appears in `domains`, seen in training or not.

    Parameters
    ----------
    estimator : IRORegressor or IROClassifier
        Fitted; or a fitted Pipeline that ends in one.
    X, y, domains
        As for :meth:`IRORegressor.fit`.
    lam : float, optional
        The estimator's own by default.

    Returns
    -------
    DataFrame
        One row a domain. Columns `rows`, `risk` (mean squared error or log loss), and
        `rmse` (the risk's square root) or `accuracy`.
    """
    check_one_level(lam)
    target, (index, rows) = as_target(y), number_domains(domains)
    check_paired(X=X, y=y, domains=domains)
    losses, hits = losses_and_hits(estimator, X, target, lam)
    scores = rows.to_frame().assign(risk=np.bincount(index, losses) / rows)
    if hits is None:
        return scores.assign(rmse=np.sqrt(scores["risk"]))
    check_classes(estimator, target)
    return scores.assign(accuracy=np.bincount(index, hits) / rows)


def mean_and_worst(scores: pd.DataFrame) -> pd.DataFrame:
    """Sum up :func:`domain_scores`, with each domain counting the same.

    The worst accuracy is the lowest, and the worst risk or RMSE the highest.

    Examples
    --------
    >>> mean_and_worst(pd.DataFrame({"accuracy": [0.9, 0.8, 0.1]})).round(6)
           accuracy
    mean        0.6
    worst       0.1
    """
    scores = pd.DataFrame(scores).drop(columns="rows", errors="ignore")
    if unknown := [n for n in scores if n not in ("risk", "rmse", "accuracy")]:
        raise ValueError(
            f"cannot tell whether a high or a low {listed(unknown)} is worst: the "
            "columns must be those of domain_scores, 'risk', 'rmse' or 'accuracy'"
        )
    worst = {n: s.min() if n == "accuracy" else s.max() for n, s in scores.items()}
    return pd.DataFrame([scores.mean(), pd.Series(worst)], index=["mean", "worst"])


def losses_and_hits(
    estimator: Any, X: Any, target: np.ndarray, lam: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Give each row's loss and, for a classifier, whether it was predicted rightly.

    A list of levels adds a first axis. A class that was not learnt has probability 0.
    """
    level = {} if lam is None else {"lam": lam}
    if not is_classifier(estimator):
        return (estimator.predict(X, **level) - as_numbers(target)) ** 2, None
    probabilities = estimator.predict_proba(X, **level)
    truth = _positions(estimator, target)
    chance = np.where(truth < 0, 0, probabilities[..., np.arange(len(truth)), truth])
    return -np.log(chance.clip(LEAST_PROBABILITY)), probabilities.argmax(-1) == truth


def check_classes(estimator: Any, target: np.ndarray) -> None:
    """Refuse labels that the classifier does not know, such as 1 for "yes"."""
    if (unknown := _positions(estimator, target) < 0).any():
        kinds = {isinstance(y[0], str) for y in (target[unknown], estimator.classes_)}
        hint = ". Text and numbers never match" if len(kinds) == 2 else ""
        raise ValueError(
            f"y holds {listed(pd.unique(target[unknown]))}, but the model's classes "
            f"are {listed(estimator.classes_)}{hint}"
        )


def _positions(estimator: Any, target: np.ndarray) -> np.ndarray:
    codes, labels = pd.factorize(target)
    known = {label: i for i, label in enumerate(estimator.classes_)}
    return np.array([known.get(label, -1) for label in labels])[codes]
