"""Metrics from sums that tiles of rows add to, so that one pass gives them all.

A new metric adds its terms in one of `Tally`'s `add_` methods, and its name in the method that reports them.
"""

from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ..dataset.chunk import Chunk
from ..dataset.labels import Label, as_labels
from ..dataset.reading import LabelledRows
from ..estimators.row_scorer import TilePrediction
from ..estimators.scores import Scores
from ..trees.structure import Name, Tree
from .levels import Taxonomy
from .mistakes import Confusions, tile_confusions
from .predictions import TOP, LabelledTile, ModelView, labelled_tiles, sum_over_rows

ECE_BINS = 15
CONFIDENCE_BINS = 100 * ECE_BINS  # Fine enough to draw a curve from.
LEAST_LOG_PROBA = float(np.log(np.finfo(float).eps))  # scikit-learn clips there too.
CUTOFFS = (1, 3, 5)
RANKING_METRICS = tuple(f"{name}_at_{k}" for name in ("precision", "recall", "ndcg") for k in CUTOFFS)


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    hierarchy: Mapping[Name, Name] | None = None,
    separator: str | None = None,
) -> dict[str, float]:
    """Measure a fitted classifier, in one pass that holds no rows × classes matrix.

    Parameters
    ----------
    model : classifier, pipeline or search
        One of this package's, or any with scikit-learn's `predict` and `classes_`.
    X, y, sample_weight
        Held-out rows, in any form that `fit` takes.
    hierarchy : mapping, optional
        A taxonomy of the labels as `{child: parent}`, for any model. By default the one that the model was given.
    separator : str, optional
        Read the taxonomy from labels that are paths, such as "vehicle/car/sedan".

    Returns
    -------
    dict
        With one label per row: `accuracy`, `top5_accuracy`, `macro_f1`, `log_loss`, `brier`, `ece`, and the counts
        `never_predicted` (classes), `unseen_labels` and `unseen_rows`. A row whose label the model never saw is an
        error, and is left out of `log_loss` alone. Metrics that need probabilities are NaN without.

        With a taxonomy, also `accuracy_level_1`, `accuracy_level_2` and so on from the top: the share of rows whose
        label and prediction lie under the same node of that level. A label above a level stands for itself there.

        With a 0/1 matrix as y: `accuracy` (of whole rows), `micro_f1`, `macro_f1`, `log_loss` (the mean over rows and
        labels), `never_predicted`, and `precision_at_k`, `recall_at_k` and `ndcg_at_k` for k of 1, 3 and 5.

    Examples
    --------
    >>> from mclogit_dask import SoftmaxClassifier, evaluate, make_classes
    >>> X, y = make_classes(3000, 20, 10)
    >>> metrics = evaluate(SoftmaxClassifier().fit(X[:2000], y[:2000]), X[2000:], y[2000:])
    >>> metrics["top5_accuracy"] > metrics["accuracy"]
    True
    """
    taxonomy = Taxonomy.for_model(model, hierarchy, separator)
    if taxonomy is None:
        return tally(model, X, y, sample_weight).metrics()
    total = sum_over_rows(_tally_confusions, model, LabelledRows(X, y, sample_weight))
    total.require_rows()
    return total.metrics_with_levels(taxonomy)


