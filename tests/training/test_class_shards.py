"""A softmax in class shards against the same in one piece. Here the members of every grid are threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from mclogit_dask import HierarchicalClassifier, SoftmaxClassifier, make_classes
from mclogit_dask.dataset.dataset import Layout
from mclogit_dask.dataset.training_rows import TrainingRows
from mclogit_dask.dataset.validated_input import ValidatedInput
from mclogit_dask.execution.context import execution
from mclogit_dask.execution.local import LocalCollection
from mclogit_dask.execution.peers import Post
from mclogit_dask.execution.team import Grid, Host, Seat
from mclogit_dask.kernels.threads import Threads
from mclogit_dask.objectives.linear import LinearObjective
from mclogit_dask.objectives.losses import Softmax
from mclogit_dask.objectives.penalties import ElasticNet
from mclogit_dask.objectives.sharded.objective import ShardObjective
from mclogit_dask.objectives.subproblem import Subproblem
from mclogit_dask.solvers.conjugate_gradients import Tolerance
from mclogit_dask.solvers.direction import newton_direction
from mclogit_dask.solvers.interfaces import HessianRequest
from mclogit_dask.solvers.newton import Start, minimise
from mclogit_dask.solvers.stopping import Stop
from mclogit_dask.training import grid_plan, shard_member, tree_plan
from mclogit_dask.training.costs import SoftmaxShape
from tests.cluster.support import in_shards
from tests.cluster.test_checkpoints import interrupt, saved_files

N_CLASSES = 13
GRIDS = [Grid(1, 1), Grid(1, 3), Grid(2, 2), Grid(3, 1, row_groups=3), Grid(4, 2, row_groups=2)]


def mostly_zero(X):
    return sp.csr_array(X * (X > 0.6))


def run_team(grid, work):
    """Each member's `work(seat)`, by rank. One post serves all the processes."""
    post = Post()

    def serve(rank):
        try:
            with np.errstate(all="ignore"):
                return work(Seat.of(grid, rank, post, print, bool))
        except BaseException as failure:
            post.close(failure)
            raise

    with ThreadPoolExecutor(grid.size) as pool:
        return list(pool.map(serve, range(grid.size)))


