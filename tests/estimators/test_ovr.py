import signal
import threading
import time

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, LinearSVC

from mclogit_dask import OvRClassifier, make_classes
from mclogit_dask.objectives import linear
from mclogit_dask.training import plan
from tests.forms import FORMS, computed
from tests.oracles import dense, documents, ovr_objectives

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
DATA = {"dense": make_classes(700, 10, 5), "text": documents(1200, 1000, 6)}


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("C", [0.1, 5])
def test_the_hinges_match_their_oracles(name, C):
    X, y = DATA[name]
    oracles = {
        "hinge": SVC(kernel="linear", C=C, tol=1e-4),
        # So large a constant feature leaves the intercept as good as unpenalised.
        "squared_hinge": LinearSVC(C=C, intercept_scaling=100, dual=False, tol=1e-10),
    }
    for loss, oracle in oracles.items():
        model = OvRClassifier(C, loss=loss).fit(X, y)
        found = ovr_objectives(model, X, y, C, loss=loss)
        expected = [ovr_objectives(oracle.fit(X, y == k), X, y == k, C, loss=loss)[0] for k in model.classes_]
        assert_allclose(found, expected, rtol=1e-3)
        assert model.objective_ == pytest.approx(found.sum(), rel=1e-5)
        assert not hasattr(model, "predict_proba")
        assert_allclose(model.predict_top_k(X, 1)[1][:, 0], model.decision_function(X).max(axis=1))


@pytest.mark.parametrize("form", ["numpy", "dask-csr"])
def test_support_marks_the_support_vectors(form):
    X, y = DATA["dense"]
    marks = OvRClassifier(loss="hinge").fit(X, y).support(FORMS[form](X), y).toarray()
    for k in range(5):
        oracle = SVC(kernel="linear", tol=1e-6).fit(X, y == k)
        assert marks[oracle.support_, k].mean() > 0.98  # those exactly on the margin can fall either side
        assert (oracle.decision_function(X) * np.where(y == k, 1, -1))[marks[:, k]].max() < 1.002


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
class TestSubsampledNegatives:
    X, y = make_classes(20_000, 12, 300)

    @pytest.mark.parametrize("weighted", [False, True])
    @pytest.mark.thorough
    def test_sigmoids_stay_calibrated(self, form, weighted):
        weights = np.random.default_rng(0).uniform(0.5, 3, len(self.y)) if weighted else np.ones(len(self.y))
        model = OvRClassifier(negative_ratio=5).fit(form(self.X), self.y, weights)
        ratios = weights @ model.predict_proba(self.X, normalize=False) / np.bincount(self.y, weights)
        assert_allclose(ratios, 1, atol=0.15)
        assert model.objective_ < 0.7 * OvRClassifier().fit(self.X, self.y, weights).objective_

    @pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
    @pytest.mark.thorough
    def test_the_draw_follows_the_seed_and_not_the_chunks(self, form, loss, client):
        model = OvRClassifier(negative_ratio=5, loss=loss)
        first = model.fit(form(self.X), self.y).coef_
        lazy = da.from_array(self.X, chunks=(3001, -1)).map_blocks(form)
        assert_allclose(model.set_params(classes_per_task=7).fit(lazy, self.y).coef_, first, atol=1e-5)
        assert abs(model.set_params(random_state=1).fit(lazy, self.y).coef_ - first).max() > 1e-2

    @pytest.mark.parametrize("ratio", [2, 1e6])
    def test_all_negatives_are_kept_where_that_is_quicker(self, form, ratio):
        X, y = DATA["dense"]
        assert_allclose(
            OvRClassifier(negative_ratio=ratio).fit(form(X), y).coef_, OvRClassifier().fit(X, y).coef_, atol=1e-5
        )

    def test_map_reduce_corrects_the_intercepts_alike(self, form, monkeypatch):
        in_tasks = OvRClassifier(negative_ratio=1).fit(form(self.X), self.y)
        monkeypatch.setattr(plan, "_ovr_needs_map_reduce", lambda *_, **__: True)
        model = OvRClassifier(negative_ratio=1).fit(form(self.X), self.y)
        assert model.fit_report_.route == "map-reduce"
        assert_allclose(model.intercept_, in_tasks.intercept_, atol=0.05)


def test_tie_rules():
    rows = np.random.default_rng(0).integers(1000, size=(4000, 3))
    model = OvRClassifier().fit(np.zeros((6, 3)), [0, 1, 2, 2, 3, 3])
    model.intercept_[:] = 0
    assert set(model.predict(rows)) == {2}
    assert set(model.set_params(tie_break="first").predict(rows)) == {0}
    drawn = model.set_params(tie_break="random").predict(rows)
    assert_allclose(np.bincount(drawn), 1000, rtol=0.15)
    assert_array_equal(model.predict(sp.csr_array(rows[::-7])), drawn[::-7])
    assert_array_equal(model.predict_top_k(rows, 3)[0][:, 0], drawn)