def tally(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Tally:
    total = sum_over_rows(tally_chunks, model, LabelledRows(X, y, sample_weight))
    total.require_rows()
    return total


def tally_chunks(chunks: list[Chunk], model: ModelView) -> Tally:
    return Tally(len(model.classes)).add_chunks(chunks, model)


def _tally_confusions(chunks: list[Chunk], model: ModelView) -> ConfusionTally:
    return ConfusionTally(model.classes).add_chunks(chunks, model)


class Tally:
    """Weighted sums over rows. Tallies of different rows add up."""

    def __init__(self, n_classes: int) -> None:
        self.sums: Counter[str] = Counter()
        self.unseen: Counter[Label] = Counter()  # The rows of each label that the model lacks.
        self.by_class = np.zeros((3, n_classes))  # The weight that is in the class, is predicted to be, and both.
        self.by_confidence = np.zeros((3, CONFIDENCE_BINS))  # The weight, its confidence, and how much is right.

    def __iadd__(self, other: Self) -> Self:
        self.sums.update(other.sums)
        self.unseen.update(other.unseen)
        self.by_class += other.by_class
        self.by_confidence += other.by_confidence
        return self

    def add_chunks(self, chunks: list[Chunk], model: ModelView) -> Self:
        for chunk in chunks:
            self.add_chunk(chunk, model)
        return self

    def add_chunk(self, chunk: Chunk, model: ModelView) -> None:
        for tile in labelled_tiles(chunk, model):
            self.add_tile(tile, model.tree)

    def add_tile(self, tile: LabelledTile, tree: Tree | None) -> None:
        """The tile's probabilities are overwritten."""
        if not isinstance(tile.truth, np.ndarray):
            self.add_many_labels(tile)
            return
        self.unseen.update(tile.given_labels((tile.truth < 0) & (tile.sample_weight > 0)))
        self.add_one_label(tile.prediction, tile.truth, tile.sample_weight)
        if tree is not None:
            self.add_tree_distances(tree, tile.prediction.ranked[:, 0], tile.truth, tile.sample_weight)

    def require_rows(self) -> None:
        if not self.sums["weight"]:
            raise ValueError("There are no rows with weight to evaluate. Pass at least one.")

    def _add(self, sample_weight: np.ndarray, **per_row: np.ndarray) -> None:
        self.sums.update({name: sample_weight @ values for name, values in per_row.items()})

    # One label per row

    def add_one_label(self, prediction: TilePrediction, truth: np.ndarray, sample_weight: np.ndarray) -> None:
        """`truth` is -1 for a label that the model lacks."""
        best = prediction.ranked[:, 0]
        is_seen = truth >= 0
        is_right = best == truth
        self._add(sample_weight, weight=np.ones(len(truth)), seen=is_seen, right=is_right)
        if prediction.ranked.shape[1] > 1:
            self._add(sample_weight, top=(prediction.ranked == truth[:, None]).any(axis=1))
        actual, predicted, both = self.by_class
        np.add.at(actual, truth, sample_weight * is_seen)
        np.add.at(predicted, best, sample_weight)
        np.add.at(both, best, sample_weight * is_right)
        if prediction.sigmoid_sums is not None:
            self._add(sample_weight, sigmoids=prediction.sigmoid_sums, squared_sigmoids=prediction.sigmoid_sums**2)
        if prediction.log_proba is not None:
            self._add_probabilities(prediction.log_proba, best, truth, sample_weight)

    def _add_probabilities(
        self, scores: Scores, best: np.ndarray, truth: np.ndarray, sample_weight: np.ndarray
    ) -> None:
        """`scores` are log-probabilities, and are overwritten."""
        rows = np.arange(len(truth))
        is_seen = truth >= 0
        self._add(sample_weight * is_seen, log_loss=_clipped_loss(scores.at(rows, truth)))
        scores.exponentiate()
        true_proba = scores.at(rows, truth).astype(float) * is_seen
        self._add(sample_weight, brier=scores.row_sums(np.square) - 2 * true_proba + 1)

        confidence = scores.at(rows, best).astype(float)
        bins = np.clip(np.ceil(confidence * CONFIDENCE_BINS).astype(int) - 1, 0, CONFIDENCE_BINS - 1)
        bin_weights, bin_confidences, bin_right = self.by_confidence
        np.add.at(bin_weights, bins, sample_weight)
        np.add.at(bin_confidences, bins, sample_weight * confidence)
        np.add.at(bin_right, bins, sample_weight * (best == truth))

    def add_tree_distances(self, tree: Tree, best: np.ndarray, truth: np.ndarray, sample_weight: np.ndarray) -> None:
        is_mistake = (best != truth) & (truth >= 0) & (tree.class_nodes[truth] >= 0)
        distances = tree.distances(best[is_mistake], truth[is_mistake])
        self._add(sample_weight[is_mistake], tree_errors=np.ones(len(distances)), tree_edges=distances)

    def _one_label_metrics(self) -> dict[str, float]:
        n_classes = self.by_class.shape[1]
        bin_weights, bin_confidences, bin_right = self.reliability()
        ece = abs(bin_confidences - bin_right).sum() / bin_weights.sum() if bin_weights.any() else np.nan
        f1_scores = self._f1_scores()
        return {
            "accuracy": self._mean("right"),
            f"top{TOP}_accuracy": self._mean("top"),
            "macro_f1": float(f1_scores.sum() / (len(f1_scores) + len(self.unseen))),
            "log_loss": self._mean("log_loss", over="seen"),
            "brier": self._mean("brier") / (2 if n_classes == 2 else 1),  # scikit-learn halves it too.
            "ece": float(ece),
            "never_predicted": self._count_never_predicted(),
            "unseen_labels": len(self.unseen),
            "unseen_rows": self.unseen.total(),
        }

    # Several labels per row

    def add_many_labels(self, tile: LabelledTile) -> None:
        truth = tile.truth
        marked = tile.prediction.marked
        sample_weight = tile.sample_weight
        assert isinstance(truth, sp.csr_array) and marked is not None
        for sums, marks in zip(self.by_class, (truth, marked, truth * marked), strict=True):
            np.add.at(sums, marks.indices, sample_weight.repeat(np.diff(marks.indptr)))
        self._add(sample_weight, weight=np.ones(len(sample_weight)), right=(marked != truth).sum(axis=1) == 0)
        self._add_ranking(tile.hits(), truth, sample_weight)
        if tile.prediction.log_proba is not None:
            self._add(sample_weight, log_loss=_mean_binary_losses(tile.prediction.log_proba, truth))

    def _add_ranking(self, hits: np.ndarray, truth: sp.csr_array, sample_weight: np.ndarray) -> None:
        """A row without labels has a recall and an nDCG of zero."""
        n_true = np.maximum(np.diff(truth.indptr), 1)
        discounts = 1 / np.log2(np.arange(hits.shape[1]) + 2)
        for k in CUTOFFS:
            best_possible = discounts.cumsum()[np.minimum(n_true, k) - 1]
            per_row = {
                f"precision_at_{k}": hits[:, :k].mean(axis=1),
                f"recall_at_{k}": hits[:, :k].sum(axis=1) / n_true,
                f"ndcg_at_{k}": hits[:, :k] @ discounts[:k] / best_possible,
            }
            self._add(sample_weight, **per_row)

    def _many_label_metrics(self) -> dict[str, float]:
        actual, predicted, both = self.by_class
        return {
            "accuracy": self._mean("right"),
            "micro_f1": float(2 * both.sum() / ((actual + predicted).sum() or 1)),
            "macro_f1": float(self._f1_scores().sum() / len(actual)),
            **{name: self._mean(name) for name in RANKING_METRICS},
            "log_loss": self._mean("log_loss"),
            "never_predicted": self._count_never_predicted(),
        }

    # Results

    def metrics(self) -> dict[str, float]:
        return self._one_label_metrics() if "seen" in self.sums else self._many_label_metrics()

    def particulars(self) -> dict[str, float]:
        """What only one strategy has, and NaN for the others."""
        mean = self._mean("sigmoids")
        return {
            "sigmoid_sum_mean": mean,
            "sigmoid_sum_std": float(np.sqrt(np.maximum(self._mean("squared_sigmoids") - mean**2, 0))),
            "tree_distance": self._mean("tree_edges", over="tree_errors"),
        }

    def reliability(self, bins: int = ECE_BINS) -> np.ndarray:
        """`by_confidence` in fewer bins of equal width."""
        return in_fewer_bins(self.by_confidence, bins)

    def _mean(self, name: str, over: str = "weight") -> float:
        return float(self.sums[name] / self.sums[over]) if name in self.sums and self.sums[over] else np.nan

    def _f1_scores(self) -> np.ndarray:
        """Those of the classes that occur or are predicted."""
        actual, predicted, both = self.by_class
        either = actual + predicted
        return 2 * both[either > 0] / either[either > 0]

    def _count_never_predicted(self) -> int:
        _, predicted, _ = self.by_class
        return int(np.count_nonzero(predicted == 0))


class ConfusionTally(Tally):
    """A tally that also keeps the pairs of classes that are confused, of which there may be as many as rows."""

    def __init__(self, classes: np.ndarray) -> None:
        super().__init__(len(classes))
        self.classes = classes
        self.confusions: Confusions = Counter()

    def __iadd__(self, other: Self) -> Self:
        self.confusions.update(other.confusions)
        return super().__iadd__(other)

    def add_tile(self, tile: LabelledTile, tree: Tree | None) -> None:
        self.confusions.update(tile_confusions(tile, self.classes))
        super().add_tile(tile, tree)

    def metrics_with_levels(self, taxonomy: Taxonomy | None) -> dict[str, float]:
        if taxonomy is None:
            return self.metrics()
        return self.metrics() | taxonomy.accuracies(as_labels(self.classes), self.confusions, self.sums["weight"])


def in_fewer_bins(by_confidence: np.ndarray, bins: int = ECE_BINS) -> np.ndarray:
    return np.add.reduceat(by_confidence, np.arange(bins) * CONFIDENCE_BINS // bins, axis=1)


def _clipped_loss(log_proba: np.ndarray) -> np.ndarray:
    return -np.maximum(log_proba, LEAST_LOG_PROBA)


def _loss_if_absent(log_proba: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return _clipped_loss(np.log(-np.expm1(log_proba)))


def _mean_binary_losses(log_proba: Scores, truth: sp.csr_array) -> np.ndarray:
    """Each row's log loss, as the mean over labels: that of having none, corrected for those that it has."""
    n_rows, n_labels = truth.shape
    rows, labels = truth.nonzero()
    of_present = log_proba.at(rows, labels)
    corrections = _clipped_loss(of_present).astype(float) - _loss_if_absent(of_present)
    return (log_proba.row_sums(_loss_if_absent) + np.bincount(rows, corrections, n_rows)) / n_labels
