"""Metrics from sums that tiles of rows add to, so that one pass gives them all."""

from collections import Counter
from typing import Any, Self

import numpy as np

from ..dataset.chunk import Chunk
from .predictions import TOP, Opinion, Reader, sum_over_rows

ECE_BINS = 15
CONFIDENCE_BINS = 100 * ECE_BINS  # fine enough to draw a curve from
LEAST_LOG_PROBA = float(np.log(np.finfo(float).eps))  # where scikit-learn clips
PRECISION_AT = (1, 3, 5)


def evaluate(model: Any, X: Any, y: Any, sample_weight: Any = None) -> dict[str, Any]:
    """Metrics of a fitted classifier or pipeline, from one pass that holds no rows × classes matrix.

    With one label per row: `accuracy`, `top5_accuracy`, `macro_f1`, `log_loss`, `brier`, `ece`, and the
    counts `never_predicted` (classes), `unseen_labels` and `unseen_rows`. A row whose label the model never
    saw is an error, and is left out of `log_loss` alone. Metrics that need probabilities are NaN without.

    With a 0/1 matrix as y: `accuracy` (of whole rows), `micro_f1`, `macro_f1`, `precision_at_1`, `_3` and
    `_5`, `log_loss` (the mean over rows and labels) and `never_predicted`.
    """
    return tally(model, X, y, sample_weight).metrics()


def tally(model: Any, X: Any, y: Any, sample_weight: Any = None) -> "Tally":
    total = sum_over_rows(tally_chunks, model, X, y, sample_weight)
    if not total.sums["weight"]:
        raise ValueError("There are no rows with weight to evaluate. Pass at least one.")
    return total


def tally_chunks(chunks: list[Chunk], reader: Reader) -> "Tally":
    model = reader.model
    total = Tally(len(model.classes_))
    for chunk in filter(len, chunks):
        weights, truth = chunk.row_weights(), None
        for rows, opinion in reader(chunk):
            if opinion.marked is not None:
                total.add_many_labels(opinion, _indicators(chunk.rows(rows), model.classes_), weights[rows])
                continue
            if truth is None:
                truth = chunk.positions_in(model.classes_)
                total.unseen.update(chunk.classes[chunk.labels[(truth < 0) & (weights > 0)]].tolist())
            total.add_one_label(opinion, truth[rows], weights[rows])
            if hasattr(getattr(model, "tree_", None), "class_nodes"):
                total.add_tree_distances(model.tree_, opinion.ranked[:, 0], truth[rows], weights[rows])
    return total


