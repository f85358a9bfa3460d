"""Ten thousand to a million classes: the cases and their jobs.

The models differ, so precision stands beside each time where other suites have the objective.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
from scipy import sparse

import mclogit_dask as mcl
from benchmarks.harness import PEERS_PYTHON, Run
from benchmarks.tree_timing import TOP, median_seconds, precisions, prediction_figures
from benchmarks.workloads import TEST_ROWS, sample

TEXTS = {
    "wordnet": "wordnet-tfidf",
    "mondo": "mondo-tfidf",
    "tibsid-titles": "tibsid-titles-tfidf",
    "tibsid": "tibsid-tfidf",
    "geonames": "geonames-trigrams",
}
HIERARCHIES = ["mondo", "geonames"]
GROWING = {100_000: "terms-500000x100000x100000", 1_000_000: "terms-5000000x1000000x1000000"}
DENSE = ["omniglot-pca", "generated", "generated-100000x128x10000", "mondo-minilm"]
MODELS = {
    "one tree": ("LabelTreeClassifier", {"n_trees": 1}),
    "three trees": ("LabelTreeClassifier", {}),
    "hierarchy": ("HierarchicalClassifier", {}),
    "softmax": ("SoftmaxClassifier", {}),
}


def runs():
    def own(case, workload, model, repeats=3):
        options = {"model": model, "repeats": repeats}
        return Run(f"trees/{case}", f"ours {model}", workload, "many_classes.ours", options, cap=900)

    for name, workload in TEXTS.items():
        yield own(name, workload, "one tree")
        yield own(name, workload, "three trees")
        if name in HIERARCHIES:
            yield own(name, workload, "hierarchy", repeats=1)
        for library, repeats in [("pecos", 1 if name in ("tibsid", "geonames") else 3), ("omikuji", 1)]:
            options = {"library": library, "repeats": repeats}
            yield Run(f"trees/{name}", f"peer {library}", workload, "many_classes.peer", options, cap=300)
    for n_classes, workload in GROWING.items():
        yield own(f"growing/{n_classes}", workload, "one tree", repeats=1)
    for workload in DENSE:
        for model in ["three trees", "hierarchy", "softmax"]:
            yield own(f"dense/{workload}", workload, model, repeats=1)


def indicators(y, n_classes):
    if sparse.issparse(y):
        return sparse.csr_matrix(y)
    return sparse.csr_matrix((np.ones(len(y)), y, np.arange(len(y) + 1)), shape=(len(y), n_classes))


def held_out(data):
    """Evenly spaced test rows, with their labels as a 0/1 matrix."""
    n_classes = data.y.shape[1] if data.y.ndim == 2 else max(data.y.max(), data.y_test.max()) + 1
    n_rows = data.X_test.shape[0]
    rows = np.linspace(0, n_rows - 1, min(n_rows, TEST_ROWS), dtype=int)
    return data.X_test[rows], indicators(data.y_test[rows], n_classes)


def ours(data, clock, model, repeats):
    name, options = MODELS[model]
    X_test, truth = held_out(data)
    warm = getattr(mcl, name)(**options).fit(*sample(data, n_classes=400))
    warm.predict_top_k(X_test[:1000])
    with clock:
        seconds, fitted = median_seconds(lambda: getattr(mcl, name)(**options).fit(data.X, data.y), repeats)
    fitted.save("model")
    figures = prediction_figures(lambda rows: fitted.predict_top_k(rows, TOP), X_test)
    ranked, _ = fitted.predict_top_k(X_test, TOP)
    facts = {"seconds": seconds, "converged": fitted.converged_, "gap": fitted.gap_}
    return figures | facts | precisions(ranked, truth) | {"model_bytes": Path("model").stat().st_size}


def peer(data, clock, library, repeats):
    X_test, truth = held_out(data)
    parts = {"X": data.X, "Y": indicators(data.y, truth.shape[1]), "X_test": X_test, "Y_test": truth}
    for part, matrix in parts.items():
        sparse.save_npz(f"{part}.npz", matrix, compressed=False)
    script = Path(__file__).with_name("tree_peers.py")
    with clock:  # Only for its cap. The script times itself.
        subprocess.run([os.environ[PEERS_PYTHON], script, library, str(repeats)], check=True)
    clock.figures = {}
    return json.loads(Path("figures.json").read_text())
