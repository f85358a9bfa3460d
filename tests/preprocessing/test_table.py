"""How each kind of column is recognised and encoded, in memory."""

import datetime
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mclogit_dask import TableEncoder
from mclogit_dask.preprocessing import frames

N = 60


def column(values, name="c"):
    return pd.DataFrame({name: values})


def cycle(*values):
    return [values[i % len(values)] for i in range(N)]


def features(encoder, frame):
    X = encoder.transform(frame)
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=encoder.get_feature_names_out())


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("c", range(N), "numeric"),
        ("c", cycle(True, False), "numeric"),
        ("c", cycle(True, False, None), "numeric"),
        ("c", cycle("TRUE", "false"), "numeric"),
        ("c", pd.array(cycle(1, 2, None), "Int64"), "numeric"),
        ("c", pd.Series(cycle(1, 2, None), dtype=object), "numeric"),
        ("c", pd.arrays.SparseArray(cycle(0.0, 1.5)), "numeric"),
        ("c", cycle(Decimal("1.10"), Decimal("2.25")), "numeric"),
        ("c", cycle("1.5", " 2", "-3e2"), "numeric"),
        ("c", cycle("31", "45", "?"), "numeric"),
        ("c", pd.to_timedelta(cycle(1, 2, None), "D"), "numeric"),
        ("c", cycle(datetime.time(9), datetime.time(17, 30), None), "numeric"),
        ("c", cycle("10001", "94110"), "categorical"),
        ("c", cycle("007", "7", "NA"), "categorical"),
        ("c", cycle("red", "green", None), "categorical"),
        ("c", cycle("New York", "Los Angeles"), "categorical"),
        ("c", cycle("a", 1, 2.5), "categorical"),
        ("c", cycle(b"a", b"b"), "categorical"),
        ("c", pd.Categorical(cycle(1, 2)), "categorical"),
        ("c", pd.cut(range(N), 3), "categorical"),
        ("c", pd.PeriodIndex(cycle("2024Q1", "2024Q2"), freq="Q"), "categorical"),
        ("c", cycle(["a", "b"], [], None, ["b"]), "categorical"),
        ("c", cycle("['a', 'b']", "[]", "['b']"), "categorical"),
        ("store_id", cycle(11, 12, 13), "categorical"),
        ("c", [f"nurse grade {i}" for i in range(N)], "text"),
        ("c", [f"name{'x' * i}" for i in range(N)], "text"),
        ("c", cycle([1, 2], [3, 4], None), "list"),
        ("c", cycle(np.ones(3), np.zeros(3)), "list"),
        ("c", cycle("[1.5, 2]", "[ 3. -4.]"), "list"),
        ("c", pd.date_range("2024-01-01", periods=N, tz="Asia/Tokyo"), "date"),
        ("c", cycle(datetime.date(2024, 1, 1), datetime.date(1500, 5, 5), None), "date"),
        ("c", cycle("2024-01-31", "2024-02-01T10:00:00Z", "NA"), "date"),
        ("c", cycle("2024/01/31", "01-FEB-2024"), "date"),
        ("c", [f"N{i}-A" for i in range(N)], "ignored"),
        ("userId", range(N), "ignored"),
        ("Unnamed: 0", range(N), "ignored"),
        ("paid", range(N), "numeric"),
        ("c", cycle(0.1), "ignored"),
        ("c", cycle("same"), "ignored"),
        ("c", cycle(None), "ignored"),
        ("c", cycle(np.nan), "ignored"),
        ("c", cycle([], None), "ignored"),
    ],
)
def test_kinds_come_from_type_and_content(name, values, kind):
    frame = column(values, name).assign(x=np.arange(N))
    encoder = TableEncoder().fit(frame)
    assert encoder.kinds_ == {name: kind, "x": "numeric"}
    assert np.isfinite(features(encoder, frame)).all(axis=None)
    assert features(encoder, frame[:0]).shape[0] == 0
    assert np.isfinite(features(encoder, frame.assign(**{name: np.nan}))).all(axis=None)


