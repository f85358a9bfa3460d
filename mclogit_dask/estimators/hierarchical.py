"""A tree of softmaxes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar

import numpy as np

from ..dataset.dataset import Dataset
from ..dataset.labels import Label, as_labels
from ..dataset.statistics import InputStatistics
from ..dataset.validated_input import ValidatedInput
from ..training import costs
from ..training.class_shard import ClassShard, Coefficients
from ..training.hierarchy import fit_hierarchy
from ..training.memory_checks import require_room_for_hierarchy
from ..training.monitor import Monitor
from ..training.plan import is_small
from ..training.settings import Settings
from ..trees.clustering import TreeShape, learn_trees
from ..trees.discriminants import has_discriminants, in_discriminant_basis
from ..trees.structure import Name, Tree, given_tree, named_tree
from .base import LinearClassifier
from .class_weights import ClassWeight
from .options import SHARED_RULES, TREE_RULES, RandomState, Rule, check_min_confidence, refuse_two_trees
from .row_scorer import ModelTraits, RowScorer
from .tiled_prediction import predict_tiles
from .tree_scorers import HierarchyScorer


class HierarchicalClassifier(LinearClassifier):
    """One small softmax for each inner node of a tree, on the rows beneath it. Probabilities multiply along the path.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength, as in scikit-learn. `numpy.inf` means no penalty.
    l1_ratio : float, default=0.0
        0 for the L2 penalty, 1 for L1, and between them the elastic net.
    hierarchy : mapping, optional
        `{child: parent}`. A label may be an inner node, and then means "this node and nothing finer".
    separator : str, optional
        Read the tree from labels that are paths, such as "vehicle/car/sedan".
    branching : int, default=32
        With neither, the tree is learned from the class means, with at most this many children per node.
    prune : float, default=0.0
        Drop coefficients that are smaller than this as each task ends. `coef_` is then sparse.
    fit_intercept : bool, default=True
        Intercepts are never penalised.
    class_weight : dict or "balanced", optional
        A factor, by label, for the sample weights of a class's rows.
    warm_start : bool, default=False
        Start from the last fit, which must have had the same classes and number of features.
    random_state : int, RandomState or None, default=0
        The seed of whatever the fit draws. No draw depends on how the rows are chunked.
    tol : float, default=1e-4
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
    nodes_ : ndarray
        The names of all nodes with training rows beneath them, parents first.
    tree_ : Tree
        Which row of `coef_` belongs to which node.
    coef_ : ndarray or sparse matrix, of shape (n_edges, n_features)
        A row for each child of each node that has several. It is CSC if X was sparse.
    intercept_ : ndarray of shape (n_edges,)
    classes_, class_prior_ : ndarray of shape (n_classes,)
        The sorted labels, and their shares of the training weight.
    objective_ : float
        The weighted loss plus the penalty, summed over the nodes.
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
    >>> from mclogit_dask import HierarchicalClassifier
    >>> X = [[3, 1], [3, -1], [-3, 0]] * 20
    >>> y = ["vehicle/car", "vehicle/bus", "animal"] * 20
    >>> model = HierarchicalClassifier(separator="/").fit(X, y)
    >>> model.predict([[3, 1], [3, 0]], min_confidence=0.9).tolist()
    ['vehicle/car', 'vehicle']
    """

    _rules: ClassVar[Mapping[str, Rule]] = {**SHARED_RULES, **TREE_RULES}
    tree_: Tree

    def __init__(
        self,
        C: float = 1.0,
        *,
        l1_ratio: float = 0.0,
        hierarchy: Mapping[Name, Name] | None = None,
        separator: str | None = None,
        branching: int = 32,
        prune: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        warm_start: bool = False,
        random_state: RandomState = 0,
        tol: float = 1e-4,
        max_iter: int = 500,
        n_jobs: int | None = -1,
        verbose: bool = False,
        checkpoint: str | PathLike[str] | None = None,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.hierarchy = hierarchy
        self.separator = separator
        self.branching = branching
        self.prune = prune
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.random_state = random_state
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.checkpoint = checkpoint

    @property
    def nodes_(self) -> np.ndarray:
        return self.tree_.nodes

    def predict(self, X: Any, min_confidence: float | None = None) -> Any:
        """Predict the most probable label, exactly, or the deepest node that is probable enough.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            Anything that `fit` takes. A Dask collection gives a lazy result.
        min_confidence : float, optional
            Walk down through the most probable child while its overall probability is at least this, and give the
            node where the walk stops, or None. A learned tree's groups mean nothing, so it gives a label or None.

        Returns
        -------
        ndarray of shape (n_rows,)
            Of objects, with `min_confidence`.
        """
        if min_confidence is None:
            return super().predict(X)
        check_min_confidence(min_confidence)
        scorer = self.row_scorer(X)
        assert isinstance(scorer, HierarchyScorer)
        is_learned = self.hierarchy is None and self.separator is None
        answer = scorer.confident_labels if is_learned else scorer.confident_nodes
        return predict_tiles(scorer, partial(answer, min_confidence=min_confidence), X, self.n_jobs)

    def predict_node_proba(self, X: Any) -> Any:
        """Give the probability of lying at or beneath each node.

        Parameters
        ----------
        X : of shape (n_rows, n_features)
            As in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_nodes)
            In the order of `nodes_`.
        """
        scorer = self.row_scorer(X)
        assert isinstance(scorer, HierarchyScorer)
        return predict_tiles(scorer, scorer.node_proba, X, self.n_jobs, self.nodes_)

    def check_options(self) -> None:
        super().check_options()
        refuse_two_trees(self.hierarchy, self.separator)

    def settings_for(self, statistics: InputStatistics) -> Settings:
        return replace(super().settings_for(statistics), prune=self.prune, by_node=True)

    def _given_tree(self, classes: np.ndarray, class_weights: np.ndarray) -> Tree | None:
        return given_tree(self.hierarchy, self.separator, as_labels(classes), class_weights > 0)

    def _newton_flops(self, statistics: InputStatistics) -> float:
        of_one_binary_node = costs.newton_flops(statistics.by_class.count, statistics.n_features + 1)
        if not is_small(of_one_binary_node):
            return of_one_binary_node  # No tree could make the fit small, so none is built.
        tree = self._given_tree(statistics.classes, statistics.by_class.class_weights)
        if tree is None:
            return costs.learned_hierarchy_newton_flops(statistics, self.branching)
        return costs.hierarchy_newton_flops(statistics, tree)

    def _require_room(self, validated: ValidatedInput, settings: Settings) -> None:
        require_room_for_hierarchy(validated.statistics)

    def _train(
        self, dataset: Dataset, settings: Settings, initial: Coefficients | None, monitor: Monitor
    ) -> ClassShard:
        tree = self._given_tree(dataset.input_statistics.classes, dataset.class_statistics.class_weights)
        if tree is None:  # One tree serves all the values of C on a path.
            tree = dataset.once((Tree, self.branching, settings.seed), lambda: self._learn_tree(dataset, settings.seed))
        if initial is not None and not tree.has_shape_of(self.tree_):
            initial = None
        model = fit_hierarchy(dataset, settings, tree, initial, monitor)
        self.tree_ = tree
        return model

    def _learn_tree(self, dataset: Dataset, seed: int) -> Tree:
        classes = dataset.class_statistics.present
        if len(classes) > self.branching and has_discriminants(dataset):
            dataset = in_discriminant_basis(dataset)
        (shape,) = learn_trees(dataset, classes, TreeShape(self.branching, leaf_size=self.branching), [seed])
        return named_tree(shape, as_labels(dataset.input_statistics.classes))

    def _problem_names(self) -> list[Label]:
        return self.tree_.names(self.tree_.decision_nodes()).tolist()

    def _n_coef_rows(self) -> int:
        return self.tree_.n_edges

    def _make_scorer(self, traits: ModelTraits) -> RowScorer:
        return HierarchyScorer(traits, self.coef_, self.intercept_, self.tree_)
