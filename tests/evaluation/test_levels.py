import numpy as np
import pytest

from mclogit_dask import LabelTreeClassifier, evaluate
from mclogit_dask.trees.structure import parents_from_paths
from tests.evaluation.models import MARKS, PATHS, X, fitted, y
from tests.forms import dask_array

PARENTS = parents_from_paths(PATHS.tolist(), "/")


def levels(metrics):
    return {name: value for name, value in metrics.items() if "level" in name}


def by_prefixes(labels, predicted, weights=None):
    expected = {}
    for level in range(1, 5):
        is_right = [a.split("/")[:level] == b.split("/")[:level] for a, b in zip(labels, predicted, strict=True)]
        expected[f"accuracy_level_{level}"] = np.average(is_right, weights=weights)
    return pytest.approx(expected)


@pytest.mark.parametrize("name", ["softmax", "svm", "learned hierarchy", "label tree"])
@pytest.mark.parametrize("taxonomy", [{"separator": "/"}, {"hierarchy": PARENTS}], ids=["separator", "hierarchy"])
def test_any_model_has_levels_if_it_is_given_a_taxonomy(name, taxonomy):
    model = fitted(name)
    weights = np.arange(len(y)) % 3
    found = evaluate(model, X, y, weights, **taxonomy)
    assert levels(found) == by_prefixes(y, model.predict(X), weights)
    assert found["accuracy_level_4"] == pytest.approx(found["accuracy"])
    assert levels(evaluate(model, X, y)) == {}


def test_a_model_brings_the_taxonomy_that_it_was_given(client):
    label_tree = LabelTreeClassifier(hierarchy=PARENTS).fit(X, y)
    for model in fitted("hierarchy"), fitted("calibrated hierarchy"), label_tree:
        assert levels(evaluate(model, dask_array(X), y)) == by_prefixes(y, model.predict(X))


def test_a_label_that_the_model_lacks_is_right_as_far_as_the_taxonomy_knows_it():
    model = fitted("softmax")
    labels = np.where(y == "a/b/c", "a/b/new", y)
    predicted = model.predict(X)
    assert levels(evaluate(model, X, labels, separator="/")) == by_prefixes(labels, predicted)
    unknown = np.where(y == "a/b/c", "new", y)
    assert levels(evaluate(model, X, labels, hierarchy=PARENTS)) == by_prefixes(unknown, predicted)


@pytest.mark.parametrize(
    "taxonomy, message",
    [
        ({"hierarchy": {"h": None}}, "missing from the hierarchy"),
        ({"hierarchy": ["h"]}, "hierarchy must be"),
        ({"separator": ""}, "separator must be"),
        ({"hierarchy": PARENTS, "separator": "/"}, "only one"),
    ],
)
def test_a_bad_taxonomy_is_named(taxonomy, message):
    with pytest.raises(ValueError, match=message):
        evaluate(fitted("softmax"), X, y, **taxonomy)


def test_several_labels_have_no_levels():
    with pytest.raises(ValueError, match="one label per row"):
        evaluate(fitted("ovr", multilabel=True), X, MARKS, hierarchy=dict.fromkeys(range(8)))