def test_names_override_the_guess():
    frame = pd.DataFrame({"a": [1, 2, 3], "b": ["red", "red", "blue"], "c": [1.0, 2, 4]})
    encoder = TableEncoder(text=["b"], categorical="a", ignore=("c",)).fit(frame)
    assert encoder.kinds_ == {"a": "categorical", "b": "text", "c": "ignored"}
    assert list(encoder.get_feature_names_out()) == ["a=1", "a=2", "a=3", "b:blue", "b:red"]


def test_numbers_are_standardised_far_from_zero_and_across_blocks(monkeypatch):
    monkeypatch.setattr(frames, "CHUNK_ROWS", 7)
    values = np.random.default_rng(0).normal([0, 1e9, 5], [1, 1, 1e-6], (N, 3))
    X = TableEncoder().fit_transform(pd.DataFrame(values))
    assert X.dtype == np.float32 and X.flags.c_contiguous
    assert_allclose(X, StandardScaler().fit_transform(values), atol=1e-5)


def test_missing_numbers_are_the_mean_and_flagged():
    encoder = TableEncoder().fit(pd.DataFrame({"a": [1, 3, None], "b": [0, 3, 6], "c": [7, None, 7]}))
    found = features(encoder, pd.DataFrame({"a": [None, 5], "b": [None, 3], "c": [7, None]}))
    assert found.to_dict("list") == {"a": [0, 3], "a is missing": [1, 0], "b": [0, 0], "c is missing": [0, 1]}


def test_categories_are_one_hot_and_unseen_ones_are_zeros():
    train, test = column([f"k{i % 9}" for i in range(N)]), column(["k3", "new", None, "k0"])
    X = TableEncoder().fit(train).transform(test)
    assert X.format == "csr"
    assert_array_equal(X.toarray(), OneHotEncoder(handle_unknown="ignore").fit(train).transform(test).toarray())


def test_blank_and_missing_categories_are_one_and_na_is_not():
    frame = column(["NA", " NA ", "", None, "FR"])
    found = features(TableEncoder(categorical="c").fit(frame), frame)
    assert list(found.idxmax(axis=1)) == ["c=NA", "c=NA", "c is missing", "c is missing", "c=FR"]


def test_an_unseen_spelling_takes_its_category_if_there_is_only_one():
    encoder = TableEncoder().fit(column(["Red", "mb", "MB"]))
    found = features(encoder, column(["RED", "\uff52ed", "mb", "Mb"]))
    assert found.to_dict("list") == {"c=MB": [0, 0, 0, 0], "c=Red": [1, 1, 0, 0], "c=mb": [0, 0, 1, 0]}


def test_tags_are_multi_hot():
    frame = column([["a", "b", "a"], None, ["b"]])
    found = features(TableEncoder().fit(frame), frame)
    assert found.to_dict("list") == {"c is missing": [0, 1, 0], "c=a": [1, 0, 0], "c=b": [1, 0, 1]}


