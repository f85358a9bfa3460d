"""Each kernel against a slow, obvious NumPy version."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, log_softmax, softmax

from mclogit_dask.kernels import cholesky, losses, ranking
from mclogit_dask.kernels.hashing import draw_rows
from mclogit_dask.kernels.pairs import copy_pairs
from mclogit_dask.kernels.rows import as_rows
from mclogit_dask.kernels.sampling import Drawn
from tests.oracles import BINARY_LOSSES

sizes = st.integers(1, 170)
seeds = st.integers(0, 1000)
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def close(actual, expected, dtype):
    precision = 100 * np.finfo(dtype).eps
    assert_allclose(actual, expected, rtol=precision, atol=precision * max(1, abs(expected).max()))


@dtypes
@pytest.mark.parametrize("sparse", [False, True])
@given(sizes, sizes, st.one_of(st.just(1), sizes), seeds)
def test_products(dtype, sparse, n, d, width, seed):
    random = np.random.default_rng(seed)
    X, W, R = (random.normal(size=shape).astype(dtype) for shape in ((n + 2, d), (d, width), (n, width)))
    X *= random.random(X.shape) < 0.3
    matrix = as_rows(sp.csr_array(X) if sparse else X)
    rows = slice(1, n + 1)
    scores = np.full_like(R, np.nan)
    G = W.copy()
    matrix.multiply(rows, W, scores)
    matrix.accumulate(rows, R, G)
    close(scores, X[rows] @ W, dtype)
    close(G, W + X[rows].T @ R, dtype)

    pair_rows = random.integers(n + 2, size=n).astype(np.int32)
    classes = random.integers(width, size=n).astype(np.int32)
    matrix.accumulate_pairs(pair_rows, classes, R[:, 0].copy(), G := np.zeros_like(W))
    close(matrix.multiply_pairs(pair_rows, classes, W), (X @ W)[pair_rows, classes], dtype)
    close(G, X[pair_rows].T @ ((classes[:, None] == np.arange(width)) * R[:, :1]), dtype)


@dtypes
@given(sizes, st.lists(st.integers(2, 40), min_size=1, max_size=3), seeds)
def test_softmax_loss(dtype, n, widths, seed):
    random = np.random.default_rng(seed)
    bounds = np.cumsum([0, *widths])
    scores = 5 * random.normal(size=(n, bounds[-1])).astype(dtype)
    sample_weight = random.random(n).astype(dtype)
    truth = random.integers(-1, bounds[-1], n).astype(np.int32)
    rivals = np.column_stack([bounds[:-1], bounds[1:]]).repeat(widths, axis=0)
    residuals = np.zeros(scores.shape)
    sums = np.zeros(bounds[-1])
    for row in np.flatnonzero(truth >= 0):
        first, last = rivals[truth[row]]
        residuals[row, first:last] = sample_weight[row] * softmax(scores[row, first:last].astype(float))
        residuals[row, truth[row]] -= sample_weight[row]
        sums[truth[row]] -= sample_weight[row] * log_softmax(scores[row, first:last].astype(float))[truth[row] - first]
    losses.softmax_loss(scores, truth, sample_weight, rivals, found := np.zeros(bounds[-1]))
    close(scores, residuals, dtype)
    close(found, sums, dtype)


def test_a_gap_of_30_in_float32_keeps_a_loss_and_a_gradient():
    scores = np.array([[30, 0], [30, 0]], np.float32)
    sums = np.zeros(2)
    losses.softmax_loss(scores, np.array([0, 1], np.int32), np.ones(2, np.float32), np.array([[0, 2]] * 2), sums)
    assert_allclose(sums, [np.exp(-30), 30], rtol=1e-5)
    assert_allclose(scores, [[-np.exp(-30), np.exp(-30)], [1, -1]], rtol=1e-5)


@dtypes
@pytest.mark.parametrize("name", BINARY_LOSSES)
@given(sizes, st.one_of(st.just(1), sizes), seeds)
def test_binary_loss(dtype, name, n, width, seed):
    random = np.random.default_rng(seed)
    errors = 8 * random.normal(size=(n, width)).astype(dtype)
    sample_weight = random.random((n, 1)).astype(dtype)
    z = errors.astype(float)
    kind, slope, curvature = {
        "logistic": (losses.LOGISTIC, expit(z), expit(z) * expit(-z)),
        "squared_hinge": (losses.SQUARED_HINGE, 2 * np.maximum(z + 1, 0), 2.0 * (z > -1)),
        "hinge": (losses.SMOOTHED_HINGE, 1.0 * (z > -1), 0 * z),
    }[name]
    sums = np.zeros(width)
    curvatures = np.empty_like(errors)
    losses.binary_loss(errors, sample_weight.ravel(), losses.BinaryOptions(kind, 1e-20, 0.0), sums, curvatures)
    close(sums, (sample_weight * BINARY_LOSSES[name](-z)).sum(axis=0), dtype)
    close(errors, sample_weight * slope, dtype)
    close(curvatures, sample_weight * curvature, dtype)


@given(sizes, seeds)
def test_block_factors_solve_their_systems(d, seed):
    random = np.random.default_rng(seed)
    stride = (d + 7) // 8 * 8
    X = random.normal(size=(400, d))
    values = random.random(400)
    starts = np.array([0, 0, 150, 400])
    factors = np.empty((3, d + 1, stride))
    V = random.normal(size=(3, d))
    slots = np.array([2, 0, 1])
    entries = np.arange(3 * d).reshape(3, d)
    order = np.arange(400)
    pairs = cholesky.DensePairsByClass(starts, order, order.astype(np.int32), values)
    cholesky.factorise_dense_blocks(X, pairs, np.ones((3, d)), slots, factors)
    cholesky.solve_blocks(factors, slots, entries, np.ones(3, bool), V.ravel(), solutions := np.empty(3 * d))
    for k, rows in enumerate(map(slice, starts, starts[1:], strict=False)):
        H = X[rows].T * values[rows] @ X[rows] + np.eye(d)
        assert_allclose(H @ solutions[entries[k]], V[k], atol=1e-9)


@dtypes
@given(sizes, sizes, seeds)
def test_log_probabilities(dtype, n, width, seed):
    scores = 40 * np.random.default_rng(seed).normal(size=(n, width)).astype(dtype)
    for kernel, expected in ((ranking.log_softmax, log_softmax(scores, 1)), (ranking.log_sigmoid, log_expit(scores))):
        kernel(found := scores.copy())
        close(found, expected, dtype)


@given(sizes, sizes, seeds)
def test_ranking_breaks_ties_by_priority_and_then_position(width, k, seed):
    random = np.random.default_rng(seed)
    scores = random.integers(5, size=(9, width)).astype(float)
    priority = random.integers(3, size=width).astype(float)
    ranking.top_classes(scores, priority, np.empty(0, np.uint64), best := np.empty((9, min(k, width)), np.int64))
    assert_array_equal(best, [np.lexsort((-priority, -row))[:k] for row in scores])


@given(st.integers(0, 40_000), st.sampled_from([0.003, 0.4, 1.0]), seeds)
def test_drawn_rows_do_not_depend_on_where_a_block_starts(cut, rate, seed):
    whole = draw_rows(0, 40_000, seed, 7, rate)
    assert_array_equal(
        whole, np.append(draw_rows(0, cut, seed, 7, rate), cut + draw_rows(cut, 40_000 - cut, seed, 7, rate))
    )
    assert abs(len(whole) - 40_000 * rate) <= 5 * (40_000 * rate * (1 - rate)) ** 0.5


def test_a_smoothed_hinge_is_a_parabola_in_its_corner():
    errors = np.array([[-2.0, -0.75, 1.0]])
    sums = np.zeros(3)
    curvatures = np.empty_like(errors)
    options = losses.BinaryOptions(losses.SMOOTHED_HINGE, smoothing=0.5, floor=0.0)
    losses.binary_loss(errors, np.ones(1), options, sums, curvatures)
    assert_allclose(sums, [0, 0.0625, 1.75])
    assert_allclose(errors, [[0, 0.5, 1]])
    assert_allclose(curvatures, [[0, 2, 0]])


@given(st.lists(st.booleans()))
def test_copied_pairs_are_those_in_the_mask(mask):
    kept = np.array(mask, bool)
    pairs = Drawn(*np.arange(4 * len(kept)).reshape(4, len(kept)))
    out = Drawn(*np.empty((4, kept.sum() + 1), int))
    copy_pairs(pairs, kept, out)
    assert_array_equal(np.array(out)[:, :-1], np.array(pairs)[:, kept])
