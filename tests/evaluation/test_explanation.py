import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import mclogit_dask as mc
from mclogit_dask.estimators.wrappers import unwrapped
from tests.evaluation.models import OWN, X, fitted, y
from tests.forms import FORMS

pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")
ROWS = X[:120]


def coef_by_class(model):
    """Dense (classes, features). In a tree, found by walking down from each root."""
    model = unwrapped(model).classifier
    coef = model.coef_.toarray() if sp.issparse(model.coef_) else model.coef_
    tree = getattr(model, "tree_", None) or getattr(model, "forest_", None)
    if tree is None:
        return coef if len(coef) > 1 else np.vstack([0 * coef, coef])
    roots = getattr(tree, "roots", [0])
    sums = np.zeros((len(model.classes_), coef.shape[1]))

    def walk(decision, above):
        siblings = coef[tree.bounds[decision] : tree.bounds[decision + 1]]
        if hasattr(model, "tree_") and len(siblings) == 2:
            above = above - siblings.mean(axis=0)
        for edge in range(tree.bounds[decision], tree.bounds[decision + 1]):
            if tree.targets[edge] < 0:
                sums[~tree.targets[edge]] += (above + coef[edge]) / len(roots)
            else:
                walk(tree.targets[edge], above + coef[edge])

    for root in roots:
        walk(root, np.zeros(coef.shape[1]))
    return sums


def assert_lines_match(found, explained, k):
    """`explained` has a (row, label, contributions of all features) for each prediction."""
    expected = [
        (row, label, f"x{j}", contributions[j])
        for row, label, contributions in explained
        for j in np.argsort(-contributions)[:k]
        if contributions[j] > 0
    ]
    assert list(found) == ["row", "label", "feature", "contribution"]
    assert found.to_numpy()[:, :3].tolist() == [list(line[:3]) for line in expected]
    assert_allclose(found["contribution"], [line[3] for line in expected], rtol=1e-5)


def assert_explains(model, rows, k):
    coef = coef_by_class(model)
    labels, _ = model.predict_top_k(rows, 2)
    best, second = model.classes_.searchsorted(labels).T
    explained = zip(range(len(ROWS)), model.predict(rows), ROWS * (coef[best] - coef[second]), strict=True)
    assert_lines_match(mc.explain(model, rows, k), explained, k)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", [*OWN, "calibrated hinge", "calibrated label tree"])
def test_contributions_are_values_times_differences_of_coefficients(name, form):
    assert_explains(fitted(name), form(ROWS), k=2)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["pruned", "hierarchy", "label tree"])
def test_models_of_sparse_rows(name, form):
    wide = sp.hstack([sp.csr_array(X), sp.csr_array((len(X), 300))], "csr")
    model = OWN[name]().set_params(prune=0.2).fit(wide, y)
    assert sp.issparse(model.coef_)
    coef = coef_by_class(model)
    rows = wide[:120].toarray()
    best, second = model.classes_.searchsorted(model.predict_top_k(rows, 2)[0]).T
    explained = zip(range(120), model.classes_[best], rows * (coef[best] - coef[second]), strict=True)
    assert_lines_match(mc.explain(model, form(rows), 3), explained, 3)


def test_the_order_of_siblings_does_not_matter():
    backwards = np.char.translate(y, str.maketrans("abcdefghijklm", "zyxwvutsrqpon"))
    found = mc.explain(OWN["hierarchy"]().fit(X, backwards), ROWS)
    assert_frame_equal(found.drop(columns="label"), mc.explain(fitted("hierarchy"), ROWS).drop(columns="label"))


@pytest.mark.parametrize("name", ["softmax", "hinge", "hierarchy"])
def test_two_classes(name):
    assert_explains(OWN[name]().fit(X, np.where(y < "h", "a", "b")), ROWS, k=10)


@pytest.mark.parametrize("name", ["ovr", "label tree", "calibrated hinge"])
def test_each_of_several_labels_is_explained_against_its_absence(name):
    model = fitted(name, multilabel=True)
    coef = coef_by_class(model)
    explained = [(row, label, ROWS[row] * coef[label]) for row, label in np.argwhere(model.predict(ROWS))]
    assert_lines_match(mc.explain(model, ROWS, 2), explained, 2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("multilabel", [False, True])
def test_the_form_of_the_input_does_not_matter(client, form, multilabel):
    model = fitted("label tree", multilabel)
    assert_frame_equal(mc.explain(model, FORMS[form](ROWS)), mc.explain(model, ROWS))


def test_an_encoder_names_the_features(client):
    jobs = pd.DataFrame({"title": ["head nurse", "bus driver", "head chef"] * 5})
    pipeline = make_pipeline(mc.TableEncoder(text="title"), mc.SoftmaxClassifier())
    search = GridSearchCV(pipeline, {"softmaxclassifier__C": [10]}, cv=2).fit(jobs, ["care", "road", "food"] * 5)
    new = pd.DataFrame({"title": ["night nurse", "unheard of", "skipped", "pastry chef"]}, index=[5, 6, 7, 8])
    lazy = dd.from_pandas(new, npartitions=4)
    for rows in new[new["title"] != "skipped"], lazy[lazy["title"] != "skipped"]:
        found = mc.explain(search, rows)
        assert found.to_numpy()[:, :3].tolist() == [[0, "care", "title:nurse"], [2, "food", "title:chef"]]
    assert mc.explain(search, ["unheard of"]).shape == (0, 4)


def test_transformers_that_name_nothing_leave_the_features_numbered():
    model = make_pipeline(make_pipeline(FunctionTransformer(np.asarray)), mc.SoftmaxClassifier()).fit(X, y)
    assert_frame_equal(mc.explain(model, ROWS), mc.explain(fitted("softmax"), ROWS))


def test_classes_times_features_may_pass_the_largest_int32():
    size = 70_000
    model = mc.SoftmaxClassifier.from_coefficients(sp.eye_array(size), np.zeros(size), np.arange(size))
    rows = sp.eye_array(size, format="csr")[-200:]
    assert mc.explain(model, rows).iloc[-1].tolist() == [199, size - 1, f"x{size - 1}", 1]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="k must be"):
        mc.explain(fitted("softmax"), X, k=0)
    with pytest.raises(ValueError, match="expecting 6 features"):
        mc.explain(fitted("softmax"), X[:, :2])
    with pytest.raises(TypeError, match="this package's classifiers"):
        mc.explain(fitted("svm"), X)
    with pytest.raises(NotFittedError):
        mc.explain(mc.SoftmaxClassifier(), X)
    with pytest.raises(NotFittedError):
        mc.explain(OWN["search"](), X)
