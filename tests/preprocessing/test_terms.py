"""The features of categories, and of text against scikit-learn's TfidfVectorizer."""

from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

from mclogit_dask import TableEncoder
from mclogit_dask.preprocessing.terms import TermStatistics
from mclogit_dask.preprocessing.tokens import Tokeniser
from tests.preprocessing.support import N, column, features

SETTINGS = [
    ({"word_ngrams": 1}, {}),
    ({"word_ngrams": 3}, {"ngram_range": (1, 3)}),
    ({"word_ngrams": (2, 2)}, {"ngram_range": (2, 2)}),
    ({"word_ngrams": 0, "char_ngrams": (1, 4)}, {"analyzer": "char_wb", "ngram_range": (1, 4)}),
]


TEXTS = st.lists(st.text("abAB éΣ1_-,\t\n\u00a0ж", max_size=20), max_size=12)


def assert_matches_scikit_learn(train, test, ours, theirs):
    encoder = TableEncoder(text="t", max_features=10**6, **ours).fit(pd.DataFrame({"t": train}))
    words = {} if "analyzer" in theirs else {"token_pattern": r"\w+"}
    oracle = TfidfVectorizer(preprocessor=str.casefold, **words, **theirs).fit(train)
    assert [name[2:] for name in encoder.get_feature_names_out()] == list(oracle.get_feature_names_out())
    X = encoder.transform(pd.DataFrame({"t": test}))
    assert (X.format, X.dtype, X.indices.dtype, X.has_canonical_format) == ("csr", np.float32, np.int32, True)
    assert abs(X - oracle.transform(test)).max() < 1e-6


def test_categories_are_one_hot_and_unseen_ones_are_zeros():
    train = column([f"k{i % 9}" for i in range(N)])
    test = column(["k3", "new", None, "k0"])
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


@pytest.mark.parametrize(("ours", "theirs"), SETTINGS)
@given(train=TEXTS, test=TEXTS)
def test_any_text_matches_scikit_learn(ours, theirs, train, test):
    assert_matches_scikit_learn([*train, "ab ba ab ba"], [*test, *train, ""], ours, theirs)


@pytest.mark.parametrize(("ours", "theirs"), SETTINGS)
def test_real_text_matches_scikit_learn(data_folder, ours, theirs):
    texts = pd.read_parquet(data_folder / "goemotions" / "data.parquet")["text"][:1500]
    # scikit-learn has no rules for marks and symbols.
    texts = texts.str.replace("[^\x00-\x7fé\u2019]", " ", regex=True)
    assert_matches_scikit_learn(list(texts[:1000]), list(texts[1000:]), ours, theirs)


def test_words_and_characters_have_unit_length_each_and_survive_a_typo():
    encoder = TableEncoder(text="t", char_ngrams=4).fit(pd.DataFrame({"t": ["head nurse", "bus driver"]}))
    nurse, driver, typo = encoder.transform(pd.DataFrame({"t": ["nurse", "driver", "nurze"]})).toarray()
    assert_allclose([nurse @ nurse, typo @ typo], [2, 1], rtol=1e-6)
    assert typo @ nurse > 0.5 > typo @ driver


def test_missing_and_unknown_text_gives_an_empty_row():
    encoder = TableEncoder(text="t").fit(pd.DataFrame({"t": ["head nurse", None, "nan none"]}))
    assert encoder.transform(pd.DataFrame({"t": [None, "pilot", ""]})).nnz == 0
    assert encoder.transform(pd.DataFrame({"t": [np.nan]})).nnz == 0


def test_a_list_of_tokens_is_text():
    lists = pd.DataFrame({"t": [["aa", "bb"], None, ["bb"]]})
    strings = pd.DataFrame({"t": ["aa bb", "", "bb"]})
    encoder = TableEncoder(text="t")
    assert_allclose(encoder.fit_transform(lists).toarray(), encoder.fit_transform(strings).toarray())


@pytest.mark.parametrize(("limit", "kept"), [({"min_df": 2}, "bb dd"), ({"max_features": 3}, "aa bb dd")])
def test_the_most_frequent_terms_are_kept(limit, kept):
    frame = pd.DataFrame({"t": ["dd cc cc cc bb", "dd bb", "dd aa"]})
    names = TableEncoder(text="t", **limit).fit(frame).get_feature_names_out()
    assert list(names) == [f"t:{word}" for word in kept.split()]


@given(st.lists(st.lists(st.integers(0, 8), max_size=30), min_size=1, max_size=6), st.integers(1, 9))
def test_statistics_are_bounded_and_keep_every_frequent_term(chunks, capacity):
    by_chunk = [TermStatistics.of(Tokeniser("category"), capacity, pa.array(chunk, pa.int64())) for chunk in chunks]
    statistics = reduce(add, by_chunk)
    counts = pd.Series([str(value) for chunk in chunks for value in chunk]).value_counts()
    assert len(statistics.terms) <= capacity
    assert statistics.exact == (len(counts) <= capacity)
    assert set(counts.index[counts > statistics.floor]) <= set(statistics.terms.to_pylist())
