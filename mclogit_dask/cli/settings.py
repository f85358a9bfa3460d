"""Options as estimators."""

from types import SimpleNamespace

import click
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.model_selection import ShuffleSplit

import mclogit_dask

from . import terminal
from .examples import Examples
from .labels import OneLabel
from .options import given

STRATEGIES = {"softmax": "SoftmaxClassifier", "ovr": "OvRClassifier", "hierarchical": "HierarchicalClassifier"}
# The options that every strategy takes, and those that belong to one.
SHARED = ("l1_ratio", "class_weight", "fit_intercept", "tol", "max_iter", "random_state", "n_jobs", "checkpoint")
OWN = {
    "softmax": ("solver", "reference_class"),
    "ovr": ("loss", "prune", "negative_ratio", "tie_break", "classes_per_task", "multi_label"),
    "hierarchical": ("hierarchy", "path", "separator", "branching"),
}
# With thousands of held-out rows, more folds would choose much the same C and triple the search.
ONE_SPLIT_ROWS = 10_000


def asked_strategy(options: SimpleNamespace) -> str | None:
    """The strategy that the options name or imply."""
    strategy = options.strategy
    reason = f"--strategy {strategy}"
    for owner, names in OWN.items():
        for name in given(options, names):
            flag = "--" + name.replace("_", "-")
            if strategy not in (None, owner):
                raise click.UsageError(f"{flag} is for --strategy {owner}, so it cannot go with {reason}.")
            strategy = owner
            reason = flag
    return strategy


def make_classifier(strategy: str, options: SimpleNamespace, examples: Examples) -> BaseEstimator:
    settings = given(options, SHARED + OWN[strategy])
    for name in ("multi_label", "path"):  # these have shaped `examples` already
        settings.pop(name, None)
    if strategy == "hierarchical" and examples.tree is not None:
        settings |= {"hierarchy": examples.tree, "separator": None}
    if "reference_class" in settings and isinstance(examples.labels, OneLabel):
        settings["reference_class"] = pa.scalar(options.reference_class).cast(examples.labels.kind).as_py()
    classifier_type = getattr(mclogit_dask, STRATEGIES[strategy])
    return classifier_type(verbose=terminal.is_interactive(), **settings)


def with_search(classifier: BaseEstimator, options: SimpleNamespace, examples: Examples) -> BaseEstimator:
    """`classifier` with the given C, or else inside a search for it."""
    if options.C != "auto":
        return classifier.set_params(C=options.C)
    search = mclogit_dask.RegularizationPathCV(classifier, **given(options, ("cv",)))
    if options.cv is None and examples.n_rows >= ONE_SPLIT_ROWS:
        search.set_params(cv=ShuffleSplit(1, test_size=1 / 3, random_state=options.random_state))
    return search