@pytest.mark.filterwarnings("ignore:Label .* is present in all")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, lambda Y: da.from_array(Y, chunks=(300, 2))])
def test_several_labels_per_row(form):
    X, y = DATA["dense"]
    X, Y = X.astype(float), np.column_stack([y < 2, y % 2 == 0, y > 9, y >= 0]).astype(int)
    theirs = OneVsRestClassifier(LogisticRegression(solver="newton-cholesky", tol=1e-12)).fit(X, Y)
    for rows in (X, FORMS["dask"](X)):
        ours = OvRClassifier().fit(rows, form(Y))
        assert_allclose(computed(ours.predict_proba(rows)), theirs.predict_proba(X), atol=1e-8)
        (predicted,) = dask.compute(ours.predict(rows))
        assert sp.issparse(predicted) == (form is sp.csr_array)
        assert_array_equal(dense(predicted), theirs.predict(X))
        assert ours.score(rows, form(Y)) == theirs.score(X, Y)
    assert_array_equal(ours.to_sklearn().predict(X), theirs.predict(X))


def test_sparse_labels_stay_sparse_for_a_dask_frame_and_over_many_tiles():
    X, y = make_classes(30_000, 8, 40)
    Y = sp.csr_array(np.eye(40, dtype=int)[y])
    model = OvRClassifier().fit(FORMS["pandas"](X), Y)
    expected = model.decision_function(FORMS["pandas"](X)) > 0
    for form in ("pandas", "dask-frame"):
        (predicted,) = dask.compute(model.predict(FORMS[form](X)))
        assert_array_equal(predicted.toarray(), expected)


def test_emotions_match_scikit_learn(data_folder):
    table = pd.read_parquet(data_folder / "goemotions/data.parquet")[:20_000]
    X = TfidfVectorizer(min_df=3).fit_transform(table["text"])
    Y = table["labels"].str.join("|").str.get_dummies().to_numpy()
    theirs = OneVsRestClassifier(LogisticRegression(solver="newton-cg", tol=1e-8)).fit(X, Y)
    assert_allclose(OvRClassifier(tol=1e-9).fit(X, Y).predict_proba(X), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("name", DATA)
def test_pruning_drops_only_small_weights(name):
    X, y = DATA[name]
    whole, pruned = OvRClassifier().fit(X, y), OvRClassifier(prune=0.3).fit(X, y)
    assert pruned.coef_.format == "csr"
    assert_array_equal(pruned.coef_.toarray(), whole.coef_ * (abs(whole.coef_) >= 0.3))
    for rows in (dense(X), sp.csr_array(X)):
        assert_allclose(pruned.decision_function(rows), X @ dense(pruned.coef_).T + pruned.intercept_, atol=1e-5)
    assert_allclose(pruned.to_sklearn().predict_proba(X), pruned.predict_proba(X), atol=1e-5)


def test_a_pruned_model_that_has_predicted_follows_changes_to_its_coefficients():
    X, y = DATA["text"]
    model = OvRClassifier(prune=0.1).fit(X, y)
    model.coef_ = model.coef_[:, ::-1]  # Its entries are then out of order.

    def scale(coef):
        coef.data[::2] *= 0

    for change in (lambda coef: None, scale, sp.csr_array.sort_indices, sp.csr_array.eliminate_zeros):
        change(model.coef_)
        assert_allclose(model.decision_function(X), X @ model.coef_.toarray().T + model.intercept_, atol=1e-5)


def test_subsampling_leaves_a_rare_class_enough_negatives(monkeypatch):
    monkeypatch.setattr(plan.costs, "sampled_negatives_are_cheaper", lambda *_: True)
    X, y = make_classes(400, 4, 4)
    y[:40] = np.arange(4, 44)
    assert OvRClassifier(negative_ratio=3).fit(X, y).score(X, y) > OvRClassifier().fit(X, y).score(X, y) - 0.05


def test_an_interrupt_ends_the_running_tasks(monkeypatch):
    """Each task would go on for hundreds of passes."""
    pytest.importorskip("polars")  # Its handler of Ctrl-C does not wake a thread that waits.
    passes = []
    run_pass = linear.run_pass

    def interrupting(blocks, request):
        passes.append(None)
        if len(passes) == 4:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02)
        return run_pass(blocks, request)

    monkeypatch.setattr(linear, "run_pass", interrupting)
    with pytest.raises(KeyboardInterrupt):
        OvRClassifier(loss="hinge", classes_per_task=20, n_jobs=2).fit(*make_classes(6000, 90, 60))
    assert len(passes) < 30
