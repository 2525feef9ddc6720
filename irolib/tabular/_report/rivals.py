"""The models that ours must beat: a constant, and gradient boosting."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from irolib.tabular._model.base import TableEstimator
from irolib.tabular._model.features import as_floats
from irolib.tabular._model.inputs import as_numbers, as_texts
from irolib.tabular._model.scores import losses_and_hits

BINS = 255  # values or categories of a column that the trees can tell apart
LEAST_TO_STOP = 20  # rows of each class, if a tenth is to decide when to stop


def rival_losses(
    estimator: TableEstimator,
    tables: tuple[Any, Any],
    targets: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
) -> dict[str, np.ndarray]:
    """Train on the first table, as `estimator` was; give the losses on the second."""
    X, new_X = _for_trees(estimator, *tables)
    if is_classifier(estimator):
        codes = pd.factorize(np.concatenate(targets))[0]
        y, new_y = codes[: len(X)], codes[len(X) :]
        constant, boosting = DummyClassifier(), ensemble.HistGradientBoostingClassifier
        stop = np.bincount(y).min() >= LEAST_TO_STOP
    else:
        y, new_y = map(as_numbers, targets)
        constant, boosting = DummyRegressor(), ensemble.HistGradientBoostingRegressor
        stop = len(y) >= LEAST_TO_STOP
    # The usual tolerance is absolute, so a target in small units would stop the trees.
    most = 500 if stop else 100
    trees = boosting(early_stopping=stop, max_iter=most, tol=0, random_state=0)
    losses = {}
    for name, model in {"constant": constant, "boosting": trees}.items():
        model.fit(X, y, sample_weight=weights / weights.mean())
        losses[name] = losses_and_hits(model, new_X, new_y, None)[0][None]
    return losses


def _for_trees(estimator: TableEstimator, X: Any, new_X: Any) -> list[pd.DataFrame]:
    """Give our columns as trees take them: gaps and categories kept, dates as days."""
    old, new = map(estimator._columns, (X, new_X))
    features, n = estimator.features_, len(old)
    columns = [np.zeros(n + len(new))]  # with none, the trees would refuse to start
    for name in features.used:
        if features.categories[name] is None:
            parts = [as_floats(t[name], features.dates.get(name)) for t in (old, new)]
            values = np.concatenate(parts)
            # The trees would cut at quantiles too, but with weights that is slow.
            if pd.Series(values[:n]).nunique() > BINS:
                edges = np.nanquantile(values[:n], np.arange(1, BINS) / BINS)
                values = np.where(np.isnan(values), np.nan, edges.searchsorted(values))
        else:
            texts = np.concatenate([as_texts(t[name]) for t in (old, new)])
            known = pd.Series(texts[:n]).value_counts().index[:BINS]
            values = pd.Categorical.from_codes(known.get_indexer(texts), known)
        columns.append(values)
    table = pd.DataFrame(dict(enumerate(columns))).rename(columns=str)
    return [table[:n], table[n:]]
