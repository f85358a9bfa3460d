"""This package's fitting jobs. Each warms up on a sample, then does under the clock all that `fit` does."""

import dask.array as da
import numpy as np

import mclogit_dask as mcl
from benchmarks.objective import judge
from benchmarks.tree_timing import prediction_figures
from benchmarks.workloads import sample, shape
from mclogit_dask.execution.memory import TooLargeError


def estimator(loss, **settings):
    return mcl.SoftmaxClassifier(**settings) if loss == "softmax" else mcl.OvRClassifier(loss=loss, **settings)


def made_on_workers(n, p, k):
    from distributed import get_client, wait

    client = get_client()
    chunks = min(250_000, -(-n // (2 * sum(client.nthreads().values()))))
    arrays = client.persist(list(mcl.make_classes(n, p, k, chunks=chunks)))
    wait(arrays)
    return arrays


def timed_fit(model, data, clock, interface="memory"):
    """Fit, and return what the model says of its own work."""
    X, y = made_on_workers(*shape(data.name)) if interface == "made on workers" else (data.X, data.y)
    with clock:
        model.fit(X, y)
    report = model.fit_report_
    return {
        **{name: int(getattr(report, name)) for name in ["passes", "rounds", "tasks", "bytes_moved"]},
        "route": str(report.route),
        "phases": dict(report.phases),
        "iterations": int(model.n_iter_),
        "converged": bool(model.converged_),
        "own_objective": float(model.objective_),
    }


def fit(data, clock, loss="softmax", C=1.0, l1_ratio=0.0, interface="memory", **settings):
    model = estimator(loss, C=C, l1_ratio=l1_ratio, **settings)
    exact = settings.get("solver") == "newton"
    X, y = sample(data, 1000, 3) if exact else sample(data)
    if interface == "made on workers":
        X = da.from_array(X, (len(y) // 8, -1))
    type(model)(**model.get_params() | {"max_iter": 2}).fit(X, y)
    try:
        figures = timed_fit(model, data, clock, interface)
    except TooLargeError as refusal:
        return {"refused": str(refusal)}
    return figures | judge(data, model.coef_, model.intercept_, loss, C, l1_ratio)


def learned_tree(data, clock, interface="memory"):
    mcl.HierarchicalClassifier(max_iter=2).fit(*sample(data))
    model = mcl.HierarchicalClassifier()
    figures = timed_fit(model, data, clock, interface)
    scores = model.predict_log_proba(np.asarray(data.X_test))
    return figures | {
        "accuracy": float((scores.argmax(axis=1) == data.y_test).mean()),
        "log_loss": -float(scores[np.arange(len(scores)), data.y_test].mean()),
    }


def one_row(data, clock):
    """The top five through a pruned model of all the labels."""
    with clock:
        model = mcl.OvRClassifier(loss="squared_hinge", prune=0.1, tol=0.1).fit(data.X[::8], data.y[::8])
    return prediction_figures(model.predict_top_k, data.X_test[:3000]) | {"nonzeros": model.coef_.nnz}
