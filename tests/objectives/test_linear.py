"""Gradients and Hessians against finite differences, and duality gaps against minima."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from mclogit_dask import make_classes
from mclogit_dask.dataset.dataset import Layout
from mclogit_dask.dataset.validated_input import ValidatedInput
from mclogit_dask.execution.context import execution
from mclogit_dask.objectives import passes
from mclogit_dask.objectives.linear import LinearObjective
from mclogit_dask.objectives.losses import Hinge, Logistic, Softmax, SquaredHinge
from mclogit_dask.objectives.messages import PassRequest
from mclogit_dask.objectives.passes import run_pass
from mclogit_dask.objectives.penalties import ElasticNet
from mclogit_dask.objectives.subproblem import Method, Subproblem
from mclogit_dask.solvers.conjugate_gradients import Tolerance
from mclogit_dask.solvers.direction import newton_direction
from mclogit_dask.solvers.interfaces import HessianRequest
from mclogit_dask.solvers.newton import Start, minimise
from mclogit_dask.solvers.stopping import Stop

LOSSES = [([3], Softmax()), ([1], Logistic()), ([1, 1, 1], Logistic()), ([1, 1], SquaredHinge()), ([1], Hinge())]


def objective_for(X, y, widths, loss, intercept=True, sample_weight=None, ridge=1.0, lasso=0.0):
    with execution(1, False) as executor:
        layout = Layout(np.dtype(float), intercept, whiten=True, tamed=True)
        dataset = ValidatedInput(executor, X, y, sample_weight).dataset(layout)
        penalised = np.append(np.ones(dataset.basis.size - intercept), [0] * intercept)
        penalty = ElasticNet(ridge * penalised, lasso * penalised, np.ones(len(penalised)), intercept)
        subproblem = Subproblem(np.arange(sum(widths)), np.array(widths), dataset.class_statistics, loss)
        return LinearObjective(dataset.for_map_reduce(), subproblem, penalty)


def request_for(objective, factor=1.0):
    return HessianRequest(np.full(len(objective.problems), factor), 0.0)


def evaluate(objective, W, factor=1.0):
    return objective.evaluate(W, objective.problems.sum(objective.penalty.value(W)), request_for(objective, factor))


def differences(function, W):
    steps = 1e-6 * np.eye(W.size).reshape(-1, *W.shape[::-1]).transpose(0, 2, 1)
    return np.array([(function(W + step) - function(W - step)) / 2e-6 for step in steps])


def mostly_zero(X):
    return sp.csr_array(X * (X > 0.3))


@pytest.mark.parametrize("form", [np.asarray, mostly_zero])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("widths, loss", LOSSES)
def test_derivatives(form, intercept, widths, loss):
    X, y = make_classes(60, 4, 3)
    random = np.random.default_rng(0)
    objective = objective_for(form(X), y, widths, loss, intercept, random.integers(3, size=60))
    assert objective.training_rows.sparse == (form is mostly_zero)
    ridge = objective.penalty.ridge
    W = random.normal(size=(len(ridge), sum(widths))) / 2
    W -= W.mean(axis=1, keepdims=True) * isinstance(loss, Softmax)
    gradient = evaluate(objective, W).gradient
    assert_allclose(gradient.T.ravel(), differences(lambda W: evaluate(objective, W).losses.sum(), W), atol=1e-6)

    hessian = differences(lambda W: evaluate(objective, W).gradient.T.ravel(), W)
    damped = hessian + np.diag(np.tile(ridge + 1, sum(widths)))
    expected = -np.linalg.solve(damped, (gradient + ridge[:, None] * W).T.ravel())
    exact = LinearObjective(
        objective.training_rows, replace(objective.subproblem, method=Method.EXACT), objective.penalty
    )
    for each in [objective, exact] if len(widths) == 1 else [objective]:
        point = evaluate(each, W)
        tolerance = Tolerance(np.full(len(widths), 1e-9))
        step = newton_direction(W, point.gradient, point.hessian, each.penalty, np.ones(sum(widths)), tolerance)
        assert_allclose(step.T.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize("widths, loss", [([60], Softmax()), ([1] * 60, Logistic())])
def test_the_sample_is_small_and_unbiased(widths, loss):
    objective = objective_for(*make_classes(20_000, 3, 60), widths, loss)
    W = np.random.default_rng(0).normal(size=(4, 60)) / 2 - [[0], [0], [0], [4]]
    scores = objective.training_rows.whole.X.values @ W
    shares = np.exp(scores) / (np.exp(scores).sum(axis=1, keepdims=True) if len(widths) == 1 else 1 + np.exp(scores))
    samples = [evaluate(objective, W).hessian.pairs for _ in range(21)][1:]
    found = np.mean([np.bincount(pairs.classes, pairs.own) for pairs in samples], axis=0)
    assert max(map(len, samples)) < 0.05 * scores.size
    assert_allclose(found, (shares * (1 - shares)).sum(axis=0), rtol=0.2)


def pairs_in_tasks(objective, W, masses, n_tasks):
    """(planned, drawn), if the last point had these masses and each task passes over its own rows."""
    sampling = objective.plan.sampling(W, np.ones(len(objective.problems)), masses, turn=0)
    request = PassRequest(W, objective.subproblem.loss, objective.column_of, objective.rivals, sampling)
    sums = [run_pass([block], request) for block in objective.training_rows.whole.split(n_tasks)]
    return sampling.expected, sum(len(sample.pairs.rows) for some in sums for sample in some.samples)


@pytest.mark.parametrize("n_tasks", [1, 8])
@pytest.mark.parametrize("form", [np.asarray, mostly_zero])
@pytest.mark.parametrize("widths, loss", [([60], Softmax()), ([1] * 60, Logistic())])
def test_a_jump_in_curvature_leaves_the_sample_near_its_plan(monkeypatch, widths, loss, form, n_tasks):
    monkeypatch.setattr(passes, "_tile_rows", lambda *_: 20)  # So that a tile is small beside the plan.
    X, y = make_classes(40_000, 3, 60)
    objective = objective_for(form(X), y, widths, loss)
    planned, drawn = pairs_in_tasks(objective, np.zeros((4, 60)), objective.masses * 1e-6, n_tasks)
    assert planned / 2 < drawn < 7 * planned < 60 * len(y) / 2


def test_sorted_labels_do_not_thin_the_sample():
    X, y = make_classes(40_000, 3, 60)
    W = np.array([[0], [0], [0], [-8.0]])
    drawn = []
    for order in np.arange(len(y)), np.argsort(y):
        objective = objective_for(X[order], y[order], [1], Logistic())
        evaluate(objective, W)
        drawn.append(pairs_in_tasks(objective, W, objective.masses, n_tasks=16)[1])
    assert drawn[1] == pytest.approx(drawn[0], rel=0.2)


@pytest.mark.parametrize("form", [np.asarray, mostly_zero])
@pytest.mark.parametrize("widths, loss", LOSSES)
@given(
    seed=st.integers(0, 1000),
    strengths=st.sampled_from([(1.0, 0.0), (1e-6, 0.0), (0.0, 0.0), (0.0, 3.0), (1.0, 3.0)]),
    distance=st.sampled_from([1e-4, 1e-2, 0.3]),
    factor=st.sampled_from([0.1, 1.0, 100.0]),
)
def test_the_gap_bounds_the_distance_from_the_minimum(form, widths, loss, seed, strengths, distance, factor):
    random = np.random.default_rng(seed)
    X = random.normal(size=(600, 5))
    y = (X[:, :3] + 2 * random.gumbel(size=(600, 3))).argmax(axis=1)
    objective = objective_for(form(X), y, widths, loss, bool(seed % 2), random.random(600), *strengths)
    zero = np.zeros((len(objective.penalty.ridge), sum(widths)))
    best = minimise(objective, Start(zero, np.ones(sum(widths))), Stop(1e-10, 200))
    assert not best.statuses.any()

    point = evaluate(objective, best.coef + distance * random.normal(size=zero.shape), factor)
    true_gaps = point.values - best.objectives
    with np.errstate(all="ignore"):
        gaps = objective.duality_gaps(point, true_gaps, request_for(objective, factor))
    assert (gaps >= true_gaps - 1e-12 * point.values).all()
    if factor > 1 and distance < 0.1 and not strengths[1] and isinstance(loss, Softmax | Logistic):
        assert (gaps < 1.3 * true_gaps + 1e-9 * point.values).all()  # with the whole Hessian it is nearly tight
