"""How each strategy scales with the number of classes. The demo is a small preset of the same sweep."""

from benchmarks.harness import Run

FEATURES = 100
ROWS = 20_000
STRATEGIES = {
    "OvR, a task per class": ("ours.fit", {"loss": "logistic", "classes_per_task": 1}),
    "OvR, packed": ("ours.fit", {"loss": "logistic"}),
    "softmax, Newton-CG": ("ours.fit", {"solver": "newton-cg"}),
    "softmax, exact Newton": ("ours.fit", {"solver": "newton"}),
    "hierarchy": ("ours.learned_tree", {}),
}
PER_CLASS, PACKED, NEWTON_CG, EXACT, TREE = STRATEGIES


def point(strategy, rows, classes, workers):
    job, options = STRATEGIES[strategy]
    options = options | {"interface": "made on workers"}
    cap = 60
    if strategy == EXACT and classes > 30:
        # One iteration shows what a Hessian and its solve cost. From K = 100 even that takes a minute.
        options["max_iter"] = 1
        if 100 <= classes < 1000:
            cap = 3
    workload = f"generated-{rows}x{FEATURES}x{classes}"
    return Run(f"contrast/{classes}/{strategy}", "ours", workload, job, options, cap, workers)


def sweep(workers):
    for classes in [10, 30, 100, 300, 1000, 3000]:
        for strategy in [PER_CLASS, PACKED, NEWTON_CG, TREE]:
            yield point(strategy, ROWS, classes, workers)
    for classes in [10, 30, 60, 300, 1000]:
        yield point(EXACT, ROWS, classes, workers)


def demo(workers, rows):
    for classes in [10, 100, 1000]:
        for strategy in [NEWTON_CG, PER_CLASS, PACKED] + ([EXACT] if classes != 100 else []):
            yield point(strategy, rows, classes, workers)
