"""`gap_` against an independent reference, on random awkward tables and on problems known to be hard."""

import runpy

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.exceptions import ConvergenceWarning

from mclogit_dask import HierarchicalClassifier, OvRClassifier, RegularizationPathCV, SoftmaxClassifier, make_classes
from tests import awkward
from tests.draws import Draw, compare, draw_fit, fit_quietly
from tests.forms import dask_array
from tests.oracles import documents

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
ROUNDING = 1e-6  # of an objective that was summed in float32
MODELS = {
    "softmax": SoftmaxClassifier,
    "logistic": OvRClassifier,
    "squared_hinge": lambda **options: OvRClassifier(loss="squared_hinge", **options),
    "hinge": lambda **options: OvRClassifier(loss="hinge", **options),
    "tree": lambda **options: HierarchicalClassifier(hierarchy={k: -1 - k % 3 for k in range(50)}, **options),
}


def assert_gaps_hold(draw):
    model = draw.model
    objective, gaps = compare(draw)
    assert model.objective_ == pytest.approx(objective, rel=ROUNDING), draw.description
    assert all(shown <= gap + ROUNDING for gap, shown in gaps), draw.description
    assert model.gap_ == max(model.fit_report_.gaps.values())
    assert model.converged_ == (model.gap_ <= model.tol)


@pytest.mark.parametrize("seed", range(32, 42))
@pytest.mark.thorough
def test_random_awkward_fits_converge_and_their_gaps_hold(seed):
    draw = draw_fit(seed)
    assert not fit_quietly(draw), draw.description
    assert_gaps_hold(draw)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("max_iter", [3, 6])
def test_the_gap_of_an_unfinished_fit_holds_too(name, l1_ratio, max_iter):
    X, y = make_classes(1500, 12, 9)
    draw = Draw(MODELS[name](l1_ratio=l1_ratio, max_iter=max_iter, tol=1e-2), X, y, np.ones(len(y)), name)
    assert fit_quietly(draw) != draw.model.converged_
    assert_gaps_hold(draw)


@pytest.mark.parametrize("name", ["logistic", "squared_hinge", "hinge"])
@pytest.mark.thorough
def test_the_gaps_of_texts_hold(name):
    X, y = documents(3000, 300, 12)
    draw = Draw(MODELS[name]().fit(X, y), X, y, np.ones(len(y)), name)
    assert draw.model.converged_
    assert_gaps_hold(draw)


@pytest.mark.parametrize("name", ["softmax", "logistic", "squared_hinge", "tree"])
@pytest.mark.thorough
def test_the_gaps_hold_on_workers(name, client):
    random = np.random.default_rng(0)
    X, y = make_classes(9000, 60, 12)
    X = X.astype(float)
    awkward.timestamps(random, X[:, :2], y)
    X[:3, 5] = 999_999_999
    model = MODELS[name]().fit(dask_array(X), y)
    assert model.converged_
    assert_gaps_hold(Draw(model, X, y, np.ones(len(y)), name))


@pytest.mark.parametrize(
    "name, options",
    [("hinge", {}), ("logistic", {"l1_ratio": 1}), ("softmax", {"l1_ratio": 0.5}), ("softmax", {"C": np.inf})],
)
@pytest.mark.thorough
def test_the_gaps_of_corners_and_of_no_penalty_hold_on_workers(name, options, client):
    X, y = make_classes(5000, 40, 8)
    X = X.astype(float)
    X[:, 3] = np.exp(3 * X[:, 3])
    X[:2, 5] = -88_888_888
    draw = Draw(MODELS[name](**options), X, y, np.ones(len(y)), name)
    draw.model.fit(dask_array(X), y)
    assert_gaps_hold(draw)


@pytest.mark.parametrize("name", MODELS)
def test_a_separated_fit_without_a_penalty_warns(name):
    X, y = make_classes(3000, 10, 6)
    X[:, :6] += 30 * np.eye(6)[y]
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = MODELS[name](C=np.inf).fit(X, y)
    assert model.gap_ == np.inf


def test_the_folds_of_a_search_converge_beside_a_code():
    X, y = make_classes(3000, 10, 5)
    coded = X.copy()
    coded[y == 0, 0] = np.where(np.arange((y == 0).sum()) < 3, np.sign(X[y == 0, 0].mean()) * 1e9, X[y == 0, 0])
    found, expected = (RegularizationPathCV(SoftmaxClassifier(), Cs=[1.0]).fit(rows, y) for rows in (coded, X))
    assert found.cv_results_["converged"].all()
    assert found.cv_results_["mean_score"] == pytest.approx(expected.cv_results_["mean_score"], rel=0.02)


@pytest.fixture(scope="module")
def hard_problems(data_folder):
    if not (path := data_folder.parent / "hard_problems.py").exists():
        pytest.skip("the hard problems are absent")
    return runpy.run_path(path)


@pytest.mark.parametrize(
    "problem, name, options, reachable",
    [
        pytest.param("spread_weights", "hinge", {}, 16_404.5, marks=pytest.mark.slow),
        ("spread_weights", "squared_hinge", {}, 94_092.4),
        ("optional_timestamps", "softmax", {}, 4409.4),
        ("amounts_spent", "logistic", {}, 24_693.7),
        ("districts_of_cities", "logistic", {}, 3405.2),
        ("districts_of_cities", "softmax", {}, 115.9),
        ("rare_column_with_a_code", "logistic", {}, 6626.2),
        ("rare_column_with_a_code", "softmax", {}, 2048.1),
        ("spectra", "logistic", {"C": 100, "l1_ratio": 0.5}, 6097.1),
    ],
)
@pytest.mark.thorough
def test_hard_problems_reach_the_lowest_known_objectives(hard_problems, problem, name, options, reachable):
    X, y, sample_weight = hard_problems[problem]()
    model = MODELS[name](**options).fit(X, y, sample_weight)
    assert model.objective_ <= (reachable + 0.05) * (1 + model.tol)


@pytest.mark.parametrize("name", ["softmax", "logistic"])
@pytest.mark.thorough
def test_neither_row_order_nor_form_matters(hard_problems, name):
    X, y, _ = hard_problems["rare_column_with_a_code"]()
    order = np.random.default_rng(1).permutation(len(y))
    expected = MODELS[name]().fit(X, y).objective_
    found = MODELS[name]().fit(sp.csr_array(X[order], dtype=np.float32), y[order]).objective_
    assert found == pytest.approx(expected, rel=1e-4)
