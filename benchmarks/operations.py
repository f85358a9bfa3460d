"""What users do besides fitting, each done by this package and by a baseline with the same coefficients."""

import pickle
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

import mclogit_dask as mcl
from benchmarks.ours import CHUNKS, present
from benchmarks.workloads import sample

SINGLE_ROWS = 1000


def one_row(model, X, y):
    for row in range(SINGLE_ROWS):
        model.predict(X[row : row + 1])


def partial_sort(model, X, y):
    probabilities = model.predict_proba(X)
    best = np.argpartition(probabilities, -5)[:, -5:]
    return model.classes_[best], np.take_along_axis(probabilities, best, axis=1)


def scikit_learn_metrics(model, X, y):
    probabilities = model.predict_proba(X)
    known = {"labels": model.classes_}
    predictions = probabilities.argmax(axis=1)
    metrics.accuracy_score(y, predictions)
    metrics.f1_score(y, predictions, average="macro")
    metrics.top_k_accuracy_score(y, probabilities, k=5, **known)
    metrics.log_loss(y, probabilities, **known)
    metrics.brier_score_loss(y, probabilities, **known)


def scikit_learn_temperature(model, X, y):
    rows = np.arange(len(y))
    CalibratedClassifierCV(FrozenEstimator(model), method="temperature", cv=[(rows, rows)]).fit(X, y)


def save_and_load(model, X, y):
    model.save("model")
    mcl.load("model")


def pickle_and_unpickle(model, X, y):
    Path("model").write_bytes(pickle.dumps(model))
    pickle.loads(Path("model").read_bytes())


def statsmodels_summary(model, X, y):
    from statsmodels.api import MNLogit, add_constant

    MNLogit(y, add_constant(X.astype(np.float64))).fit(disp=False).summary()


def predict(model, X, y):
    return np.asarray(model.predict(X))


OPERATIONS = {  # ours, then the baseline
    "predict": (predict, predict),
    "predict_top_k": (lambda model, X, y: dask.compute(*model.predict_top_k(X, k=5)), partial_sort),
    "one row": (one_row, one_row),
    "evaluate": (lambda *arguments: mcl.evaluate(*arguments), scikit_learn_metrics),
    "calibrate": (lambda *arguments: mcl.calibrate(*arguments), scikit_learn_temperature),
    "save and load": (save_and_load, pickle_and_unpickle),
    "summary": (lambda _, X, y: mcl.SoftmaxClassifier(C=np.inf).fit(X, y).summary(), statsmodels_summary),
}


def model_of(data, baseline):
    """Random weights: the time of these operations does not depend on how good the model is."""
    classes = np.arange(data.y.max() + 1)
    coef = np.random.default_rng(0).standard_normal((len(classes), data.X.shape[1]), data.X.dtype) / 10
    intercept = np.zeros(len(classes), coef.dtype)
    if not baseline:
        return mcl.SoftmaxClassifier.from_coefficients(coef, intercept, classes)
    model = LogisticRegression()
    model.coef_ = coef
    model.intercept_ = intercept
    model.classes_ = classes
    return model


def operate(data, clock, name, baseline=False, interface="memory"):
    operation = OPERATIONS[name][baseline]
    model = model_of(data, baseline)
    rows = sample(data)[0]
    operation(model, *present(rows, np.resize(model.classes_, rows.shape[0]), interface))  # with every class
    X, y = present(data.X, data.y, interface)
    with clock:
        output = operation(model, X, y)
    arrays = output if isinstance(output, tuple) else [output]
    return {"output_bytes": sum(getattr(array, "nbytes", 0) for array in arrays)}


def encode(data, clock, n_rows, baseline=False, interface="pandas"):
    """Raw texts to a design matrix."""
    table = pd.read_parquet(data.source, columns=["text"])[:n_rows]
    encoder, texts = (TfidfVectorizer(), table["text"]) if baseline else (mcl.TableEncoder(text=["text"]), table)
    if interface == "dask frame":
        import dask.dataframe as dd

        texts = dd.from_pandas(texts, CHUNKS)
    encoder.fit_transform(texts.head(100))
    with clock:
        (X,) = dask.compute(encoder.fit_transform(texts))
    return {"columns": X.shape[1]}
