"""Options as estimators."""

import math
from types import SimpleNamespace
from typing import Any, NamedTuple

import click
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.model_selection import ShuffleSplit

from ..estimators.base import LinearClassifier
from ..estimators.hierarchical import HierarchicalClassifier
from ..estimators.label_tree import LabelTreeClassifier
from ..estimators.ovr import OvRClassifier
from ..estimators.softmax import SoftmaxClassifier
from ..model_selection.path import RegularizationPathCV
from . import terminal
from .examples import Examples
from .labels import OneLabel
from .options import TREE_SOURCES, flag_of, given

# The options that every strategy takes.
SHARED = ("prune", "class_weight", "fit_intercept", "tol", "max_iter", "random_state", "n_jobs", "checkpoint")
TREE = (*TREE_SOURCES, "branching")


class Strategy(NamedTuple):
    classifier: type[LinearClassifier]
    options: tuple[str, ...]  # Beside the shared ones.

    @property
    def learns_several_labels(self) -> bool:
        return "multi_label" in self.options


STRATEGIES = {
    "softmax": Strategy(SoftmaxClassifier, ("l1_ratio", "solver", "reference_class")),
    "ovr": Strategy(
        OvRClassifier, ("l1_ratio", "loss", "negative_ratio", "tie_break", "classes_per_task", "multi_label")
    ),
    "hierarchical": Strategy(HierarchicalClassifier, ("l1_ratio", *TREE)),
    "label-tree": Strategy(LabelTreeClassifier, (*TREE, "n_trees", "leaf_size", "beam_width", "multi_label")),
}
OWN_OPTIONS = tuple(dict.fromkeys(name for strategy in STRATEGIES.values() for name in strategy.options))
# With thousands of held-out rows, more folds would choose much the same C and triple the search.
ONE_SPLIT_ROWS = 10_000


def is_automatic(options: SimpleNamespace) -> bool:
    """Without a penalty the user wants the plain model's estimates, and there is nothing to choose."""
    return options.strategy in (None, "auto") and math.inf != options.C


def allowed_strategies(options: SimpleNamespace) -> list[str]:
    """The strategies that take every option that was given."""
    allowed = [options.strategy] if options.strategy in STRATEGIES else list(STRATEGIES)
    reason = f"--strategy {options.strategy}"
    for name in given(options, OWN_OPTIONS):
        flag = flag_of(name)
        owners = [owner for owner, strategy in STRATEGIES.items() if name in strategy.options]
        remaining = [owner for owner in allowed if owner in owners]
        if not remaining:
            raise click.UsageError(f"{flag} is for --strategy {' or '.join(owners)}, so it cannot go with {reason}.")
        if remaining != allowed:
            reason = flag
        allowed = remaining
    return allowed


def suiting_labels(strategies: list[str], examples: Examples) -> list[str]:
    """Those of the strategies that can learn the examples' labels."""
    if examples.model.label_names is None:
        return strategies
    suiting = [name for name in strategies if STRATEGIES[name].learns_several_labels]
    if not suiting:
        raise click.UsageError(f"The rows have lists of labels, which --strategy {strategies[0]} cannot learn.")
    return suiting


def classifier_settings(strategy: str, options: SimpleNamespace, examples: Examples) -> dict[str, Any]:
    """The parameters that the options give this strategy, but for C."""
    settings = given(options, SHARED + STRATEGIES[strategy].options)
    for name in ("multi_label", "path", "prefixes"):  # these have shaped `examples` already
        settings.pop(name, None)
    if "hierarchy" in STRATEGIES[strategy].options and examples.tree is not None:
        settings |= {"hierarchy": examples.tree, "separator": None}
    if "reference_class" in settings and isinstance(examples.labels, OneLabel):
        settings["reference_class"] = pa.scalar(options.reference_class).cast(examples.labels.kind).as_py()
    return settings


def make_classifier(strategy: str, options: SimpleNamespace, examples: Examples) -> LinearClassifier:
    settings = classifier_settings(strategy, options, examples)
    return STRATEGIES[strategy].classifier(verbose=terminal.is_interactive(), **settings)


def with_search(classifier: BaseEstimator, options: SimpleNamespace, examples: Examples) -> BaseEstimator:
    """`classifier` with the given C, or else inside a search for it."""
    if options.C not in (None, "auto"):
        return classifier.set_params(C=options.C)
    search = RegularizationPathCV(classifier, **given(options, ("cv",)))
    if options.cv is None and examples.n_rows >= ONE_SPLIT_ROWS:
        search.set_params(cv=ShuffleSplit(1, test_size=1 / 3, random_state=options.random_state))
    return search