@pytest.mark.parametrize(
    ("settings", "forms"),
    [
        ({}, [[1, 2], [1.0, 2.0], ["1", " 2.0"], pd.Categorical([1, 2]), [Decimal(1), Decimal(2)]]),
        ({}, [[True, False], [1, 0], ["True", "FALSE"], pd.array([True, False], "boolean")]),
        ({"categorical": "c"}, [[1, 10**12], [1.0, 1e12], ["1.0", "1000000000000"], pd.Categorical([1, 10**12])]),
        ({"categorical": "c"}, [[True, False], ["True", "FALSE"]]),
        ({"categorical": "c"}, [["007", "010"], [7, 10], [7.0, 10.0]]),
        ({}, [[["a b", "it's"], []], [str(["a b", "it's"]), "[]"], ['["a b","it\'s"]', None]]),
        ({}, [[[1, 2], None], [str(list(np.array([1.0, 2]))), "[]"]]),
        ({}, [[[1, 2], [3, 4]], ["[1, 2]", "[3. 4.]"], [np.array([1.0, 2]), np.array([3.0, 4])]]),
        (
            {},
            [
                pd.to_datetime(["2024-01-01", "2024-03-05"]),
                ["2024-01-01", "2024-03-05 01:00+01:00"],
                ["2024/1/1", "2024/03/05"],
                ["1 Jan 2024", "March 5, 2024 0:00"],
                [datetime.date(2024, 1, 1), datetime.date(2024, 3, 5)],
                pd.to_datetime(["2024-01-01", "2024-03-05"], utc=True).tz_convert("Asia/Tokyo").as_unit("ns"),
            ],
        ),
    ],
)
def test_a_column_may_change_type_after_fitting(settings, forms):
    encoder = TableEncoder(**settings).fit(column(forms[0]))
    for form in forms[1:]:
        assert_array_equal(encoder.transform(column(form)), encoder.transform(column(forms[0])))


def test_lists_are_spread_unscaled_and_missing_ones_filled():
    frame = column([[0, 255, 9], None, [10, 55, 9]])
    found = features(TableEncoder().fit(frame), frame)
    assert list(found) == ["c[0]", "c[1]", "c[2]", "c is missing"]
    assert_array_equal(found, [[0, 255, 9, 0], [5, 155, 9, 1], [10, 55, 9, 0]])


def test_a_few_categories_leave_embeddings_dense():
    frame = pd.DataFrame({"e": list(np.eye(N)), "c": cycle(*"abcdefgh")})
    assert isinstance(TableEncoder().fit_transform(frame), np.ndarray)


def test_dates_give_a_trend_and_the_cycles_that_vary():
    frame = column(pd.date_range("2023-01-01", periods=800))
    found = features(TableEncoder().fit(frame), frame)
    assert list(found) == ["c (time)", "c (year sin)", "c (year cos)", "c (week sin)", "c (week cos)"]
    assert_allclose(found["c (time)"], StandardScaler().fit_transform(np.arange(800)[:, None])[:, 0], atol=1e-6)
    assert_allclose(found["c (week sin)"][7:], found["c (week sin)"][:-7], atol=1e-6)
    assert_allclose(found["c (year cos)"][365:], found["c (year cos)"][:-365], atol=0.01)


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


@parametrize_with_checks([TableEncoder()])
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
        ({"max_features": 0}, column(["a"]), "max_features"),
    ],
)
def test_bad_input_names_its_cause(settings, frame, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder(**settings).fit(frame)


@pytest.mark.parametrize(
    ("train", "test", "message"),
    [
        ([1, 2], ["3", "many"], "'many' is not a number"),
        ([[1, 2], [3, 4]], [[1, 2, 3]], "lists of 2 and of 3"),
        ([[1, 2], [3, 4]], [5], "5 is not a list"),
        (pd.to_datetime(["2024-01-01", "2024-03-05"]), ["03/04/2024"], "the day or the month first"),
        (pd.to_datetime(["2024-01-01", "2024-03-05"]), [45000], "not a date"),
    ],
)
def test_values_of_another_kind_are_refused_after_fitting(train, test, message):
    with pytest.raises(ValueError, match=message):
        TableEncoder().fit(column(train)).transform(column(test))


def test_a_real_table_is_read_alike_typed_or_as_strings(data_folder):
    path = data_folder / "real_files" / "penguins_raw.csv"
    typed, strings = pd.read_csv(path), pd.read_csv(path, dtype=str)
    encoder = TableEncoder(ignore="Species").fit(typed)
    expected = {"Region": "ignored", "Sex": "categorical", "Date Egg": "date", "Comments": "text"}
    assert expected.items() <= encoder.kinds_.items()
    assert_allclose(features(encoder, strings), features(encoder, typed), atol=1e-6)
