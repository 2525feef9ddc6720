"""Choose `alpha` at λ = 0, mostly by ridge regression, which has a closed form."""

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV

from irolib.tabular._model.learning import row_weights

ALPHAS = np.logspace(-4, 6, 31)
MOST_ROWS = 20_000  # the best alpha is noise over signal, which a sample shows too
LEAST_DOMAINS = 8  # fewer say little about a new one
FOLDS = 8
SLIGHT = 0.05  # for a smaller gain, we would not blunt the slopes that λ moves


def choose_alpha(
    X: np.ndarray, y: np.ndarray, index: np.ndarray, shares: np.ndarray, classes: int
) -> float:
    """Take the best alpha for new rows; raise it while new domains clearly gain."""
    # Adding a constant to y changes no error, and centring it keeps the digits.
    targets = np.eye(classes)[y] if classes else (y - y.mean())[:, None]
    weights = row_weights(index, shares)
    rows = np.random.default_rng(0).permutation(len(X))[:MOST_ROWS]
    if len(X) < 3 or not X.any():
        return 1.0
    ridge = RidgeCV(ALPHAS, gcv_mode="svd")  # much the fastest for many alphas
    ridge.fit(X[rows], targets[rows], sample_weight=weights[rows])
    alpha = ridge.alpha_
    if len(shares) >= LEAST_DOMAINS:
        alphas = ALPHAS[alpha <= ALPHAS]
        risks = _risks_in_new_domains(X, targets, weights, index, alphas)
        # The least alpha within a standard error of the best, or nearly as good.
        excess = risks - risks[np.argmin(risks @ shares)]
        mean = excess @ shares
        error = np.sqrt((excess - mean[:, None]) ** 2 @ shares**2)
        alpha = alphas[np.argmax(mean <= error.clip(SLIGHT * min(risks @ shares)))]
    if not classes:
        return float(alpha)
    # Near its optimum, log loss is least squares with the classes' variance for weight.
    alpha = 1 + float(alpha * -ridge.best_score_)  # 1 guards an exact, wide fit
    groups = index[rows] if len(shares) >= LEAST_DOMAINS else np.arange(len(rows))
    return _lower_for_classes(X[rows], y[rows], weights[rows], groups % 4, alpha)


def _lower_for_classes(
    X: np.ndarray, y: np.ndarray, weights: np.ndarray, fold: np.ndarray, alpha: float
) -> float:
    """Lower alpha while held-out rows gain. Least squares overlooks a clean split."""
    fold[np.unique(y, return_index=True)[1]] = -1  # every fit must meet every class

    def losses(alpha: float) -> np.ndarray:
        chance, model = np.ones(len(y)), LogisticRegression(C=1 / alpha, max_iter=1000)
        for held in (fold == k for k in np.unique(fold[fold >= 0])):
            model.fit(X[~held], y[~held], sample_weight=weights[~held])
            chance[held] = model.predict_proba(X[held])[y[held, None] == model.classes_]
        return -weights * np.log(chance + 1e-12)

    now = losses(alpha)
    while alpha / 4 > ALPHAS[0]:
        gain = now - losses(alpha / 4)
        error = gain.std() / len(gain) ** 0.5
        if gain.mean() <= max(2 * error, SLIGHT * now.mean()):
            break
        alpha, now = alpha / 4, now - gain
    return alpha


def _risks_in_new_domains(
    X: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    index: np.ndarray,
    alphas: np.ndarray,
) -> np.ndarray:
    """Give each domain's error when its fold is held out: shape (alphas, domains)."""
    folds = [index % FOLDS == fold for fold in range(FOLDS)]
    tables = (np.column_stack([np.ones(len(X[f])), X[f], targets[f]]) for f in folds)
    moments = [t.T * weights[f] @ t for t, f in zip(tables, folds, strict=True)]
    sizes, p = np.bincount(index), X.shape[1]
    totals, whole = np.zeros((len(alphas), len(sizes))), sum(moments)
    for held, own in zip(folds, moments, strict=True):
        rest = whole - own
        mean = rest[0, 1:] / rest[0, 0]
        scatter = rest[1:, 1:] - np.outer(mean, rest[0, 1:])
        # Along these axes, ridge regression is one division for each alpha.
        spread, axes = np.linalg.eigh(scatter[:p, :p])
        along, pull = (X[held] - mean[:p]) @ axes, axes.T @ scatter[:p, p:]
        wanted = targets[held] - mean[p:]
        for total, alpha in zip(totals, alphas, strict=True):
            misses = along @ (pull / (spread[:, None] + alpha)) - wanted
            total += np.bincount(index[held], (misses**2).sum(axis=1), len(sizes))
    return totals / sizes
