"""The estimator's contract: finding columns, the form of the output, and refusals."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from mclogit_dask import SoftmaxClassifier, TableEncoder, evaluate
from tests.preprocessing.support import N, column, cycle, features


def test_a_few_categories_leave_embeddings_dense():
    frame = pd.DataFrame({"e": list(np.eye(N)), "c": cycle(*"abcdefgh")})
    assert isinstance(TableEncoder().fit_transform(frame), np.ndarray)


def test_columns_are_found_by_name_and_the_input_is_left_alone():
    frame = pd.DataFrame({"a": [1.0, None, 3], "b": ["x", "y", "x"], "c": 0}, index=[5, 5, 2])
    before = frame.copy()
    encoder = TableEncoder().fit(frame)
    expected = encoder.transform(frame)
    pd.testing.assert_frame_equal(frame, before)
    for other in [frame[["b", "a"]].assign(extra=1), pa.Table.from_pandas(frame), frame.to_dict("records")]:
        assert_array_equal(encoder.transform(other), expected)
    assert_array_equal(encoder.transform(frame.rename(columns={"a": "A "})), expected)
    with pytest.raises(ValueError, match="no column 'a'"):
        encoder.transform(frame[["b"]])


@pytest.mark.parametrize("form", [pd.DataFrame, lambda frame: dd.from_pandas(frame, npartitions=2)])
def test_first_levels_can_be_dropped_and_units_kept(form):
    frame = pd.DataFrame({"pay": [1500, None, 2500, 2000], "colour": ["Red", "red", None, "Red"]})
    encoder = TableEncoder(drop="first", scale=False).fit(form(frame))
    assert encoder.get_feature_names_out().tolist() == ["pay", "pay is missing", "colour is missing", "colour=red"]
    assert encoder.transform(frame).tolist() == [[1500, 0, 0, 0], [2000, 1, 0, 1], [2500, 0, 1, 0], [2000, 0, 0, 0]]


def test_a_column_whose_rare_levels_are_left_out_drops_no_other():
    encoder = TableEncoder(drop="first", min_df=2).fit(column(["a", "a", "b", "b", "z"]))
    assert encoder.get_feature_names_out().tolist() == ["c=a", "c=b"]


@pytest.mark.parametrize(
    "form", [list, tuple, np.array, pd.array, pd.Series, lambda cells: pd.Series(cells, name="other")]
)
def test_strings_stand_for_the_only_column_with_features(form):
    frame = pd.DataFrame({"title": ["head nurse", None, "head chef"], "code": ["a", "b", "c"]})
    encoder = TableEncoder(text="title", ignore="code").fit(frame)
    cells = ["head nurse", None, "head chef"]
    assert_array_equal(encoder.transform(form(cells)).toarray(), encoder.transform(frame).toarray())
    assert_array_equal(TableEncoder().fit_transform(form(cells)).toarray(), encoder.transform(frame).toarray())


def test_a_lazy_series_stands_for_the_only_column():
    cells = pd.Series(["head nurse", "head chef"])
    encoder = TableEncoder().fit(cells.rename("title"))
    found = encoder.transform(dd.from_pandas(cells, npartitions=2)).compute()
    assert_array_equal(found.toarray(), encoder.transform(cells).toarray())


def test_strings_that_cannot_be_placed_are_refused():
    frame = pd.DataFrame({"a": ["x", "y"], "b": ["x", "z"]})
    with pytest.raises(ValueError, match=r"single column.*\['a', 'b'\]"):
        TableEncoder().fit(frame).transform(["x"])
    with pytest.raises(ValueError, match="no column 'a'"):
        TableEncoder(ignore="b").fit(frame).transform(frame["b"])
    with pytest.raises(TypeError, match="Pass a list"):
        TableEncoder(ignore="b").fit(frame).transform("x")


def test_a_lazy_frame_of_polars_is_refused_with_its_cure():
    polars = pytest.importorskip("polars")
    frame = polars.DataFrame({"a": [1.0, 2.0, 3.0]})
    labels = [0, 1, 1]
    encoder = TableEncoder().fit(frame)
    model = SoftmaxClassifier().fit(frame, labels)
    assert_array_equal(encoder.transform(frame["a"].rename("other")), encoder.transform(frame))
    for call in [
        encoder.fit,
        encoder.transform,
        model.predict,
        lambda lazy: model.fit(lazy, labels),
        lambda lazy: model.fit(frame, lazy),
        lambda lazy: model.fit(frame, labels, lazy),
        lambda lazy: evaluate(model, lazy, labels),
    ]:
        with pytest.raises(TypeError, match=r"polars LazyFrame.*collect\(\)"):
            call(frame.lazy())


@parametrize_with_checks([TableEncoder(), TableEncoder(drop="first", scale=False)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_is_a_scikit_learn_transformer():
    frame = pd.DataFrame({"a": [1.0, 2, 3], "b": ["x", "y", "x"]})
    encoder = TableEncoder(categorical=["b"])
    with pytest.raises(NotFittedError):
        encoder.transform(frame)
    assert not hasattr(encoder, "feature_names_in_")
    expected = encoder.fit_transform(frame)
    assert (list(encoder.feature_names_in_), encoder.n_features_in_) == (["a", "b"], 2)
    assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(frame), expected)
    found = clone(encoder).set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(found, features(encoder, frame))


@pytest.mark.parametrize(
    ("settings", "frame", "message"),
    [
        ({}, column([1.0, np.inf]), "'c'.*infinite"),
        ({}, column([f"{i}.5" for i in range(N)] + ["12,5"]), "'c'.*'12,5' is not a number"),
        ({}, column([*cycle("2024-01-01", "2024-01-02"), "2024-02-30"]), "'c'.*'2024-02-30' is not a date"),
        ({}, column(["03/04/2020", "05/04/2020"]), "'c'.*'03/04/2020' may have the day or the month first"),
        ({}, column([f"1,{i:03}" for i in range(N)]), "'c'.*'1,000' may have decimals or thousands"),
        ({}, column([[1, 2], [1, 2, 3]]), "'c'.*lists of 2 and of 3"),
        ({}, column([str(np.arange(2000.0) + i) for i in range(2)]), "'c'.*not a whole list"),
        ({}, column([{"a": 1}, {"a": 2}]), "'c'.*no encoding"),
        ({}, column([1, 1]), "no features"),
        ({}, column([]), "no features"),
        ({}, pd.DataFrame([[1, 2], [3, 4]], columns=["c", "c"]), "Several columns are named 'c'"),
        ({"text": "titel"}, column(["a"], "title"), "Did you mean 'title'"),
        ({"text": "c", "ignore": "c"}, column(["a"]), "both text and ignored"),
        ({"word_ngrams": (3, 1)}, column(["a"]), "word_ngrams must be"),
        ({"char_ngrams": "4"}, column(["a"]), "char_ngrams must be"),
        ({"word_ngrams": 0}, column(["a"]), "both off"),
        ({"drop": "last"}, column(["a"]), "drop must be"),
        ({"scale": "no"}, column(["a"]), "scale must be"),
        ({"max_features": 0}, column(["a"]), "max_features"),
    ],
)
def test_bad_input_names_its_cause(settings, frame, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder(**settings).fit(frame)


def test_a_real_table_is_read_alike_typed_or_as_strings(data_folder):
    path = data_folder / "real_files" / "penguins_raw.csv"
    typed = pd.read_csv(path)
    strings = pd.read_csv(path, dtype=str)
    encoder = TableEncoder(ignore="Species").fit(typed)
    expected = {"Region": "ignored", "Sex": "categorical", "Date Egg": "date", "Comments": "text"}
    assert expected.items() <= encoder.kinds_.items()
    assert_allclose(features(encoder, strings), features(encoder, typed), atol=1e-6)
