"""The solver and its parts on least squares, which has a closed form and needs no data set."""

import logging

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import linear_model

from mclogit_dask.objectives.exact_hessian import ExactHessian
from mclogit_dask.objectives.penalties import ElasticNet
from mclogit_dask.solvers.conjugate_gradients import Tolerance, conjugate_gradients
from mclogit_dask.solvers.interfaces import HessianRequest, Point
from mclogit_dask.solvers.line_search import Proposal, line_search
from mclogit_dask.solvers.newton import Start, minimise
from mclogit_dask.solvers.problems import Problems
from mclogit_dask.solvers.stopping import Status, Stop


class LeastSquares:
    """Its Hessian is off by the factor `error`, and its duality gaps are too large by `slack`."""

    def __init__(self, seed, ridge, lasso=0.0, error=1.0, slack=0.0):
        random = np.random.default_rng(seed)
        self.A = random.normal(size=(40, 6))
        self.b = random.normal(size=(40, 1))
        self.error = error
        self.slack = slack
        self.problems = Problems(np.array([1]))
        self.class_weights = np.ones(1)
        self.penalty = ElasticNet(np.full(6, ridge), np.full(6, lasso), np.ones(6), False)
        self.evaluations = 0

    def evaluate(self, coef, penalties, request):
        self.evaluations += 1
        residuals = self.A @ coef - self.b
        hessian = ExactHessian(self.error * self.A.T @ self.A, self.problems)
        return Point(coef, (residuals**2).sum(axis=0) / 2, self.A.T @ residuals, hessian, penalties)

    def duality_gaps(self, point, targets, request):
        no_floors = np.full(6, -1), np.empty((0, 1))
        return self.slack + self.penalty.conjugate_gaps(point.coef, point.gradient, np.ones(1), *no_floors)

    def subset(self, kept):
        return self

    def minimiser(self):
        return np.linalg.solve(self.A.T @ self.A + np.diag(self.penalty.ridge), self.A.T @ self.b)


def run(objective, max_iter=200):
    return minimise(objective, Start(np.zeros((6, 1)), np.ones(1)), Stop(1e-10, max_iter, precise=True))


@given(st.integers(0, 1000), st.sampled_from([0.05, 1.0, 3.0]))
def test_a_wrong_hessian_only_slows_the_way_to_the_minimum(seed, error):
    objective = LeastSquares(seed, 2.0, error=error)
    solution = run(objective)
    assert solution.statuses[0] == Status.CONVERGED
    assert_allclose(solution.coef, objective.minimiser(), atol=1e-6)


@given(st.integers(0, 1000))
def test_an_l1_penalty_gives_the_elastic_net_with_its_zeros(seed):
    objective = LeastSquares(seed, 1.0, 4.0)
    oracle = linear_model.ElasticNet(alpha=5 / 40, l1_ratio=0.8, fit_intercept=False, tol=1e-14)
    expected = oracle.fit(objective.A, objective.b).coef_.ravel()
    coef = run(objective).coef.ravel()
    assert_allclose(coef, expected, atol=1e-8)
    assert ((coef == 0) == (expected == 0)).all()


def test_running_out_of_iterations_is_reported():
    solution = run(LeastSquares(0, 1.0, error=20.0), max_iter=3)
    assert solution.statuses[0] == Status.MAX_ITER
    assert solution.iterations[0] == 3


def test_a_tiny_decrement_is_not_taken_for_convergence():
    solution = run(LeastSquares(0, 1.0, error=1e25), max_iter=30)
    assert solution.statuses[0] != Status.CONVERGED
    assert solution.gaps[0] > 0.01


def test_the_minimum_itself_does_not_count_without_a_bound():
    objective = LeastSquares(0, 1.0, slack=1.0)
    solution = run(objective)
    assert_allclose(solution.coef, objective.minimiser(), atol=1e-9)
    assert solution.statuses[0] == Status.STALLED


def test_each_iteration_logs_one_line(caplog):
    with caplog.at_level(logging.DEBUG, "mclogit_dask"):
        solution = run(LeastSquares(0, 1.0))
    numbers = [int(message.split()[1].rstrip(",")) for message in caplog.messages]
    assert numbers == list(range(solution.iterations[0] + 1))


@pytest.mark.parametrize("overshoot, most_evaluations", [(1, 1), (1.9, 1), (3, 2), (1000, 2), (1e12, 5)])
def test_the_line_search_finds_a_parabolas_minimum(overshoot, most_evaluations):
    objective = LeastSquares(0, 1.0)
    request = HessianRequest(np.ones(1), 0.0)
    start = objective.evaluate(np.zeros((6, 1)), np.zeros(1), request)
    coef = overshoot * objective.minimiser()
    proposal = Proposal(coef, objective.penalty.take_step(start.coef, start.gradient, coef, np.ones(1)))
    search = line_search(objective, start, proposal, request)
    assert objective.evaluations - 1 <= most_evaluations
    assert search.fractions[0] == pytest.approx(1 if overshoot < 2 else 1 / overshoot, rel=1e-3)


class Identity:
    is_exact = False

    def apply(self, vector, wanted, out):
        out[:] = vector

    def improve_if_due(self, wanted):
        return False


@given(st.integers(0, 1000))
def test_conjugate_gradients_solve_the_system(seed):
    objective = LeastSquares(seed, 1.0)
    point = objective.evaluate(np.zeros((6, 1)), np.zeros(1), None)
    system = point.hessian.system(objective.penalty, np.zeros(1))
    found = conjugate_gradients(system, Identity(), -point.gradient.ravel(), Tolerance(np.full(1, 1e-12)))
    assert_allclose(found, objective.minimiser().ravel(), atol=1e-10)
