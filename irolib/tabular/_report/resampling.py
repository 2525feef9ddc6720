"""Refit an estimator, to score it on rows and on domains that it has not seen."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier

from irolib.risk import cvar, cvar_weights
from irolib.tabular._model.inputs import as_numbers
from irolib.tabular._model.scores import LEAST_PROBABILITY, losses_and_hits

ROW_FOLDS = 3
DRAWS = 1_000
INTERVAL = (0.025, 0.975)


class NewRows(NamedTuple):
    """Scores on unseen rows of the known domains, each of shape (levels, domains)."""

    risks: np.ndarray
    accuracies: np.ndarray | None
    variances: np.ndarray  # of the estimate of each risk's change since λ = 0


@dataclass
class Study:
    """An estimator and its table. `index` numbers each row's domain."""

    estimator: Any
    frame: pd.DataFrame
    target: np.ndarray
    index: np.ndarray
    shares: np.ndarray
    levels: np.ndarray
    rng: np.random.Generator

    def new_rows(self) -> NewRows:
        """Hold out a third of every domain in turn."""
        n = len(self.index)
        # Dealing in order of domain and class gives each fold its share of both.
        kind = pd.factorize(self.target)[0] * is_classifier(self.estimator)
        fold = np.empty(n, dtype=int)
        fold[np.lexsort([self.rng.random(n), kind, self.index])] = np.arange(n)
        totals = np.zeros((3, len(self.levels), len(self.shares)))
        for held in (fold % ROW_FOLDS == k for k in range(ROW_FOLDS)):
            losses, hits = self._refit_and_score(held)
            totals[0] += self._means(losses, held)
            totals[1] += self._means((losses - losses[0]) ** 2, held)
            if hits is not None:
                totals[2] += self._means(hits, held)
        risks, squares, accuracies = totals
        spare = np.maximum(np.bincount(self.index) - 1, 1)
        variances = (squares - (risks - risks[0]) ** 2).clip(min=0) / spare
        return NewRows(risks, accuracies if hits is not None else None, variances)

    def price(self, rows: NewRows) -> pd.DataFrame:
        """Set what each level gains against what it costs; see :class:`Report`."""
        relaxed = np.broadcast_to(rows.risks[0], rows.risks.shape)
        mean = rows.risks @ self.shares
        tail = cvar(rows.risks, self.levels, self.shares).numpy()
        # The domains that count at each level, were the model left at λ = 0.
        worst = cvar_weights(relaxed, self.levels, self.shares).numpy()
        columns = {
            "mean": mean,
            "worst": rows.risks.max(axis=1),
            "cvar": tail,
            "cost": mean - mean[0],
            "gain": cvar(relaxed, self.levels, self.shares).numpy() - tail,
            "relief": (worst * (relaxed - rows.risks)).sum(axis=1),
            "relief_se": np.sqrt((worst**2 * rows.variances).sum(axis=1)),
        }
        return pd.DataFrame(columns, pd.Index(self.levels, name="lam"))

    def new_domains(self, folds: int) -> dict[str, np.ndarray]:
        """Hold out whole domains; give three models' risks, (levels, domains) each."""
        fold = (self.rng.permutation(len(self.shares)) % folds)[self.index]
        shape = len(self.levels), len(self.shares)
        risks = {name: np.zeros(shape) for name in ("iro", "pooled", "constant")}
        for held in (fold == k for k in np.unique(fold)):
            risks["iro"] += self._means(self._refit_and_score(held)[0], held)
            pooled = self._refit_and_score(held, pooled=True)[0]
            risks["pooled"] += self._means(pooled, held)
            risks["constant"] += self._means(self._constant_losses(held)[None], held)
        return risks

    def curves(self, risks: dict[str, np.ndarray]) -> pd.DataFrame:
        """Give each model's CVaR curve, with intervals from redrawing the domains."""
        d = len(self.shares)
        picks = np.vstack([np.arange(d), self.rng.integers(d, size=(DRAWS, d))])
        shares = self.shares[picks] if np.ptp(self.shares) else None  # None is faster
        table = []
        for i, lam in enumerate(self.levels):
            draws = {
                k: cvar(r[i][picks], lam, shares).numpy() for k, r in risks.items()
            }
            draws["gain"] = draws["pooled"] - draws["iro"]  # the same domains for both
            row: dict[str, float] = {}
            for name, values in draws.items():
                low, high = np.quantile(values[1:], INTERVAL)
                row |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
            table.append(row)
        return pd.DataFrame(table, pd.Index(self.levels, name="lam"))

    def _refit_and_score(
        self, held: np.ndarray, *, pooled: bool = False
    ) -> tuple[np.ndarray, np.ndarray | None]:
        domains = None if pooled else self.index[~held]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the full fit gave its notes
            try:
                model = clone(self.estimator).fit(
                    self.frame[~held], self.target[~held], domains=domains
                )
            except ValueError as error:
                raise ValueError(
                    "the report refits the model with some rows or domains held out, "
                    f"and what was left could not be fitted: {error}"
                ) from error
            levels = [0.0] if pooled else self.levels
            return losses_and_hits(model, self.frame[held], self.target[held], levels)

    def _constant_losses(self, held: np.ndarray) -> np.ndarray:
        """Score a guess that ignores X: the mean, or the shares of the classes."""
        if not is_classifier(self.estimator):
            y = as_numbers(self.target)
            return (y[held] - y[~held].mean()) ** 2
        codes, classes = pd.factorize(self.target)
        shares = np.bincount(codes[~held], minlength=len(classes)) / (~held).sum()
        return -np.log(shares.clip(LEAST_PROBABILITY)[codes[held]])

    def _means(self, values: np.ndarray, held: np.ndarray) -> np.ndarray:
        """Give the held rows' part of each domain's mean, for each row of `values`."""
        sizes = np.bincount(self.index)
        sums = [np.bincount(self.index[held], row, len(sizes)) for row in values]
        return np.array(sums) / sizes
