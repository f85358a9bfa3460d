"""Slow, obvious versions of the objectives, and data to try them on."""

import numpy as np
import scipy.sparse as sp
from scipy.special import logsumexp

BINARY_LOSSES = {
    "logistic": lambda margins: np.logaddexp(0, -margins),
    "hinge": lambda margins: np.maximum(1 - margins, 0),
    "squared_hinge": lambda margins: np.maximum(1 - margins, 0) ** 2,
}


def dense(matrix):
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, float)


def penalties(coef, C, l1_ratio=0.0):
    return ((1 - l1_ratio) / 2 * (coef**2).sum(axis=1) + l1_ratio * abs(coef).sum(axis=1)) / C


def softmax_objective(model, X, y, C=1.0, l1_ratio=0.0, weights=1.0):
    coef = dense(model.coef_)
    scores = X.astype(float) @ coef.T + model.intercept_
    losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    return (weights * losses).sum() + penalties(coef, C, l1_ratio).sum()


def ovr_objectives(model, X, y, C=1.0, l1_ratio=0.0, loss="logistic"):
    coef = dense(model.coef_)
    signs = np.where(np.asarray(y)[:, None] == model.classes_[-len(coef) :], 1, -1)
    margins = signs * (X.astype(float) @ coef.T + model.intercept_)
    return BINARY_LOSSES[loss](margins).sum(axis=0) + penalties(coef, C, l1_ratio)


def documents(n_rows, n_features, n_classes, seed=0, words=8):
    """Short texts as unit-length CSR rows: common words, and some that each class favours."""
    random = np.random.default_rng(seed)
    y = np.concatenate([np.arange(n_classes), (n_classes * random.random(n_rows - n_classes) ** 2).astype(int)])
    topics = random.integers(n_features, size=(n_classes, 12))
    common = (n_features * random.random((n_rows, words)) ** 3).astype(int)
    columns = np.where(
        random.random((n_rows, words)) < 0.3, topics[y[:, None], random.integers(12, size=(n_rows, words))], common
    )
    X = sp.coo_array(
        (np.ones(columns.size), (np.arange(n_rows).repeat(words), columns.ravel())), (n_rows, n_features)
    ).tocsr()
    X = sp.csr_array(sp.diags_array(1 / np.sqrt((X * X).sum(axis=1))) @ X, dtype=np.float32)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y
