"""Every feature through every interface that offers it, small and large, beside a peer or a baseline."""

from dataclasses import dataclass, field

from benchmarks.harness import Run

SIZES = {"small": "2000x20x10", "large": "40000x40x120"}
SPARSE_SIZES = {"small": "2000x6x10", "large": "40000x12x120"}  # columns, each of which expands to about 50
SUMMARY_SIZES = {"small": "2000x5x4", "large": "100000x20x10"}
DENSE_INTERFACES = ["memory", "pandas", "arrow", "dask array", "dask frame"]
SPARSE_INTERFACES = ["memory", "dask array"]
GRID = {"Cs": [0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300]}
CAP = 30


def scikit_learn(solver="lbfgs", **settings):
    return "peers.scikit_learn", {"solver": solver, **settings}


def liblinear(flags):
    return "peers.liblinear", {"flags": flags}


@dataclass
class Feature:
    """`peers` are for dense rows and for sparse ones, or for both."""

    job: str
    options: dict
    peers: list
    command: list = field(default_factory=list)  # its arguments, after `fit` unless they name another
    kinds: tuple = ("generated", "onehot")  # of workload
    sizes: dict = field(default_factory=lambda: SIZES)
    interfaces: list = field(default_factory=lambda: DENSE_INTERFACES)


def fitting(options, command, *peers, **more):
    """A fit whose peers minimise the same objective."""
    return Feature("ours.fit", options, [(job, options | own) for job, own in peers], ["--C", "1", *command], **more)


def operation(name, command, **more):
    job = "operations.operate"
    options = {"name": name}
    return Feature(job, options, [(job, options | {"baseline": True})], command, **more)


OVR = ["--strategy", "ovr"]
LASSO = ["--l1-ratio", "1"]
LOGISTIC_PEERS = scikit_learn(tol=1e-5, max_iter=1000), liblinear("-s 0 -B 1 -R -e 0.1")
FEATURES = {
    "softmax": fitting({"loss": "softmax"}, [], scikit_learn(max_iter=1000)),
    "OvR": fitting({"loss": "logistic"}, OVR, *LOGISTIC_PEERS),
    "squared hinge": fitting({"loss": "squared_hinge"}, ["--loss", "squared_hinge"], liblinear("-s 2 -B 1 -R -e 0.03")),
    "hinge": fitting({"loss": "hinge"}, ["--loss", "hinge"], liblinear("-s 3 -B 1")),
    "L1 softmax": fitting({"loss": "softmax", "l1_ratio": 1.0}, LASSO, scikit_learn("saga", tol=1e-3, max_iter=1000)),
    "L1 OvR": fitting({"loss": "logistic", "l1_ratio": 1.0}, OVR + LASSO, liblinear("-s 6 -B 1 -R -e 0.03")),
    "multi-label": fitting({"loss": "logistic"}, OVR, *LOGISTIC_PEERS, kinds=("tagged", "tagged_onehot")),
    "subsampling": Feature(
        "ours.fit",
        {"loss": "logistic", "negative_ratio": 5},
        [("ours.fit", {"loss": "logistic"})],
        ["--C", "1", "--negative-ratio", "5"],
    ),
    "hierarchy": Feature("ours.learned_tree", {}, [("ours.fit", {})], ["--C", "1", "--strategy", "hierarchical"]),
    "path": Feature("ours.path", GRID, [("peers.scikit_learn_path", GRID | {"max_iter": 1000})], ["--C", "auto"]),
    "summary": operation("summary", ["--C", "inf"], sizes=SUMMARY_SIZES, kinds=["generated"]),
    "predict": operation("predict", ["predict", "model", "rows.parquet", "-o", "answers.parquet"]),
    "top-k": operation("predict_top_k", ["predict", "model", "rows.parquet", "--top-k", "5", "-o", "answers.parquet"]),
    "evaluate": operation("evaluate", ["evaluate", "model", "rows.parquet"]),
    "calibrate": operation("calibrate", ["--C", "1", "--holdout", "0.3", "--calibrate"]),
    "save and load": operation("save and load", ["inspect", "model"], interfaces=["memory"], kinds=["generated"]),
}


def runs():
    for name, feature in FEATURES.items():
        for size, shape in feature.sizes.items():
            layouts = [("dense", shape, feature.interfaces), ("sparse", SPARSE_SIZES[size], SPARSE_INTERFACES)]
            for kind, (layout, shape, interfaces), peer in zip(feature.kinds, layouts, 2 * feature.peers, strict=False):
                case = f"features/{name}/{size}/{layout}"
                workload = f"{kind}-{shape}"
                yield Run(case, "ours", workload, feature.job, feature.options | {"interfaces": interfaces}, CAP)
                yield Run(case, "peer", workload, *peer, 2 * CAP if name == "path" else CAP)
                if layout == "dense":
                    yield Run(case, "ours command", workload, "ours.command", {"arguments": feature.command}, CAP)
    for size, n_rows in [("small", 2000), ("large", None)]:
        case = f"features/encoder/{size}/dense"
        options = {"n_rows": n_rows}
        yield Run(
            case, "ours", "wordnet-tfidf", "operations.encode", options | {"interfaces": ["pandas", "dask frame"]}
        )
        yield Run(case, "peer", "wordnet-tfidf", "operations.encode", options | {"baseline": True})
