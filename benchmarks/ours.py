"""This package's fitting jobs. Each warms up on a sample, then does under the clock all that `fit` does."""

import os
import pickle
import subprocess
import sys
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import mclogit_dask as mcl
from benchmarks.objective import judge
from benchmarks.workloads import sample, shape
from mclogit_dask.execution.memory import TooLargeError

CHUNKS = 8
CONFIDENCES = [0.3, 0.5, 0.7, 0.9]


def estimator(loss, **settings):
    return mcl.SoftmaxClassifier(**settings) if loss == "softmax" else mcl.OvRClassifier(loss=loss, **settings)


def present(X, y, interface):
    """The same rows as another kind of input."""
    if interface == "memory":
        return X, y
    if interface == "dask array":
        import dask.array as da

        rows = -(-len(y) // CHUNKS)
        return da.from_array(X, (rows, -1), asarray=False), da.from_array(y, (rows, -1)[: y.ndim])
    frame = pd.DataFrame(X).add_prefix("x")
    labels = pd.Series(y, name="label") if y.ndim == 1 else pd.DataFrame(y)
    if interface == "dask frame":
        import dask.dataframe as dd

        return dd.from_pandas(frame, CHUNKS), dd.from_pandas(labels, CHUNKS)
    if interface == "arrow":
        import pyarrow as pa

        return pa.table(frame), y
    return frame, labels


def made_on_workers(n, p, k):
    from distributed import get_client, wait

    client = get_client()
    chunks = min(250_000, -(-n // (2 * sum(client.nthreads().values()))))
    arrays = client.persist(list(mcl.make_classes(n, p, k, chunks=chunks)))
    wait(arrays)
    return arrays


def timed_fit(model, data, clock, interface="memory"):
    """Fit, and return what the model says of its own work."""
    if interface == "made on workers":
        X, y = made_on_workers(*shape(data.name))
    else:
        X, y = present(data.X, data.y, interface)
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
    warm_up = sample(data, 1000, 3) if exact else sample(data)
    type(model)(**model.get_params() | {"max_iter": 2}).fit(
        *present(*warm_up, "dask array" if interface == "made on workers" else interface)
    )
    try:
        figures = timed_fit(model, data, clock, interface)
    except TooLargeError as refusal:
        return {"refused": str(refusal)}
    sizes = {"data_bytes": size(data.X), "weight_bytes": size(model.coef_)}
    return figures | sizes | judge(data, model.coef_, model.intercept_, loss, C, l1_ratio)


def size(matrix):
    parts = [matrix.data, matrix.indices, matrix.indptr] if sparse.issparse(matrix) else [matrix]
    return sum(part.nbytes for part in parts)


def learned_tree(data, clock, interface="memory"):
    mcl.HierarchicalClassifier(max_iter=2).fit(*sample(data))
    model = mcl.HierarchicalClassifier()
    figures = timed_fit(model, data, clock, interface)
    scores = model.predict_log_proba(data.X_test if sparse.issparse(data.X) else np.asarray(data.X_test))
    return figures | {
        "accuracy": float((scores.argmax(axis=1) == data.y_test).mean()),
        "log_loss": -float(scores[np.arange(len(scores)), data.y_test].mean()),
    }


def taxonomy(data, clock):
    """The hierarchy with the data set's own tree, and what abstention does to its answers."""
    paths = data.paths()
    tree = {child: parent for path in paths for parent, child in pairwise(path)}
    names = np.array([path[-1] for path in paths])
    X, y = sample(data)
    mcl.HierarchicalClassifier(hierarchy=tree, max_iter=2).fit(X, names[y])
    model = mcl.HierarchicalClassifier(hierarchy=tree)
    figures = timed_fit(model, replace(data, y=names[data.y]), clock)
    depths = {node: depth for path in paths for depth, node in enumerate(path, 1)}

    def abstain(confidence):
        nodes = model.predict(data.X_test, min_confidence=confidence)
        answers = [(node, paths[k]) for node, k in zip(nodes, data.y_test, strict=True) if node is not None]
        return {
            "confidence": confidence,
            "coverage": len(answers) / len(nodes),
            "accuracy": float(np.mean([node in path for node, path in answers])),
            "depth": float(np.mean([depths[node] for node, _ in answers])),
        }

    accuracy = float((model.predict(data.X_test) == names[data.y_test]).mean())
    return figures | {"accuracy": accuracy, "abstention": [abstain(level) for level in CONFIDENCES]}


def path(data, clock, Cs, interface="memory"):
    """The cross-validated path, and one cold fit at the C that it chose."""
    mcl.SoftmaxClassifier(max_iter=2).fit(*sample(data))
    search = mcl.RegularizationPathCV(mcl.SoftmaxClassifier(), Cs=Cs, cv=3)
    X, y = present(data.X, data.y, interface)
    with clock:
        search.fit(X, y)
    C = float(search.C_)
    best = search.best_estimator_
    cold = seconds(lambda: mcl.SoftmaxClassifier(C=C).fit(data.X, data.y))
    return {"C": C, "cold_seconds": cold, **judge(data, best.coef_, best.intercept_, C=C)}


def pass_rate(data, clock, side=3072):
    """Flops per second of the softmax's passes (4nKp each), and of the best of five square products."""
    figures = fit(data, clock)
    square = np.ones((side, side), data.X.dtype)
    product = min(seconds(lambda: square @ square) for _ in range(5))
    flops = 4 * data.X.size * (int(data.y.max()) + 1) * figures["passes"]
    return figures | {"pass_rate": flops / figures["phases"]["pass"], "product_rate": 2 * side**3 / product}


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def command(data, clock, arguments):
    """`mclogit-dask` inside this process, with its reading of Parquet, encoding and writing."""
    from mclogit_dask.cli import main

    fitting = ["fit", "rows.parquet", "--label", "label", "-o", "model"]
    fitting += ["--strategy", "softmax" if data.y.ndim == 1 else "ovr"]  # A later one overrides it.
    table = present(data.X, data.y, "pandas")[0]
    table["label"] = data.y if data.y.ndim == 1 else [np.flatnonzero(row) for row in data.y]
    table.to_parquet("rows.parquet")
    if arguments[0].startswith("-"):
        arguments = fitting + arguments
    if not Path("model").exists():  # the warm-up
        main([*fitting, "--C", "1"], standalone_mode=False)
        main(arguments, standalone_mode=False)
    with clock:
        main(arguments, standalone_mode=False)
    predictions = np.asarray(mcl.load("model").predict(present(data.X_test, data.y_test, "pandas")[0]))
    return {"accuracy": float((predictions.astype(int) == data.y_test).mean())} if data.y.ndim == 1 else {}


def new_process(data, clock, compiled):
    """From starting Python to a fitted softmax, with the kernels in the compile cache or not."""
    Path("rows").write_bytes(pickle.dumps((data.X, data.y)))
    script = "import pickle, mclogit_dask as m; m.SoftmaxClassifier().fit(*pickle.load(open('rows', 'rb')))"
    if compiled:
        subprocess.run([sys.executable, "-c", script], check=True)
    else:
        os.environ["NUMBA_CACHE_DIR"] = str(Path("empty").resolve())
    with clock:
        subprocess.run([sys.executable, "-c", script], check=True)
    return {}
