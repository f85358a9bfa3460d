"""Finding the scaling of a model's scores that has the least log loss on held-out rows.

With one label per row that is a temperature (Guo, Pleiss, Sun and Weinberger, "On calibration of modern neural
networks", 2017). With several it is Platt's slope and offset, which all the labels share.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..dataset.chunk import Chunk
from ..estimators.row_scorer import RowScorer
from ..execution.executor import Recipe
from .calibrated_scorer import Scaling, log_softmax_of_scored
from .trial import Trial, count_rows

LIMIT = 1e6  # Of the temperature and of its inverse.
PRECISION = 1e-3  # Of the last Newton step, which leaves an error of about its square.
# One wrong row costs at least this much log loss. Without one the loss has no minimum, and the search stops here
# rather than claim certainty.
LEAST_LOSS = math.log(2)
# One step multiplies the inverse temperature by a factor between these.
LEAST_FACTOR = 0.2
MOST_FACTOR = 10
MOST_PASSES = 50
MOST_KEPT_SCORES = 5e7  # Of five to nine bytes each. With more, every pass scores the rows again.


@dataclass
class LossSums:
    """The log loss, and its derivatives as each scaled logit z becomes (1 + t) z + u."""

    loss: float
    gradient: np.ndarray  # By t and u.
    hessian: np.ndarray
    n_scored: int  # Rows whose label the model scored. With several labels per row, such (row, label) pairs.
    n_missed: int  # Those that a search did not reach.
    n_rows: int

    @staticmethod
    def zero() -> LossSums:
        return LossSums(0.0, np.zeros(2), np.zeros((2, 2)), 0, 0, 0)

    def __iadd__(self, other: LossSums) -> LossSums:
        return LossSums(*(own + added for own, added in zip(vars(self).values(), vars(other).values(), strict=True)))


Pass = Callable[[Scaling], LossSums]


def fit_scaling(scorer: RowScorer, trials: list[Trial], fewest_rows: int | None = None) -> Scaling:
    """One scaling for the trials' models, which are like `scorer`.

    With fewer rows to learn from than `fewest_rows`, scores keep their scale. Without that option, to have none is an
    error.
    """
    passes = [_pass_over(trial, MOST_KEPT_SCORES / len(trials)) for trial in trials]

    def run_pass(scaling: Scaling) -> LossSums:
        sums = LossSums.zero()
        for pass_over_trial in passes:
            sums += pass_over_trial(scaling)
        return sums

    scaling = Scaling(1.0)
    first = run_pass(scaling)
    if fewest_rows is None and not first.n_scored:
        raise ValueError("No row has a label that the model was trained on. Pass held-out rows of its classes.")
    if first.n_scored >= (fewest_rows or 1):
        search = _search_slope_and_offset if scorer.traits.multilabel else _search_temperature
        scaling = search(run_pass, first)
    if scorer.scores_all_classes:
        return scaling
    # Every class gets the floor, so the misses are spread over them all. Half a miss is added, so that no class is
    # ever impossible.
    n_rows = first.n_rows if scorer.traits.multilabel else first.n_scored + first.n_missed
    return scaling._replace(floor=(first.n_missed + 0.5) / ((n_rows + 1) * len(scorer.traits.classes)))


def _search_temperature(run_pass: Pass, sums: LossSums) -> Scaling:
    """Newton's method on the inverse temperature, in which the loss is convex, within a shrinking bracket."""
    low = 1 / LIMIT
    high = LIMIT
    inverse = 1.0
    while high > low * (1 + PRECISION):
        slope = sums.gradient[0]
        step = -slope / max(sums.hessian[0, 0], 1e-30)
        if slope <= 0:
            step = min(step, (LEAST_LOSS - sums.loss) / min(slope, -1e-30))
        if abs(step) < PRECISION:
            return Scaling(float(1 / (inverse * (1 + step))))
        if step > 0:
            low = inverse
        else:
            high = inverse
        inverse *= min(max(1 + step, LEAST_FACTOR), MOST_FACTOR)
        if not low < inverse < high:
            inverse = math.sqrt(low * high)
        sums = run_pass(Scaling(1 / inverse))
    return Scaling(float(1 / inverse))


def _search_slope_and_offset(run_pass: Pass, sums: LossSums) -> Scaling:
    """Newton's method, with steps halved until the loss falls. The slope stays positive, so the ranking holds."""
    scaling = Scaling(1.0)
    step_size = 1.0
    for _ in range(MOST_PASSES):
        step = step_size * np.linalg.lstsq(sums.hessian, -sums.gradient)[0]
        if abs(step).max() < PRECISION or sums.loss < LEAST_LOSS:
            break
        factor = np.clip(1 + step[0], max(LEAST_FACTOR, scaling.temperature / LIMIT), MOST_FACTOR)
        if factor != 1 + step[0]:  # The best offset for the slope that is allowed.
            step[1] = -step_size * (sums.gradient[1] + sums.hessian[0, 1] * (factor - 1)) / sums.hessian[1, 1]
        trial = Scaling(float(scaling.temperature / factor), float(scaling.offset * factor + step[1]))
        trial_sums = run_pass(trial)
        fall = sums.loss - trial_sums.loss
        if fall > 0:
            scaling = trial
            sums = trial_sums
        if abs(fall) < PRECISION**2 * sums.loss:
            break
        step_size = 1.0 if fall > 0 else step_size / 2
    return scaling


