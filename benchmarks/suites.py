"""Every case that is measured, as lists of runs. A case's name starts with that of its suite.

Each side named "peer ..." is a candidate for the fastest peer; the report chooses. The settings of the
main peers are the loosest that end within 1e-3 of the minimum on the machine of the published results.
"""

from typing import NamedTuple

from benchmarks import many_classes
from benchmarks.harness import Run

LOSSES = {"softmax": "softmax", "ovr": "logistic"}
PROBLEM = {"loss": "softmax", "C": 1.0, "l1_ratio": 0.0}


def scikit_learn(solver="lbfgs", **settings):
    return "peers.scikit_learn", {"solver": solver, **settings}


def liblinear(flags):
    return "peers.liblinear", {"flags": flags}


def sides(case, workload, peers=(), cap=60, **problem):
    """Our fit of a problem with default settings, and each peer's."""
    yield Run(case, "ours", workload, "ours.fit", problem, cap=60)
    for number, (job, settings) in enumerate(peers, 1):
        yield Run(case, f"peer {number}", workload, job, problem | settings, cap)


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
        yield from sides(f"main/{workload}/{strategy}", workload, [peer], cap=300, loss=LOSSES[strategy])


def parallel():
    """The main fits again: on two worker processes, and the sparse ones on one core."""
    for workload, strategy in MAIN_PEERS:
        options = {"loss": LOSSES[strategy]}
        yield Run(f"parallel/workers/{workload}/{strategy}", "ours", workload, "ours.fit", options, workers=2)
        if workload.endswith("tfidf"):
            yield Run(f"parallel/one-core/{workload}/{strategy}", "ours", workload, "ours.fit", options, cores=1)


class Other(NamedTuple):
    workload: str
    peers: list
    problem: dict
    target: float | None = None  # for the speed-up


TABLE_PEERS = [scikit_learn(max_iter=1000), scikit_learn("newton-cholesky")]
HINGE_PEERS = [liblinear("-s 2 -B 1 -R -e 0.003"), liblinear("-s 1 -B 1")]
OTHERS = {
    "2,048 columns": Other("generated-10000x2048x100", [scikit_learn(tol=2e-5, max_iter=1000)], {}, 8),
    "768 columns": Other("generated-20000x768x1000", [scikit_learn(max_iter=1000)], {}, 8),
    "few classes, many rows": Other("generated-500000x50x10", TABLE_PEERS[:1], {}),
    "a small table": Other("generated-3000x150x3", TABLE_PEERS, {}, 1),
    "OvR, small and sparse": Other("onehot-6000x8x20", [liblinear("-s 0 -B 1 -R -e 0.01")], {"loss": "logistic"}, 1),
    "OvR, tiny and sparse": Other("onehot-2000x6x10", [liblinear("-s 0 -B 1 -R -e 0.01")], {"loss": "logistic"}),
    "OvR, L1": Other("onet-tfidf", [liblinear("-s 6 -B 1 -R -e 0.03")], {"loss": "logistic", "l1_ratio": 1.0}),
    "squared hinge, short texts": Other("onet-tfidf", HINGE_PEERS[1:], {"loss": "squared_hinge"}, 5),
    "squared hinge, long texts": Other("tibsid-sample", HINGE_PEERS[1:], {"loss": "squared_hinge"}, 5),
    "squared hinge, overlapping classes": Other("onehot-40000x12x120", HINGE_PEERS, {"loss": "squared_hinge"}, 5),
}


def other():
    """Inputs that are unlike the main ones, among them those on which our lead is least."""
    for name, case in OTHERS.items():
        yield from sides(f"other/{name}", case.workload, case.peers, **case.problem)


# Timed without a peer: the workload and the job's options.
ALONE = {
    "softmax, 128-dimensional vectors": ("wordnet-vectors", {}),
    "softmax, words and those vectors in one sparse matrix": ("wordnet-both", {}),
    "OvR, `negative_ratio=5`": ("generated", {"loss": "logistic", "negative_ratio": 5}),
    "OvR, `negative_ratio=50`": ("generated", {"loss": "logistic", "negative_ratio": 50}),
}


def alone():
    for name, (workload, options) in ALONE.items():
        yield Run(f"other/{name}", "ours", workload, "ours.fit", options)
    yield Run("other/one row", "ours", "tibsid-titles-tfidf", "ours.one_row", cap=300)


def problem(run):
    """What a run minimises."""
    loss, C, l1_ratio = (run.options.get(name, default) for name, default in PROBLEM.items())
    return f"{run.workload}/{loss}/C={float(C):g},l1_ratio={l1_ratio:g}"


def minima(runs):
    """A fit at a far tighter tolerance of each problem: with the peers' fits, it places the minimum."""
    problems = {problem(run): run for run in runs if run.job == "ours.fit"}
    for name, run in problems.items():
        options = {key: run.options.get(key, default) for key, default in PROBLEM.items()}
        yield Run(f"minimum/{name}", "minimum", run.workload, "ours.fit", options | {"tol": 1e-6})


def beside_peers():
    races = [*main(), *other()]
    return [*races, *parallel(), *alone(), *many_classes.runs(), *minima(races)]