class Tally:
    """Weighted sums over rows. Tallies of different rows add up."""

    def __init__(self, n_classes: int) -> None:
        self.sums: Counter[str] = Counter()
        self.unseen: Counter[Any] = Counter()  # rows per label that the model lacks
        self.by_class = np.zeros((3, n_classes))  # actual, predicted, both
        self.by_confidence = np.zeros((3, CONFIDENCE_BINS))  # rows, their confidence, those that are right

    def __iadd__(self, other: "Tally") -> Self:
        self.sums.update(other.sums)
        self.unseen.update(other.unseen)
        self.by_class += other.by_class
        self.by_confidence += other.by_confidence
        return self

    def _add(self, weights: np.ndarray, **per_row: np.ndarray) -> None:
        self.sums.update({name: weights @ values for name, values in per_row.items()})

    def add_one_label(self, opinion: Opinion, truth: np.ndarray, weights: np.ndarray) -> None:
        """`truth` is -1 for a label that the model lacks."""
        rows, first, seen = np.arange(len(truth)), opinion.ranked[:, 0], truth >= 0
        right = first == truth
        self._add(weights, weight=np.ones(len(rows)), seen=seen, right=right)
        if opinion.ranked.shape[1] > 1:
            self._add(weights, top=(opinion.ranked == truth[:, None]).any(axis=1))
        for sums, classes, counted in zip(self.by_class, (truth, first, first), (seen, 1, right), strict=True):
            np.add.at(sums, classes, weights * counted)
        if opinion.sigmoid_sums is not None:
            self._add(weights, sigmoids=opinion.sigmoid_sums, squared_sigmoids=opinion.sigmoid_sums**2)
        if (values := opinion.log_proba) is None:
            return
        self._add(weights * seen, log_loss=-np.maximum(values[rows, truth], LEAST_LOG_PROBA))
        proba = np.exp(values, out=values)
        confidence, own = proba[rows, first].astype(float), proba[rows, truth].astype(float) * seen
        self._add(weights, brier=np.einsum("ik,ik->i", proba, proba) - 2 * own + 1)
        bins = np.clip(np.ceil(confidence * CONFIDENCE_BINS).astype(int) - 1, 0, CONFIDENCE_BINS - 1)
        for sums, counted in zip(self.by_confidence, (1, confidence, right), strict=True):
            np.add.at(sums, bins, weights * counted)

    def add_many_labels(self, opinion: Opinion, truth: np.ndarray, weights: np.ndarray) -> None:
        """`truth` is boolean (rows, labels)."""
        marked, hits = opinion.marked, np.take_along_axis(truth, opinion.ranked, 1)
        self.by_class += [weights @ marks for marks in (truth, marked, truth & marked)]
        self._add(weights, weight=np.ones(len(truth)), right=np.all(marked == truth, axis=1))
        self._add(weights, **{f"precision_at_{k}": hits[:, :k].mean(axis=1) for k in PRECISION_AT})
        if (log_proba := opinion.log_proba) is not None:
            with np.errstate(divide="ignore"):
                own = np.where(truth, log_proba, np.log(-np.expm1(log_proba)))
            self._add(weights, log_loss=-np.maximum(own, LEAST_LOG_PROBA).mean(axis=1, dtype=float))

    def add_tree_distances(self, tree: Any, first: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> None:
        wrong = (first != truth) & (truth >= 0) & (tree.class_nodes[truth] >= 0)
        a, b = tree.class_nodes[first[wrong]], tree.class_nodes[truth[wrong]]
        edges = np.zeros(len(a))
        while (apart := a != b).any():  # parents come first, so the later node is never the common ancestor
            a, b = np.minimum(a, b), np.where(apart, tree.parents[np.maximum(a, b)], a)
            edges += apart
        self._add(weights[wrong], tree_errors=np.ones(len(a)), tree_edges=edges)

    def _mean(self, name: str, over: str = "weight") -> float:
        return float(self.sums[name] / self.sums[over]) if name in self.sums and self.sums[over] else np.nan

    def reliability(self, bins: int = ECE_BINS) -> np.ndarray:
        """`by_confidence` in fewer bins of equal width."""
        return np.add.reduceat(self.by_confidence, np.arange(bins) * CONFIDENCE_BINS // bins, axis=1)

    def metrics(self) -> dict[str, Any]:
        actual, predicted, both = self.by_class
        either = actual + predicted
        f1_sum = float((2 * both[either > 0] / either[either > 0]).sum())
        never_predicted = int(np.count_nonzero(predicted == 0))
        if "seen" not in self.sums:
            return {
                "accuracy": self._mean("right"),
                "micro_f1": float(2 * both.sum() / (either.sum() or 1)),
                "macro_f1": f1_sum / len(either),
                **{f"precision_at_{k}": self._mean(f"precision_at_{k}") for k in PRECISION_AT},
                "log_loss": self._mean("log_loss"),
                "never_predicted": never_predicted,
            }
        weight, confidence, right = self.reliability()
        return {
            "accuracy": self._mean("right"),
            f"top{TOP}_accuracy": self._mean("top"),
            "macro_f1": f1_sum / (int(np.count_nonzero(either)) + len(self.unseen)),
            "log_loss": self._mean("log_loss", over="seen"),
            "brier": self._mean("brier") / (2 if len(either) == 2 else 1),  # as in scikit-learn
            "ece": float(abs(confidence - right).sum() / weight.sum()) if weight.any() else np.nan,
            "never_predicted": never_predicted,
            "unseen_labels": len(self.unseen),
            "unseen_rows": self.unseen.total(),
        }

    def particulars(self) -> dict[str, float]:
        """What only one strategy has; NaN for the others."""
        mean = self._mean("sigmoids")
        return {
            "sigmoid_sum_mean": mean,
            "sigmoid_sum_std": float(np.sqrt(np.maximum(self._mean("squared_sigmoids") - mean**2, 0))),
            "tree_distance": self._mean("tree_edges", over="tree_errors"),
        }


def _indicators(chunk: Chunk, classes: np.ndarray) -> np.ndarray:
    if chunk.starts is None:
        raise ValueError("y has one label per row, but the model was fitted on a 0/1 matrix. Pass such a matrix.")
    return chunk.indicators(classes)
