"""Every case that is measured, as lists of runs. A case's name starts with that of its suite.

Each side named "peer ..." is a candidate for the fastest peer; the report chooses. The settings of the
main peers are the loosest that end within 1e-3 of the minimum on the machine of the published results.
"""

from dataclasses import replace
from math import inf

from benchmarks import features, many_classes
from benchmarks.features import liblinear, scikit_learn
from benchmarks.harness import Run

LOSSES = {"softmax": "softmax", "ovr": "logistic"}
SPARSE = ["onet-tfidf", "wordnet-tfidf"]
PROBLEM = {"loss": "softmax", "C": 1.0, "l1_ratio": 0.0}


def sides(case, workload, peers=(), cap=60, **problem):
    """Our fit of a problem with default settings, and each peer's."""
    yield Run(case, "ours", workload, "ours.fit", problem, cap=20)
    for side, (job, settings) in dict(peers).items():
        yield Run(case, side, workload, job, problem | settings, cap)


# The softmax peers' gradients do not fall steadily, so a count of iterations stops them sooner than `tol`.
MAIN_PEERS = {
    ("onet-tfidf", "ovr"): liblinear("-s 0 -B 1 -R -e 0.2"),
    ("wordnet-tfidf", "ovr"): liblinear("-s 0 -B 1 -R -e 0.2"),
    ("wordnet-lsa", "ovr"): scikit_learn(tol=1e-5, max_iter=1000),
    ("omniglot-pca", "ovr"): scikit_learn(tol=7e-6, max_iter=1000),
    ("generated", "ovr"): scikit_learn(tol=6e-6, max_iter=1000),
    ("onet-tfidf", "softmax"): scikit_learn("newton-cg", max_iter=7),
    ("wordnet-tfidf", "softmax"): scikit_learn("newton-cg", max_iter=7),
    ("wordnet-lsa", "softmax"): scikit_learn(max_iter=165),
    ("omniglot-pca", "softmax"): scikit_learn(),
    ("generated", "softmax"): scikit_learn("newton-cg"),
}


def main():
    for (workload, strategy), peer in MAIN_PEERS.items():
        default = liblinear("-s 0 -B 1 -R") if peer[0] == "peers.liblinear" else scikit_learn()
        peers = {"peer": peer, "default": default}
        yield from sides(f"main/{workload}/{strategy}", workload, peers, cap=300, loss=LOSSES[strategy])


def parallel():
    """Fits of the main suite again, on other resources."""

    def variant(name, workload, strategy, settings=(), **changes):
        options = {"loss": LOSSES[strategy], **dict(settings)}
        return Run(f"parallel/{name}/{workload}/{strategy}", "ours", workload, "ours.fit", options, **changes)

    yield Run("parallel/pass", "ours", "generated", "ours.pass_rate")
    for workload in ["onet-tfidf", "wordnet-tfidf", "omniglot-pca", "generated"]:
        yield variant("per-class", workload, "ovr", {"classes_per_task": 1})
        for strategy in LOSSES:
            yield variant("one-core", workload, strategy, cores=1)
            yield variant("two-cores", workload, strategy)
    for workload in ["onet-tfidf", "wordnet-tfidf", "omniglot-pca", "generated"]:
        for strategy in LOSSES:
            yield variant("workers", workload, strategy, workers=2)
    dask_ml = variant("workers", "omniglot-pca", "ovr", workers=2)
    yield replace(dask_ml, side="peer", job="peers.dask_ml", cap=100)
    yield Run("parallel/workers/omniglot-pca/softmax", "peer", "omniglot-pca", "peers.spark", cap=100)


def strategies():
    for workload in SPARSE:
        yield Run(f"strategies/hierarchy/{workload}", "ours", workload, "ours.taxonomy")
        # With two jobs HiClass is slower: it had not fitted onet-tfidf after 60 s.
        yield Run(f"strategies/hierarchy/{workload}", "peer", workload, "peers.hiclass", {"n_jobs": 1}, 45)
        peers = {"peer primal": liblinear("-s 2 -B 1 -R -e 0.03"), "peer dual": liblinear("-s 1 -B 1")}
        yield from sides(f"strategies/margin/{workload}/squared hinge", workload, peers, loss="squared_hinge")
        peers = {"peer": liblinear("-s 3 -B 1")}
        yield from sides(f"strategies/margin/{workload}/hinge", workload, peers, loss="hinge")
    for workload in ["onet-tfidf", "generated"]:
        for ratio in [5, 50]:
            case = f"strategies/negatives/{workload}/{ratio}"
            yield from sides(case, workload, loss="logistic", negative_ratio=ratio)


