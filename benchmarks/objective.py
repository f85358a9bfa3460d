"""The one judge of every fit: float64 NumPy, with no code from this package or from a peer."""

import numpy as np
from scipy import sparse

TILE_CELLS = 2**19
MARGIN_LOSSES = {
    "logistic": lambda margins: np.maximum(-margins, 0) + np.log1p(np.exp(-abs(margins))),
    "squared_hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
    "hinge": lambda margins: np.maximum(1 - margins, 0),
}


def objective(X, y, coef, intercept, loss="softmax", C=1.0, l1_ratio=0.0):
    """sum_i loss(y_i, W x_i + b) + ((1 - l1_ratio) / 2 |W|_2^2 + l1_ratio |W|_1) / C.

    `coef` is K × p, or 1 × p for two classes. Any loss but "softmax" is summed one class against the rest.
    """
    total = 0.0
    for scores, labels in _tiles(X, y, coef, intercept):
        if loss == "softmax" and scores.shape[1] > 1:
            total += _cross_entropy(scores, labels)
        else:
            margins = np.where(_positives(labels, scores.shape[1]), scores, -scores)
            total += MARGIN_LOSSES["logistic" if loss == "softmax" else loss](margins).sum()
    weights = (coef.data if sparse.issparse(coef) else coef).astype(np.float64)
    return float(total + ((1 - l1_ratio) / 2 * (weights**2).sum() + l1_ratio * abs(weights).sum()) / C)


def quality(X, y, coef, intercept, loss="softmax"):
    """Accuracy and, where the model has probabilities, mean log loss (sigmoids are normalised first)."""
    right = 0
    log_loss = 0.0
    for scores, labels in _tiles(X, y, coef, intercept):
        if scores.shape[1] == 1:
            scores = np.hstack([-scores, scores]) / (2 if loss == "softmax" else 1)
        right += (scores.argmax(axis=1) == labels).sum()
        log_loss += _cross_entropy(scores if loss == "softmax" else -MARGIN_LOSSES["logistic"](scores), labels)
    return {"accuracy": right / len(y), "log_loss": None if "hinge" in loss else log_loss / len(y)}


def judge(data, coef, intercept, loss="softmax", C=1.0, l1_ratio=0.0):
    """A linear model's objective on the training rows, and its quality on the test rows."""
    return {
        "objective": objective(data.X, data.y, coef, intercept, loss, C, l1_ratio),
        "nonzeros": int(coef.nnz if sparse.issparse(coef) else np.count_nonzero(coef)),
        **(quality(data.X_test, data.y_test, coef, intercept, loss) if data.y.ndim == 1 else {}),
    }


def _tiles(X, y, coef, intercept):
    W = coef.T.astype(np.float64)
    W = W.tocsr() if sparse.issparse(W) else np.ascontiguousarray(W)
    step = max(1, TILE_CELLS // max(W.shape[1], 64))
    for start in range(0, len(y), step):
        scores = X[start : start + step].astype(np.float64) @ W
        yield (scores.toarray() if sparse.issparse(scores) else scores) + intercept, y[start : start + step]


def _positives(labels, n_columns):
    if labels.ndim == 2:
        return labels == 1
    return labels[:, None] == (np.arange(n_columns) if n_columns > 1 else 1)


def _cross_entropy(scores, labels):
    shifted = scores - scores.max(axis=1, keepdims=True)
    return float((np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels]).sum())
