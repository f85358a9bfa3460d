"""The other libraries' jobs. Each warms up on a sample, then does under the clock all that `fit` does."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.objective import judge
from benchmarks.workloads import sample


def scikit_learn(data, clock, loss="softmax", C=1.0, l1_ratio=0.0, **solver):
    def model(**changes):
        one = LogisticRegression(alpha=1 / C, l1_ratio=l1_ratio, **solver | changes)
        return one if loss == "softmax" else OneVsRestClassifier(one, n_jobs=-1)

    model(max_iter=1).fit(*sample(data, 300, 8))
    with clock:
        fitted = model().fit(data.X, data.y)
    parts = getattr(fitted, "estimators_", [fitted])
    coef = np.vstack([part.coef_ for part in parts])
    intercept = np.hstack([part.intercept_ for part in parts])
    return judge(data, coef, intercept, loss, C, l1_ratio)


def liblinear(data, clock, flags, loss, C=1.0, l1_ratio=0.0):
    """The classes spread over threads, each with a `problem` of its own whose labels it overwrites."""
    from liblinear.liblinearutil import parameter, problem, train

    def fit_share(X, y, classes):
        settings = parameter(f"{flags} -c {C} -q")
        rows = problem(np.ones(len(y)), sparse.csr_matrix(X, copy=True), settings.bias)
        signs = np.ctypeslib.as_array(rows.y, (len(y),))
        weights = np.empty((len(classes), X.shape[1] + 1))
        for row, k in zip(weights, classes, strict=True):
            signs[:] = np.where(y[:, k] if y.ndim == 2 else y == k, 1, -1)
            model = train(rows, settings)
            row[:] = np.ctypeslib.as_array(model.w, row.shape)
            row[-1] *= settings.bias
        return weights

    def fit(X, y, threads):
        n_classes = y.shape[1] if y.ndim == 2 else y.max() + 1
        shares = [np.arange(first, n_classes, threads) for first in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            weights = np.vstack(list(pool.map(lambda share: fit_share(X, y, share), shares)))
        return weights[np.argsort(np.hstack(shares))]

    fit(*sample(data, 300, 3), threads=1)
    with clock:
        weights = fit(data.X, data.y, cpu_count())
    return judge(data, weights[:, :-1], weights[:, -1], loss, C, l1_ratio)
