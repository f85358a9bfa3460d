"""PECOS and Omikuji at their defaults, as a script: `python tree_peers.py LIBRARY REPEATS`.

It reads X, Y, X_test and Y_test as .npz files in the current folder, and writes figures.json there. PECOS needs older
NumPy and SciPy than this package does, so the script runs in an environment of its own.
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from scipy import sparse
from tree_timing import TOP, median_seconds, precisions, prediction_figures

MODEL = Path("model")


def pecos(X, Y, X_test, repeats):
    from pecos.xmc import Indexer, LabelEmbeddingFactory
    from pecos.xmc.xlinear.model import XLinearModel

    def fit():
        clusters = Indexer.gen(LabelEmbeddingFactory.create(Y, X, method="pifa"), indexer_type="hierarchicalkmeans")
        return XLinearModel.train(X, Y, C=clusters)

    seconds, model = median_seconds(fit, repeats)
    model.save(str(MODEL))
    model = XLinearModel.load(str(MODEL), is_predict_only=True)  # That is its quick layout.

    def top_five(rows, threads=-1):
        return model.predict(rows, only_topk=TOP, threads=threads)

    figures = prediction_figures(top_five, X_test, one_row=lambda row: top_five(row, threads=1))
    found = top_five(X_test)
    order = np.argsort(-found.data.reshape(-1, TOP), axis=1, kind="stable")
    ranked = np.take_along_axis(found.indices.reshape(-1, TOP), order, axis=1)
    return ranked, figures | {"seconds": seconds, "library": f"libpecos {version('libpecos')}"}


def omikuji(X, Y, X_test, repeats):
    """It trains only from a file, whose parsing is in its time."""
    from omikuji import Model
    from sklearn.datasets import dump_svmlight_file

    kept = X.getnnz(axis=1) > 0  # It cannot read a row without features.
    with open("train.txt", "wb") as file:
        file.write(f"{kept.sum()} {X.shape[1]} {Y.shape[1]}\n".encode())
        dump_svmlight_file(X[kept], Y[kept], file, multilabel=True)
    seconds, model = median_seconds(lambda: Model.train_on_data("train.txt", Model.default_hyper_param()), repeats)
    model.save(str(MODEL))
    rows = (list(zip(row.indices.tolist(), row.data.tolist(), strict=True)) for row in X_test)
    ranked = np.array([[label for label, _ in model.predict(row, top_k=TOP)] for row in rows])
    return ranked, {"seconds": seconds, "library": f"omikuji {version('omikuji')}"}


if __name__ == "__main__":
    X, Y, X_test, Y_test = (
        sparse.csr_matrix(sparse.load_npz(f"{part}.npz"), dtype=np.float32) for part in ("X", "Y", "X_test", "Y_test")
    )
    ranked, figures = {"pecos": pecos, "omikuji": omikuji}[sys.argv[1]](X, Y, X_test, int(sys.argv[2]))
    figures["model_bytes"] = sum(file.stat().st_size for file in MODEL.rglob("*") if file.is_file())
    Path("figures.json").write_text(json.dumps(figures | precisions(ranked, Y_test)))
