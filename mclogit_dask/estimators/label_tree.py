"""One-vs-rest inside a tree, for very many classes."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from ..dataset.dataset import Dataset
from ..dataset.labels import Label, as_labels
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..objectives.losses import SquaredHinge
from ..training import costs
from ..training.class_shard import ClassShard, Coefficients
from ..training.label_tree import fit_label_tree
from ..training.memory_checks import require_room_for_label_tree
from ..training.monitor import Monitor
from ..training.settings import Settings
from ..trees.clustering import TreeShape, learn_trees
from ..trees.decisions import Forest
from ..trees.discriminants import has_discriminants, in_discriminant_basis
from ..trees.structure import Name, given_tree
from .base import LinearClassifier
from .class_weights import ClassWeight
from .options import SHARED_RULES, TREE_RULES, RandomState, Rule, check_options, refuse_two_trees, whole_from
from .row_scorer import ModelTraits, RowScorer
from .tree_scorers import LabelTreeScorer

# A group of classes has the terms of sparse rows in common, but is only a loose cloud of dense rows. So its edge says
# less about any one of its classes.
DENSE_INNER_WEIGHT = 0.5


class LabelTreeClassifier(LinearClassifier):
    """One-vs-rest inside a tree of labels, for ten thousand to a million classes. y may have several labels per row.

    Each edge has a squared-hinge classifier, which is trained against its siblings on the rows beneath their parent.
    Prediction is a beam search. It gives scores from 0 to 1, and `calibrate` gives it probabilities.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength, as in scikit-learn. `numpy.inf` means no penalty.
    n_trees : int, default=3
        Trees that are learned from different seeds, and whose scores are averaged. Time and size grow in proportion.
    branching : int, default=16
        The most children of a learned node whose children are nodes.
    leaf_size : int, default=100
        The most children of a learned node whose children are classes. So few classes need only one node and one tree.
    beam_width : int, default=10
        How many nodes a search follows at each level. It can be changed after the fit.
    prune : float, default=0.1
        Drop coefficients that are smaller than this. It is halved for each doubling of the rows' length beyond 1.
    hierarchy : mapping, optional
        `{child: parent}`, as the one tree to use. With several labels per row, a label is its column's number.
    separator : str, optional
        Read the one tree from labels that are paths, such as "vehicle/car/sedan".
    fit_intercept : bool, default=True
        Intercepts are never penalised.
    class_weight : dict or "balanced", optional
        A factor, by label, for the sample weights of a class's rows.
    random_state : int, RandomState or None, default=0
        The seed of whatever the fit draws. No draw depends on how the rows are chunked.
    tol : float, default=0.05
        The fit ends once it has shown that each node's objective is within this share of its minimum.
    max_iter : int, default=500
        The most iterations. Reaching them gives a `ConvergenceWarning`.
    n_jobs : int, default=-1
        Threads in this process. -1 takes every core, or this process's share of them.
    verbose : bool, default=False
        Show a progress bar.
    checkpoint : str or path, optional
        A folder or fsspec URL. If the fit is interrupted, running it again resumes from there.

    Attributes
    ----------
    coef_ : ndarray or sparse matrix, of shape (n_edges, n_features)
        A row for each edge of each tree. It is CSC if X was sparse.
    intercept_ : ndarray of shape (n_edges,)
    forest_ : Forest
        Where each edge starts, and where it leads.
    multilabel_, sparse_output_ : bool
        Whether y was a 0/1 matrix, and whether it was a sparse one. `predict` gives the same.
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, and their shares of the training weight.
    objective_ : float
        The weighted loss plus the penalty, summed over the nodes, before pruning.
    gap_ : float
        How far the objective can be above its minimum, relative to it, at worst.
    converged_ : bool
        Whether `gap_` is at most `tol`.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        If X had column names.
    fit_report_ : FitReport
        How the fit ran.

    Examples
    --------
    >>> from mclogit_dask import LabelTreeClassifier, make_classes
    >>> X, y = make_classes(5000, 32, 500)
    >>> model = LabelTreeClassifier().fit(X, y)
    >>> labels, scores = model.predict_top_k(X[:10], k=5)
    >>> labels.shape, model.converged_
    ((10, 5), True)
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **SHARED_RULES,
        **TREE_RULES,
        "n_trees": whole_from(1),
        "leaf_size": whole_from(1),
        "beam_width": whole_from(1),
    }
    # The dual needs the L2 penalty, and could not start from coefficients that have been pruned.
    l1_ratio = 0.0
    warm_start = False
    forest_: Forest

    def __init__(
        self,
        C: float = 1.0,
        *,
        n_trees: int = 3,
        branching: int = 16,
        leaf_size: int = 100,
        beam_width: int = 10,
        prune: float = 0.1,
        hierarchy: Mapping[Name, Name] | None = None,
        separator: str | None = None,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        random_state: RandomState = 0,
        tol: float = 0.05,
        max_iter: int = 500,
        n_jobs: int | None = -1,
        verbose: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.C = C
        self.n_trees = n_trees
        self.branching = branching
        self.leaf_size = leaf_size
        self.beam_width = beam_width
        self.prune = prune
        self.hierarchy = hierarchy
        self.separator = separator
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.checkpoint = checkpoint

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def has_probabilities(self) -> bool:
        return False

    def check_options(self) -> None:
        super().check_options()
        refuse_two_trees(self.hierarchy, self.separator)

    def learns_a_metric(self, statistics: InputStatistics) -> bool:
        is_learned = self.hierarchy is None and self.separator is None
        is_whitened = not statistics.stays_sparse and costs.whitening_is_cheaper(statistics, statistics.n_features)
        return is_learned and is_whitened and statistics.n_classes > self.leaf_size

    def settings_for(self, statistics: InputStatistics) -> Settings:
        settings = super().settings_for(statistics)
        return replace(settings, loss=SquaredHinge(), prune=self.prune, by_node=True, rounds_input=True)

    def _newton_flops(self, statistics: InputStatistics) -> float:
        return costs.label_tree_newton_flops(statistics, self.n_trees)

    def _require_room(self, validated: ValidatedInput, settings: Settings) -> None:
        require_room_for_label_tree(validated.statistics, self.n_trees)

    def _train(
        self, dataset: Dataset, settings: Settings, initial: Coefficients | None, monitor: Monitor
    ) -> ClassShard:
        forest = self._given_forest(dataset)
        if forest is None:  # What is learned serves all the values of C on a path.
            key = Forest, self.n_trees, self.branching, self.leaf_size, settings.seed
            forest, turned = dataset.once(key, lambda: self._learn_forest(dataset, settings.seed))
            dataset = turned or dataset
        model = fit_label_tree(dataset, settings, forest, monitor)
        self.forest_ = forest
        return model

    def _given_forest(self, dataset: Dataset) -> Forest | None:
        if self.hierarchy is None and self.separator is None:
            return None
        labels = as_labels(dataset.input_statistics.classes)
        tree = given_tree(self.hierarchy, self.separator, labels, _is_in_tree(dataset))
        return None if tree is None else Forest.of([tree])

    def _learn_forest(self, dataset: Dataset, seed: int) -> tuple[Forest, Dataset | None]:
        """The trees, and the rows to train them on if those have another basis."""
        classes = np.flatnonzero(_is_in_tree(dataset))
        shape = TreeShape(self.branching, self.leaf_size)
        if len(classes) <= max(self.leaf_size, 2):
            return Forest.of(learn_trees(dataset, classes, shape, [seed])), None
        seeds = np.random.SeedSequence(seed).generate_state(self.n_trees).tolist()
        if not (self.learns_a_metric(dataset.input_statistics) and has_discriminants(dataset)):
            return Forest.of(learn_trees(dataset, classes, shape, seeds)), None
        turned = in_discriminant_basis(dataset)
        return replace(Forest.of(learn_trees(turned, classes, shape, seeds)), inner_weight=DENSE_INNER_WEIGHT), turned

    def _problem_names(self) -> list[Label]:
        return list(range(self.forest_.n_decisions))

    def _n_coef_rows(self) -> int:
        return self.forest_.n_edges

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        check_options(self, {"beam_width": self._rules["beam_width"]})
        return LabelTreeScorer(traits, self.coef_, self.intercept_, self.forest_, int(self.beam_width))


def _is_in_tree(dataset: Dataset) -> np.ndarray:
    """The classes with rows. A 0/1 matrix may have fewer than the two that a tree needs, and then others fill in."""
    is_in_tree = dataset.class_statistics.class_weights > 0
    n_lacking = max(2 - np.count_nonzero(is_in_tree), 0)
    is_in_tree[np.flatnonzero(~is_in_tree)[:n_lacking]] = True
    return is_in_tree
