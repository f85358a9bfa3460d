"""A fitted model of every kind, on rows whose labels are paths."""

from functools import cache

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

import mclogit_dask as mc

PATHS = np.array(["a/b/c", "a/b/d", "a/b", "a/e/f/g", "h", "i/j", "i/k", "a/l", "i/j/m"])
X, numbers = mc.make_classes(900, 6, len(PATHS))
X = X.astype(float) * (np.random.default_rng(0).random(X.shape) < 0.8)
y = PATHS[numbers]
MARKS = ((X + np.random.default_rng(0).normal(size=X.shape)) @ np.random.default_rng(1).normal(size=(6, 8)) > 1.5) * 1

OWN = {
    "softmax": mc.SoftmaxClassifier,
    "pruned": lambda: mc.SoftmaxClassifier(prune=0.2),
    "ovr": mc.OvRClassifier,
    "hinge": lambda: mc.OvRClassifier(loss="squared_hinge"),
    "hierarchy": lambda: mc.HierarchicalClassifier(separator="/"),
    "learned hierarchy": lambda: mc.HierarchicalClassifier(branching=3),
    "label tree": lambda: mc.LabelTreeClassifier(branching=2, leaf_size=3),
    "search": lambda: mc.RegularizationPathCV(mc.SoftmaxClassifier(), Cs=[0.1, 1]),
}
FOREIGN = {"logistic": lambda: make_pipeline(StandardScaler(with_mean=False), LogisticRegression()), "svm": LinearSVC}


@cache
def fitted(name, multilabel=False):
    labels = MARKS if multilabel else y
    if name.startswith("calibrated "):
        return mc.calibrate(fitted(name.removeprefix("calibrated "), multilabel), X, labels)
    return (OWN | FOREIGN)[name]().fit(X, labels)
