import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import hinge_loss, log_loss

from benchmarks import objective as judge
from mclogit_dask import make_classes


@pytest.mark.parametrize("n_classes", [2, 5])
def test_softmax_figures_are_scikit_learns(n_classes):
    X, y = make_classes(300, 4, n_classes)
    X = X.astype(np.float64)
    model = LogisticRegression(C=0.5).fit(X, y)
    loss = log_loss(y, model.predict_proba(X), normalize=False)
    weights = model.coef_, model.intercept_
    assert judge.objective(X, y, *weights, C=0.5) == pytest.approx(loss + (model.coef_**2).sum())
    assert judge.objective(X, y, *weights, C=np.inf) == pytest.approx(loss)
    assert judge.quality(X, y, *weights) == pytest.approx({"accuracy": model.score(X, y), "log_loss": loss / 300})


@given(st.integers(0, 10**6), st.sampled_from(list(judge.MARGIN_LOSSES)), st.floats(0, 1), st.booleans())
def test_one_vs_rest_is_the_sum_of_its_binary_problems(seed, loss, l1_ratio, is_sparse):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 4))
    y = np.arange(30) % 3
    coef = random.normal(size=(3, 4))
    intercept = random.normal(size=3)
    expected = ((1 - l1_ratio) / 2 * (coef**2).sum() + l1_ratio * abs(coef).sum()) / 2
    for k, scores in enumerate((X @ coef.T + intercept).T):
        expected += {
            "logistic": log_loss(y == k, 1 / (1 + np.exp(-scores)), normalize=False),
            "hinge": 30 * hinge_loss(y == k, scores),
            "squared_hinge": (np.clip(1 - np.where(y == k, scores, -scores), 0, None) ** 2).sum(),
        }[loss]
    if is_sparse:
        X = sparse.csr_matrix(X)
        coef = sparse.csr_array(coef)
    for labels in [y, np.eye(3)[y]]:
        assert judge.objective(X, labels, coef, intercept, loss, 2, l1_ratio) == pytest.approx(expected)


def test_every_tile_is_counted():
    n_rows = 20_001
    value = judge.objective(np.ones((n_rows, 1)), np.arange(n_rows) % 7, np.zeros((7, 1)), np.zeros(7))
    assert value == pytest.approx(n_rows * np.log(7))
