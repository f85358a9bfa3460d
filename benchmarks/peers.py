"""The other libraries' jobs. Each warms up on a sample, then does under the clock all that `fit` does."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from joblib import cpu_count
from scipy import sparse
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.multiclass import OneVsRestClassifier

from benchmarks.objective import judge
from benchmarks.workloads import sample


def scikit_learn(data, clock, loss="softmax", C=1.0, l1_ratio=0.0, **solver):
    def model(**changes):
        one = LogisticRegression(C=C, l1_ratio=l1_ratio, **solver | changes)
        return one if loss == "softmax" else OneVsRestClassifier(one, n_jobs=-1)

    model(max_iter=1).fit(*sample(data, 300, 8))
    with clock:
        fitted = model().fit(data.X, data.y)
    parts = getattr(fitted, "estimators_", [fitted])
    coef = np.vstack([part.coef_ for part in parts])
    intercept = np.hstack([part.intercept_ for part in parts])
    return judge(data, coef, intercept, loss, C, l1_ratio)


def scikit_learn_path(data, clock, Cs, **solver):
    model = LogisticRegressionCV(Cs=Cs, cv=3, scoring="neg_log_loss", l1_ratios=[0], n_jobs=-1, **solver)
    with clock:
        model.fit(data.X, data.y)
    C = float(np.ravel(model.C_)[0])
    return {"C": C, **judge(data, model.coef_, model.intercept_, C=C)}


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


def hiclass(data, clock, n_jobs):
    from hiclass import LocalClassifierPerParentNode

    paths = data.paths()
    depth = max(map(len, paths))
    padded = np.array([path + [""] * (depth - len(path)) for path in paths])
    model = LocalClassifierPerParentNode(LogisticRegression(), n_jobs=n_jobs)
    with clock:
        model.fit(data.X, padded[data.y])
    return {"accuracy": float((model.predict(data.X_test) == padded[data.y_test]).all(axis=1).mean())}


def spark(data, clock, C=1.0):
    """MLlib's softmax on rows that are already cached in Spark."""
    import pandas as pd
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.functions import array_to_vector
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {"spark.driver.memory": "8g", "spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}
    session = SparkSession.builder.master(f"local[{cpu_count()}]").config(map=settings).getOrCreate()
    rows = session.createDataFrame(pd.DataFrame({"x": data.X.tolist(), "label": data.y}))
    rows = rows.select(array_to_vector("x").alias("features"), "label").repartition(cpu_count()).cache()
    model = LogisticRegression(family="multinomial", standardization=False, regParam=1 / (C * rows.count()))
    model.fit(rows.limit(300), {model.maxIter: 2})
    with clock:
        fitted = model.fit(rows)
    return judge(data, fitted.coefficientMatrix.toArray(), fitted.interceptVector.toArray(), C=C)


def dask_ml(data, clock, loss="logistic", C=1.0):
    """One binary fit after another, on rows that are already on the workers."""
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression

    chunks = -(-len(data.y) // cpu_count())
    X = da.from_array(data.X, (chunks, -1)).persist()
    y = da.from_array(data.y, chunks).persist()
    LogisticRegression(solver="lbfgs", max_iter=1).fit(X, y == 0)
    with clock:
        models = [LogisticRegression(solver="lbfgs", C=C).fit(X, y == k) for k in range(data.y.max() + 1)]
    coef = np.vstack([one.coef_ for one in models])
    intercept = np.hstack([one.intercept_ for one in models])
    return judge(data, coef, intercept, loss, C)
