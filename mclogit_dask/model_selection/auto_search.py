"""The automatic choice of text features, strategy and C.

One label tree is many times cheaper than any other model, and ranks features as they do. So it chooses the features.
Each strategy that is affordable on those then moves its C for as long as that helps, and the best of them wins.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from sklearn.base import clone

from ..dataset.dask_input import is_lazy
from ..dataset.reading import LabelledRows
from ..dataset.validated_input import ValidatedInput
from ..estimators.base import LinearClassifier
from ..estimators.hierarchical import HierarchicalClassifier
from ..estimators.label_tree import LabelTreeClassifier
from ..estimators.ovr import OvRClassifier
from ..estimators.softmax import SoftmaxClassifier
from ..execution.context import execution
from ..execution.executor import Executor
from ..preprocessing import TableEncoder
from ..preprocessing.frames import Frame
from .auto_costs import affordable_trees
from .auto_features import TextSample
from .auto_race import CLEARLY_BEHIND, Candidate, Encoding, fall_in_log_loss, lead
from .grid import default_grid, penalised_variances
from .walk import with_options

# Of strategies that do equally well, the earlier is taken.
CLASSIFIERS: dict[str, type[LinearClassifier]] = {
    "softmax": SoftmaxClassifier,
    "ovr": OvRClassifier,
    "hierarchical": HierarchicalClassifier,
    "label-tree": LabelTreeClassifier,
}
MULTILABEL_STRATEGIES = ("ovr", "label-tree")
TREE_OPTIONS = ("hierarchy", "separator", "branching")
# A strategy is tried if a fit takes at most so many seconds, or so many times as long as the cheapest one's.
CHEAP_SECONDS = 0.5
MOST_COST_RATIO = 2
# These three are in chance differences: what richer features, another C and a later strategy must gain.
FEATURES_GAIN = 0.25
C_GAIN = 0.5
STRATEGY_GAIN = 1.0
LOG_LOSS_GAIN = 0.01
HINGE_SCORE_VARIANCE = 1.5  # The prior variance of a score at which a hinge starts. See `grid`.
MOST_STEPS = 6  # Of C in one direction.
# Further up, the margins on sparse rows are all but hard. Nothing changes but the time, which grows tenfold a step.
MOST_SPARSE_HINGE_STEPS = 2

Announce = Callable[[str], None]


@dataclass(frozen=True)
class Constraints:
    """What the user has settled.

    Attributes
    ----------
    strategies : those that may be chosen.
    options : parameters of the classifiers, each of which holds for every strategy that has it.
    fixed_features : those of the encoder's parameters that must stay as they are.
    """

    strategies: Sequence[str]
    options: Mapping[str, Any]
    fixed_features: Sequence[str] = ()
    cv: int | None = None


class RawTable(NamedTuple):
    """The rows before they were encoded, and the encoder with which the choice starts."""

    frame: Frame
    encoder: TableEncoder


class Attempt(NamedTuple):
    """A candidate that was tried. It scored `score` on so many held-out rows."""

    strategy: str
    word_ngrams: Any
    char_ngrams: Any
    C: float
    score: float
    rows: int
    seconds: float


class Choice(NamedTuple):
    strategy: str
    classifier: LinearClassifier  # Unfitted.
    encoder: TableEncoder | None  # Fitted.
    X: Any  # Encoded.
    metric: str
    attempts: list[Attempt]


def contenders(strategies: Sequence[str], options: Mapping[str, Any], multilabel: bool) -> list[str]:
    """A hierarchy is for those who ask for one, since only it can answer with an inner node."""
    suiting = [name for name in strategies if name in MULTILABEL_STRATEGIES or not multilabel]
    if not suiting:
        raise ValueError(f"y has several labels per row, which only {MULTILABEL_STRATEGIES} can learn.")
    asks_for_tree = any(options.get(name) is not None for name in TREE_OPTIONS)
    if len(suiting) == 1 or asks_for_tree or math.isinf(options.get("C", 1)):
        return suiting[:1]
    return [name for name in suiting if name != "hierarchical"]


def choose(rows: LabelledRows, table: RawTable | None, constraints: Constraints, announce: Announce) -> Choice:
    """`rows` are encoded: from `table`, if there is one. `announce` is told what is being tried."""
    with execution(constraints.options.get("n_jobs", -1), is_lazy(rows.X)) as executor:
        return _Search(executor, rows, constraints, announce).run(table)


class _Search:
    def __init__(self, executor: Executor, rows: LabelledRows, constraints: Constraints, announce: Announce) -> None:
        self.executor = executor
        self.rows = rows
        self.constraints = constraints
        self.announce = announce
        self.seed: int = constraints.options.get("random_state", 0)
        self.strategies = list(constraints.strategies)
        # Both are by the candidate's number. An attempt is all that is kept of one that is out of the race.
        self.candidates: dict[int, Candidate] = {}
        self.attempts: dict[int, Attempt] = {}
        self.numbers = count()

    def run(self, table: RawTable | None) -> Choice:
        encoding = self._encoding(table.encoder if table else None, self.rows.X)
        self.strategies = contenders(
            self.strategies, self.constraints.options, encoding.validated.statistics.multilabel
        )
        self._classifier(self.strategies[0], encoding).check_input(encoding.validated)
        scout = self._scout(encoding)
        del encoding  # Its rows go as soon as richer features win.
        if table and scout.encoding.folds:
            scout = self._with_best_features(scout, table)
        winner = self._best_strategy(scout)
        self._record()
        encoding = winner.encoding
        attempts = [self.attempts[number] for number in sorted(self.attempts)]
        return Choice(winner.strategy, winner.model, encoding.encoder, encoding.X, encoding.metric, attempts)

    # Features

    def _encoding(self, encoder: TableEncoder | None, X: Any) -> Encoding:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The final fit gives them.
            encoding = Encoding(encoder, X, ValidatedInput(self.executor, X, self.rows.y, self.rows.sample_weight))
        encoding.split(self.constraints.cv, self.seed, self.constraints.options.get("class_weight"))
        return encoding

    def _with_best_features(self, leader: Candidate, table: RawTable) -> Candidate:
        sample = TextSample(table.frame, table.encoder, leader.encoding.validated.statistics.n_rows)
        for name in sample.additions(self.constraints.fixed_features):
            value = sample.richest_that_fits(name, leader.encoding.size)
            if value is not None:
                leader = self._with_addition(leader, table.frame, {name: value})
        return leader

    def _with_addition(self, leader: Candidate, frame: Frame, addition: dict[str, int]) -> Candidate:
        self.announce("encoding")
        encoder = clone(leader.encoding.encoder).set_params(**addition)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # The first encoder has given them.
            encoding = self._encoding(encoder, encoder.fit_transform(frame))
        challenger = self._scout(encoding)
        has_room = any(map(encoding.size.has_room_for, self.strategies))
        wins = has_room and self._lead(challenger, leader) > FEATURES_GAIN
        loser = leader if wins else challenger
        self._record(but=challenger if wins else leader)
        loser.encoding.validated.release()
        return challenger if wins else leader

    # Strategy and C

    def _best_strategy(self, scout: Candidate) -> Candidate:
        encoding = scout.encoding
        first, *others = self._affordable(encoding)
        if not encoding.folds:
            return self._candidate(first, encoding)
        leader = self._tuned_tree(scout) if first == "label-tree" else self._tuned(self._candidate(first, encoding))
        for strategy in others:
            challenger = self._tuned_tree(scout) if strategy == "label-tree" else self._candidate(strategy, encoding)
            # A step of C seldom makes up for as much as twice a clear gap.
            if strategy != "label-tree" and self._lead(challenger, leader) > -2 * CLEARLY_BEHIND:
                challenger = self._tuned(challenger)
            if self._lead(challenger, leader) > STRATEGY_GAIN:
                leader = challenger
        return leader

    def _affordable(self, encoding: Encoding) -> list[str]:
        size = encoding.size
        strategies = self.strategies
        if size.is_one_leaf and not size.sparse:
            strategies = [name for name in strategies if name != "label-tree"] or strategies
        strategies = [name for name in strategies if size.has_room_for(name)] or [min(strategies, key=size.seconds)]
        most_seconds = max(CHEAP_SECONDS, MOST_COST_RATIO * min(map(size.seconds, strategies)))
        return [name for name in strategies if size.seconds(name) <= most_seconds]

    def _tuned_tree(self, scout: Candidate) -> Candidate:
        """C is chosen on one tree. More are then added, as far as the model stays of a reasonable size."""
        scout = self._tuned(scout)
        model = self._classifier("label-tree", scout.encoding).set_params(C=scout.model.C)
        if "n_trees" not in self.constraints.options and not scout.encoding.size.is_one_leaf:
            scout.mean(scout.encoding.metric, 1)
            model.set_params(n_trees=affordable_trees(scout.n_coefficients))
        if scout.encoding.size.is_one_leaf and "leaf_size" not in self.constraints.options:
            scout.model = model  # So few classes make one tree, however many are asked for.
            return scout
        return self._entered(Candidate("label-tree", model, scout.encoding, self.seed))

    def _tuned(self, start: Candidate) -> Candidate:
        """The candidate with the best C on a ladder of 1, 3, 10, 30 and so on."""
        if "C" in self.constraints.options:
            return start
        leader = start
        is_sparse_hinge = start.encoding.size.sparse and not start.model.has_probabilities
        most_steps = {10**0.5: MOST_SPARSE_HINGE_STEPS if is_sparse_hinge else MOST_STEPS, 10**-0.5: MOST_STEPS}
        for factor, n_steps in most_steps.items():
            for _ in range(n_steps):
                model = clone(leader.model).set_params(C=_on_ladder(leader.model.C * factor))
                challenger = self._entered(Candidate(leader.strategy, model, leader.encoding, self.seed))
                if not self._has_better_C(challenger, leader):
                    break
                leader = challenger
            if leader is not start:
                break
        return leader

    def _has_better_C(self, challenger: Candidate, leader: Candidate) -> bool:
        if leader.model.has_probabilities:
            self._announce(challenger)
            return fall_in_log_loss(challenger, leader) > LOG_LOSS_GAIN
        return self._lead(challenger, leader) > C_GAIN

    def _lead(self, challenger: Candidate, leader: Candidate) -> float:
        self._announce(challenger)
        return lead(challenger, leader)

    # Candidates

    def _scout(self, encoding: Encoding) -> Candidate:
        model = self._classifier("label-tree", encoding).set_params(n_trees=1)
        if "label-tree" not in self.strategies:  # The user's C, tree and so on are meant for another model.
            plain = LabelTreeClassifier(n_trees=1, prune=encoding.size.prune, class_weight=model.class_weight)
            model = plain.set_params(C=_first_C(plain, encoding), n_jobs=model.n_jobs)
        return self._entered(Candidate("label-tree", model, encoding, self.seed))

    def _candidate(self, strategy: str, encoding: Encoding) -> Candidate:
        return self._entered(Candidate(strategy, self._classifier(strategy, encoding), encoding, self.seed))

    def _classifier(self, strategy: str, encoding: Encoding) -> LinearClassifier:
        options = self.constraints.options
        model = CLASSIFIERS[strategy]()
        if strategy == "label-tree":
            model.set_params(prune=encoding.size.prune)
        if strategy == "ovr" and encoding.size.sparse:
            model.set_params(loss="squared_hinge")
        with_options(model, **options).check_options()
        return model if "C" in options else model.set_params(C=_first_C(model, encoding))

    # The record

    def _entered(self, candidate: Candidate) -> Candidate:
        self.candidates[next(self.numbers)] = candidate
        return candidate

    def _announce(self, candidate: Candidate) -> None:
        self.announce(f"trying {candidate.strategy} with C={candidate.model.C:g}")

    def _record(self, but: Candidate | None = None) -> None:
        """Note the candidates that were measured, and let go of their rows."""
        self.attempts |= {number: _attempt(done) for number, done in self.candidates.items() if done.by_fold}
        self.candidates = {number: kept for number, kept in self.candidates.items() if kept is but}


def _attempt(candidate: Candidate) -> Attempt:
    encoder = candidate.encoding.encoder
    has_text = encoder is not None and "text" in encoder.kinds_.values()
    return Attempt(
        strategy=candidate.strategy,
        word_ngrams=encoder.word_ngrams if encoder and has_text else None,
        char_ngrams=encoder.char_ngrams if encoder and has_text else None,
        C=candidate.model.C,
        score=candidate.mean(candidate.encoding.metric, len(candidate.by_fold)),
        rows=candidate.n_held_out,
        seconds=candidate.seconds,
    )


def _first_C(model: LinearClassifier, encoding: Encoding) -> float:
    """Where the scale of the features suggests that the search begin."""
    statistics = encoding.validated.statistics
    if model.has_probabilities or model.l1_ratio:
        return _on_ladder(default_grid(statistics, 1, model)[0])
    variance = penalised_variances(statistics, model).sum()
    mean_weight = statistics.by_class.weight / statistics.by_class.count
    return _on_ladder(HINGE_SCORE_VARIANCE / variance / mean_weight)


def _on_ladder(C: float) -> float:
    """The nearest of 1, 3, 10, 30 and so on, which are easy to type again."""
    exponent, is_odd = divmod(round(2 * math.log10(C)), 2)
    return float(f"{3 if is_odd else 1}e{exponent}")