@pytest.mark.parametrize("grid", GRIDS, ids=str)
def test_collectives(grid):
    long = np.arange(300_000.0)

    def work(seat):
        rank = seat.everyone.rank
        assert seat.everyone.reduce(np.array([rank]), np.maximum) == grid.size - 1
        assert (seat.everyone.reduce(np.stack([long, long * rank]))[1] == long * sum(range(grid.size))).all()
        assert seat.everyone.swap([(rank, to) for to in range(grid.size)]) == [(by, rank) for by in range(grid.size)]
        return seat.row.gather(rank), seat.column.gather(rank)

    table = np.arange(grid.size).reshape(-1, grid.row_groups)
    for rank, (row, column) in enumerate(run_team(grid, work)):
        assert row == table[:, rank % grid.row_groups].tolist()
        assert column == table[rank // grid.row_groups].tolist()


def whole_objective(form, ridge=1.0, lasso=0.0, dtype=float):
    X, y = make_classes(900, 6, N_CLASSES)
    weights = np.random.default_rng(0).integers(3, size=len(y))
    with execution(1, False) as executor:
        layout = Layout(np.dtype(dtype), True, whiten=True, tamed=True)
        dataset = ValidatedInput(executor, form(X), y, weights).dataset(layout)
    penalised = np.append(np.ones(dataset.basis.size - 1), 0).astype(dtype)
    penalty = ElasticNet(ridge * penalised, lasso * penalised, np.ones_like(penalised), True)
    subproblem = Subproblem(np.arange(N_CLASSES), np.array([N_CLASSES]), dataset.class_statistics, Softmax())
    return LinearObjective(dataset.for_map_reduce(), subproblem, penalty)


def shard_of(whole, grid, seat):
    rows = whole.training_rows
    if grid.row_groups > 1:
        blocks = rows.whole.split(2 * grid.row_groups)[seat.column.rank :: grid.row_groups]
        rows = TrainingRows(LocalCollection(blocks, Threads()), Threads(), rows.n_rows, rows.stored, rows.sparse, None)
    bounds = np.arange(grid.size + 1) * N_CLASSES // grid.size
    return ShardObjective(rows, whole.subproblem, whole.penalty, seat, bounds)


def evaluate(objective, W, factor=1.0):
    request = HessianRequest(np.full(1, factor), 0.0)
    return objective.evaluate(W, objective.problems.sum(objective.penalty.value(W)), request), request


def step_at(objective, W):
    point, _ = evaluate(objective, W)
    tolerance = Tolerance(np.full(1, 1e-11))
    return point, newton_direction(W, point.gradient, point.hessian, objective.penalty, np.ones(W.shape[1]), tolerance)


@pytest.mark.parametrize("form", [np.asarray, mostly_zero])
@pytest.mark.parametrize("grid", GRIDS, ids=str)
@pytest.mark.parametrize("spread", [0.5, 30])
def test_shards_give_the_same_pass_sample_and_step(form, grid, spread):
    whole = whole_objective(form)
    W = spread * np.random.default_rng(0).normal(size=(7, N_CLASSES))
    expected, expected_step = step_at(whole, W)

    def work(seat):
        shard = shard_of(whole, grid, seat)
        return step_at(shard, W[:, shard.own].copy())

    points, steps = zip(*run_team(grid, work), strict=True)
    for point in points:
        assert_allclose(point.values, expected.values, rtol=1e-12)
    assert_allclose(np.hstack([point.gradient for point in points]), expected.gradient, atol=1e-9)
    assert sum(len(point.hessian.pairs) for point in points) == len(expected.hessian.pairs)
    assert_allclose(np.hstack(steps), expected_step, atol=1e-6)


def test_float32_keeps_the_curvature_of_rows_that_fit_all_but_perfectly():
    whole = whole_objective(np.asarray, dtype=np.float32)
    block = whole.training_rows.whole
    block.labels[:] = 4
    W = np.zeros((7, N_CLASSES), np.float32)
    W[-1, 4] = 25
    step = np.random.default_rng(0).normal(size=W.shape).astype(np.float32) + 3
    pairs = evaluate(whole, W, 100)[0].hessian.pairs
    expected = np.bincount(pairs.classes, pairs.residual_changes(step))

    def work(seat):
        shard = shard_of(whole, Grid(1, 3), seat)
        pairs = evaluate(shard, W[:, shard.own].copy(), 100)[0].hessian.pairs
        return np.bincount(pairs.classes, pairs.residual_changes(step[:, shard.own].copy()))

    assert abs(expected).max() < 1e-5
    assert_allclose(np.concatenate(run_team(Grid(1, 3), work)), expected, rtol=1e-4)


@pytest.mark.parametrize("form", [np.asarray, mostly_zero])
@pytest.mark.parametrize("grid", [Grid(1, 3), Grid(4, 1, row_groups=2)], ids=str)
@pytest.mark.parametrize("strengths", [(1.0, 0.0), (1e-3, 0.0), (0.0, 3.0), (1.0, 3.0)], ids=str)
@pytest.mark.thorough
def test_the_gap_of_shards_bounds_the_distance_from_the_minimum(form, grid, strengths):
    whole = whole_objective(form, *strengths)
    best = minimise(whole, Start(np.zeros((7, N_CLASSES)), np.ones(N_CLASSES)), Stop(1e-10, 200))
    assert not best.statuses.any()
    noise = np.random.default_rng(0).normal(size=best.coef.shape)

    def work(seat):
        shard = shard_of(whole, grid, seat)
        for distance, factor in [(1e-3, 100), (1e-2, 0.1), (0.3, 1), (1, 1)]:
            point, request = evaluate(shard, (best.coef + distance * noise)[:, shard.own].copy(), factor)
            true_gap = point.values - best.objectives
            gap = shard.duality_gaps(point, true_gap, request)
            assert gap >= true_gap - 1e-12 * point.values
            if factor > 1 and not strengths[1]:
                assert gap < 1.3 * true_gap

    run_team(grid, work)


def objective_of(model, X, y, sample_weight=1):
    coef = model.coef_.astype(float)
    losses = -log_softmax(X @ coef.T + model.intercept_, axis=1)[np.arange(len(y)), y]
    penalty = (1 - model.l1_ratio) / 2 * (coef**2).sum() + model.l1_ratio * abs(coef).sum()
    return (losses * sample_weight).sum() + penalty / model.C


def with_sentinels(X):
    X = X.astype(float)
    X[:3, 0] = 999_999_999
    X[:, 1] = np.exp(2 * X[:, 1])
    return X


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (np.asarray, {}),
        (np.asarray, {"fit_intercept": False, "C": 100}),
        (np.asarray, {"l1_ratio": 1, "C": 0.1}),
        (np.asarray, {"tol": 1e-9}),
        (mostly_zero, {}),
        (mostly_zero, {"l1_ratio": 0.5}),
        (with_sentinels, {}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
@pytest.mark.thorough
def test_a_fit_in_shards_ends_at_the_minimum(form, options):
    X, y = make_classes(5000, 20, 60)
    X = form(X)
    expected = SoftmaxClassifier(n_jobs=1, **options).fit(X, y)
    with in_shards():
        model = SoftmaxClassifier(n_jobs=3, **options).fit(X, y)
    assert model.fit_report_.plan["class_shards"] == 3
    assert model.converged_
    assert model.objective_ == pytest.approx(objective_of(model, X, y), rel=1e-6)
    assert model.objective_ == pytest.approx(expected.objective_, rel=model.tol)
    assert model.objective_ / (1 + model.gap_) <= expected.objective_ * (1 + 1e-6)
    if form is not with_sentinels:  # there, three shards have taken 120 passes against 71
        assert model.fit_report_.passes <= 1.5 * expected.fit_report_.passes + 3
    assert (model.coef_ == 0).mean() == pytest.approx((expected.coef_ == 0).mean(), abs=0.03)


def test_pruning_absent_classes_and_warm_starts():
    X, y = make_classes(5000, 20, 60)
    sample_weight = ~np.isin(y, [0, 17])
    with in_shards():
        model = SoftmaxClassifier(n_jobs=3, warm_start=True).fit(X, y, sample_weight)
        pruned = SoftmaxClassifier(n_jobs=3, prune=0.2).fit(X, y, sample_weight)
        assert model.objective_ == pytest.approx(objective_of(model, X, y, sample_weight), rel=1e-6)
        assert not model.coef_[[0, 17]].any()
        assert not np.isin(model.predict(X), [0, 17]).any()
        np.testing.assert_array_equal(pruned.coef_.toarray(), model.coef_ * (abs(model.coef_) >= 0.2))
        assert model.fit(X, y, sample_weight).n_iter_ <= 2


@pytest.mark.parametrize(("first", "then", "prune"), [(3, 1, 0), (1, 3, 0), (3, 2, 0.01)])
def test_a_checkpoint_resumes_on_any_number_of_shards(tmp_path, monkeypatch, first, then, prune):
    X, y = make_classes(5000, 20, 60)
    fresh = SoftmaxClassifier().fit(X, y)
    monkeypatch.setattr(grid_plan, "SAVE_SHARE", np.inf)
    with in_shards():
        interrupt(SoftmaxClassifier(checkpoint=tmp_path, n_jobs=first, prune=prune), X, y, 5)
        assert saved_files(tmp_path)
        model = SoftmaxClassifier(checkpoint=tmp_path, n_jobs=then, prune=prune).fit(X, y)
    assert model.fit_report_.history[0].objective < 0.9 * fresh.fit_report_.history[0].objective
    assert model.objective_ == pytest.approx(fresh.objective_, rel=1e-4)


def test_the_error_of_one_member_ends_the_fit(monkeypatch):
    def fail_in_the_last(objective, *arguments):
        if objective.seat.everyone.rank == 2:
            raise ZeroDivisionError
        return minimise(objective, *arguments)

    monkeypatch.setattr(shard_member, "minimise", fail_in_the_last)
    with in_shards(), pytest.raises(ZeroDivisionError):
        SoftmaxClassifier(n_jobs=3).fit(*make_classes(5000, 20, 60))


def test_a_large_node_of_a_hierarchy_uses_shards(monkeypatch):
    X, y = make_classes(5000, 20, 120)
    model = HierarchicalClassifier(hierarchy={label: f"group {label % 60}" for label in range(120)}, n_jobs=3)
    expected = model.fit(X, y).objective_
    widths = []

    def recording(objective, *arguments):
        widths.append(objective.problems.n_classes)
        return minimise(objective, *arguments)

    monkeypatch.setattr(shard_member, "minimise", recording)
    monkeypatch.setattr(tree_plan, "WORTH_MAP_REDUCE", 0)
    with in_shards():
        assert model.fit(X, y).objective_ == pytest.approx(expected, rel=1e-4)
    assert widths == [20, 20, 20]


def shape_of(n_rows, values_per_row, n_features, n_classes):
    sparse = values_per_row < n_features
    return SoftmaxShape(n_rows, n_rows * values_per_row, sparse, n_features, n_classes, np.dtype("f4"), 500, True)


def test_the_grid_follows_the_memory_of_the_workers():
    wide_model = shape_of(60_000, 13, 100_000, 3000)
    assert grid_plan.best_grid(wide_model, [Host(1, 2e9)] * 8) == Grid(8, 1)
    assert grid_plan.best_grid(wide_model, [Host(1, 2e9)] * 4) is None
    tight = SoftmaxShape(4_000_000, 52_000_000, True, 500_001, 64, np.dtype(np.float32), 24, True)
    assert grid_plan.best_grid(tight, [Host(1, 1.5e9)] * 8) == Grid(8, 1, row_groups=2)
    assert grid_plan.best_grid(tight, [Host(1, 1.5e9)] * 4) is None
    both_too_large = shape_of(30_000_000, 13, 200_000, 3000)
    assert min(both_too_large.row_bytes, both_too_large.model_bytes) > 2e9
    grid = grid_plan.best_grid(both_too_large, [Host(1, 2e9)] * 256)
    assert 1 < grid.row_groups < grid.processes


@pytest.mark.parametrize(("n_classes", "n_shards"), [(17, 1), (100, 6), (2400, 8), (30_001, 16)])
def test_every_class_is_dealt_to_one_of_nearly_equal_shards(n_classes, n_shards):
    shards = grid_plan.deal_classes(n_classes, n_shards)
    assert sorted(np.concatenate(shards)) == list(range(n_classes))
    assert max(map(len, shards)) <= 1.125 * n_classes / n_shards + 1