class _ScoredTile(NamedTuple):
    logits: np.ndarray  # (rows, columns)
    is_scored: np.ndarray
    true_rows: np.ndarray  # With the next, where the logits of the true labels are.
    true_columns: np.ndarray
    n_missed: int
    multilabel: bool


def _pass_over(trial: Trial, most_kept_scores: float) -> Pass:
    """A search costs more than all the rest of a pass, so its shortlists are kept. Rows × classes never are."""
    chunks = trial.chunks
    scorer = trial.scorer
    if scorer.scores_all_classes or chunks.reduce(count_rows, None) * scorer.scores_per_row > most_kept_scores:
        return lambda scaling: chunks.reduce(_score_and_sum, (scorer, scaling))
    kept = chunks.derive(_score, scorer, [Recipe([number]) for number in range(len(chunks))])
    return lambda scaling: kept.reduce(_sum_losses, scaling)


def _score(chunks: list[Chunk], scorer: RowScorer, _: None) -> list[_ScoredTile]:
    (chunk,) = chunks
    return list(_scored_tiles(chunk, scorer))


def _score_and_sum(chunks: list[Chunk], shared: tuple[RowScorer, Scaling]) -> LossSums:
    scorer, scaling = shared
    return _sum_losses((_scored_tiles(chunk, scorer) for chunk in chunks), scaling)


def _sum_losses(tiles_by_chunk: Iterable[Iterable[_ScoredTile]], scaling: Scaling) -> LossSums:
    sums = LossSums.zero()
    for tile in chain.from_iterable(tiles_by_chunk):
        scaled = tile._replace(logits=tile.logits.copy())
        scaling.apply(scaled.logits, scaled.is_scored)
        sums += _binary_sums(scaled) if tile.multilabel else _softmax_sums(scaled)
    return sums


def _scored_tiles(chunk: Chunk, scorer: RowScorer) -> Iterator[_ScoredTile]:
    traits = scorer.traits
    if len(chunk):
        chunk.require_like_model(traits.multilabel)
    truth = chunk.indicators(traits.classes)
    for rows, tile in scorer.tiles(chunk.X):
        scores = scorer.scores(tile)
        scorer.to_logits(scores)
        is_scored = scores.is_scored(traits.class_prior)
        true_rows, true_classes = truth[rows].nonzero()
        columns = scores.columns_of(true_rows, true_classes)
        is_found = (columns >= 0) & is_scored[true_rows, columns]
        n_missed = int(np.count_nonzero(~is_found & (traits.class_prior[true_classes] > 0)))
        yield _ScoredTile(scores.values, is_scored, true_rows[is_found], columns[is_found], n_missed, traits.multilabel)


def _softmax_sums(tile: _ScoredTile) -> LossSums:
    log_softmax_of_scored(tile.logits, tile.is_scored)
    log_proba = tile.logits
    true_log_proba = log_proba[tile.true_rows, tile.true_columns].astype(float)
    weighted = np.exp(log_proba) * log_proba
    means = weighted.sum(axis=1)[tile.true_rows].astype(float)
    mean_squares = np.einsum("ik,ik->i", weighted, log_proba)[tile.true_rows]
    sums = LossSums.zero()
    sums.loss = -true_log_proba.sum()
    sums.gradient[0] = (means - true_log_proba).sum()
    sums.hessian[0, 0] = (mean_squares - means**2).sum()
    sums.n_scored = len(tile.true_rows)
    sums.n_missed = tile.n_missed
    sums.n_rows = len(log_proba)
    return sums


def _binary_sums(tile: _ScoredTile) -> LossSums:
    logits = tile.logits[tile.is_scored].astype(float)
    true_logits = tile.logits[tile.true_rows, tile.true_columns].astype(float)
    proba = expit(logits)
    curvatures = proba * (1 - proba)
    cross_term = curvatures @ logits
    return LossSums(
        loss=np.logaddexp(0, logits).sum() - true_logits.sum(),
        gradient=np.array([proba @ logits - true_logits.sum(), proba.sum() - len(true_logits)]),
        hessian=np.array([[curvatures @ logits**2, cross_term], [cross_term, curvatures.sum()]]),
        n_scored=len(true_logits),
        n_missed=tile.n_missed,
        n_rows=len(tile.logits),
    )