def sparsity():
    for workload in SPARSE:
        peers = {"peer": liblinear("-s 6 -B 1 -R -e 0.03")}
        yield from sides(f"sparsity/l1/{workload}/ovr", workload, peers, loss="logistic", l1_ratio=1.0)
        peers = {"peer": scikit_learn("saga", max_iter=1000)}
        yield from sides(f"sparsity/l1/{workload}/softmax", workload, peers, cap=75, l1_ratio=1.0)
    grid = {"Cs": [0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000]}
    yield Run("sparsity/path", "ours", "clinc150-tfidf", "ours.path", grid)
    yield Run(
        "sparsity/path",
        "peer",
        "clinc150-tfidf",
        "peers.scikit_learn_path",
        grid | {"max_iter": 5000, "tol": 1e-6},
        200,
    )
    yield Run("sparsity/path", "default", "clinc150-tfidf", "peers.scikit_learn_path", grid | {"max_iter": 1000}, 100)
    for threshold in [0.03, 0.1, 0.3]:
        yield from sides(f"sparsity/prune/{threshold}", "wordnet-tfidf", loss="logistic", prune=threshold)
    options = {"loss": "logistic", "prune": 0.1}
    yield Run("sparsity/wide", "ours", "words-30000x1000000x10000", "ours.fit", options, cap=120)


UNTUNED = [  # what is new about it, workload, strategy, C
    ("float64", "float64-30000x64x500", "softmax", 1.0),
    ("C = 0.01", "generated-30000x64x500", "softmax", 0.01),
    ("C = 1000", "generated-30000x64x500", "softmax", 1000.0),
    ("C = 1000, text", "clinc150-tfidf", "ovr", 1000.0),
    ("no penalty", "generated-100000x20x100", "softmax", inf),
    ("p = 5", "generated-50000x5x300", "softmax", 1.0),
    ("p = 2048", "generated-10000x2048x100", "softmax", 1.0),
    ("p = 2048", "generated-10000x2048x100", "ovr", 1.0),
    ("character n-grams", "clinc150-characters", "softmax", 1.0),
    ("character n-grams", "clinc150-characters", "ovr", 1.0),
    ("one-hot table", "onehot-30000x20x300", "softmax", 1.0),
    ("label-sorted rows", "sorted-30000x64x500", "ovr", 1.0),
    ("heavy imbalance", "imbalanced-500000x64x500", "softmax", 1.0),
    ("sentence embeddings", "onet-minilm", "softmax", 1.0),
    ("multi-label", "goemotions-tfidf", "ovr", 1.0),
]
TIGHTER = {("p = 2048", "softmax"): 2e-5}  # where the usual tolerance ends far from the minimum
FEW_CLASSES = [
    "iris",
    "generated-10000x20x2",
    "generated-10000x16x26",
    "generated-500000x50x10",
    "generated-5000000x20x2",
]
MILLION = "generated-1000000x100x1000"
OPERATIONS = {"predict": MILLION, "predict_top_k": MILLION, "one row": "generated"}


def everything():
    for name, workload, strategy, C in UNTUNED:
        if strategy == "ovr" and workload.endswith(("tfidf", "characters")):
            peer = liblinear("-s 0 -B 1 -R" + (" -e 0.1" if C == 1 else " -e 0.001"))
        else:
            tol = 1e-4 if strategy == "softmax" else 1e-5
            peer = scikit_learn(tol=TIGHTER.get((name, strategy), tol), max_iter=1000)
        case = f"everything/untuned/{name}/{strategy}"
        yield from sides(case, workload, {"peer": peer}, cap=40, loss=LOSSES[strategy], C=C)
    for workload in FEW_CLASSES:
        peers = {f"peer {solver}": scikit_learn(solver, max_iter=1000) for solver in ["lbfgs", "newton-cholesky"]}
        yield from sides(f"everything/few-classes/{workload}", workload, peers, cap=10)
    for side, baseline in [("ours", False), ("peer", True)]:
        for name, workload in OPERATIONS.items():
            options = {"name": name, "baseline": baseline}
            yield Run(f"everything/operation/{name}", side, workload, "operations.operate", options)
    for name, compiled in [("first", False), ("later", True)]:
        yield Run(f"everything/start-up/{name}", "ours", "iris", "ours.new_process", {"compiled": compiled})


def problem(run):
    """What a run minimises; None unless it is one linear model's exact objective, given in advance."""
    if run.options.keys() & {"prune", "negative_ratio", "Cs"}:
        return None
    loss, C, l1_ratio = (run.options.get(name, default) for name, default in PROBLEM.items())
    return f"{run.workload}/{loss}/C={float(C):g},l1_ratio={l1_ratio:g}"


def minima(runs):
    """A fit at a far tighter tolerance of each problem: with the peers' fits, it places the minimum."""
    problems = {problem(run): run for run in runs if run.job == "ours.fit" and problem(run)}
    for name, run in problems.items():
        options = {key: run.options.get(key, default) for key, default in PROBLEM.items()}
        tight = {"tol": 1e-5 if options["loss"] == "hinge" else 1e-6, "max_iter": 300}
        yield Run(f"minimum/{name}", "minimum", run.workload, "ours.fit", options | tight, cap=45)


def beside_peers():
    runs = [*main(), *parallel(), *strategies(), *sparsity(), *everything(), *features.runs(), *many_classes.runs()]
    return [*runs, *minima(runs)]
