"""Random fits of awkward tables, each held against the independent reference.

`python -m tests.draws FIRST LAST` runs a range of seeds and prints one line for each.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier
from tests.awkward import draw_table
from tests.oracles import dense
from tests.reference import Problem, lowest_objective

CHECKED_CLASSES = 6  # of one-vs-rest, for each fit
# (rows, features, classes), each a little above the size up to which a fit is solved to full precision.
SHAPES = {
    "softmax": [(2500, 49, 20), (8000, 25, 20), (30_000, 70, 4)],
    "ovr": [(6000, 90, 50), (3000, 150, 30), (20_000, 60, 30)],
    "tree": [(9000, 80, 24)],
}


@dataclass
class Draw:
    model: object
    X: object
    y: np.ndarray
    sample_weight: np.ndarray
    description: str


def draw_fit(seed):
    random = np.random.default_rng(seed)
    strategy = random.choice(["softmax", "logistic", "squared_hinge", "hinge", "tree"], p=[0.3, 0.3, 0.15, 0.15, 0.1])
    shapes = SHAPES.get(strategy, SHAPES["ovr"])
    n_rows, n_features, n_classes = shapes[random.integers(len(shapes))]
    table = draw_table(random, n_rows, n_features, n_classes)
    C = float(random.choice([0.01, 1, 100, 1e4, np.inf], p=[0.15, 0.5, 0.2, 0.07, 0.08]))
    l1_ratio = float(random.choice([0, 0.5, 1], p=[0.8, 0.1, 0.1])) if np.inf > C else 0.0
    if strategy == "softmax":
        model = SoftmaxClassifier()
    elif strategy == "tree":
        model = HierarchicalClassifier(hierarchy={k: -1 - k % 4 for k in range(n_classes)})
    else:
        model = OvRClassifier(loss=str(strategy))
    model.set_params(C=C, l1_ratio=l1_ratio, fit_intercept=bool(random.random() < 0.9))
    X = table.X.astype(random.choice(["float32", "float64"]))
    if random.random() < 0.25:  # most columns are then mostly zero
        X = sp.csr_array(X * (random.random(X.shape) < random.choice([0.05, 0.15, 1], n_features, p=[0.4, 0.4, 0.2])))
    options = f"C={C:g} l1_ratio={l1_ratio:g} intercept={model.fit_intercept}"
    description = f"{strategy} {options} {type(X).__name__} {X.dtype} {X.shape} {table.description}"
    return Draw(model, X, table.y, table.sample_weight, description)


def fit_quietly(draw):
    """Returns whether the fit warned."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ConvergenceWarning)
        draw.model.fit(draw.X, draw.y, draw.sample_weight)
    return bool(caught)


def problems_of(draw):
    """Each independent problem of the fitted model, as (problem, coefficients, intercepts, reported gap)."""
    model, X, y, weights = draw.model, dense(draw.X), draw.y, draw.sample_weight
    coef, intercept, gaps = dense(model.coef_).T, dense(model.intercept_), list(model.fit_report_.gaps.values())
    options = model.C, model.l1_ratio, model.fit_intercept
    if isinstance(model, SoftmaxClassifier):
        yield Problem(X, y, weights, "softmax", *options), coef, intercept, model.gap_
    elif isinstance(model, OvRClassifier):
        for k, gap in enumerate(gaps):
            yield Problem(X, y == k, weights, model.loss, *options), coef[:, [k]], intercept[[k]], gap
    else:
        tree = model.tree_
        beneath = np.array([tree.sums_beneath(one_class) for one_class in np.eye(len(model.classes_))])[y]
        for first, last, gap in zip(tree.bounds, tree.bounds[1:], gaps, strict=False):
            rows = beneath[:, first:last].any(axis=1)
            choices = beneath[rows, first:last].argmax(axis=1)
            is_binary = last - first == 2  # Then the first edge has no coefficients.
            edges = slice(first + is_binary, last)
            labels, loss = (choices == 1, "logistic") if is_binary else (choices, "softmax")
            yield Problem(X[rows], labels, weights[rows], loss, *options), coef[:, edges], intercept[edges], gap


def compare(draw):
    """The model's objective by the reference, and for some of its problems (reported gap, gap that was shown)."""
    problems = list(problems_of(draw))
    objectives = [problem.objective(coef, intercept) for problem, coef, intercept, _ in problems]
    gaps = []
    for i in np.linspace(0, len(problems) - 1, min(len(problems), CHECKED_CLASSES)).astype(int):
        problem, coef, intercept, gap = problems[i]
        if gap < np.inf:
            gaps.append((gap, objectives[i] / (lowest_objective(problem, coef, intercept) + 1e-300) - 1))
    return sum(objectives), gaps


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        draw = draw_fit(seed)
        fit_quietly(draw)
        model = draw.model
        objective, gaps = compare(draw)
        excess = max((shown - gap for gap, shown in gaps), default=-np.inf)
        statuses = "+".join(sorted(set(model.fit_report_.statuses.values())))
        print(
            f"{seed} {statuses} gap {model.gap_:.1e} excess {excess:.1e} "
            f"objective off by {abs(model.objective_ / objective - 1):.0e} iterations {model.n_iter_} "
            f"seconds {model.fit_report_.seconds:.2f} {draw.description}",
            flush=True,
        )
