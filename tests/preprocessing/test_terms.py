"""Text in every script, and against scikit-learn's TfidfVectorizer."""

import unicodedata
from functools import reduce
from operator import add

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from mclogit_dask import SoftmaxClassifier, TableEncoder
from mclogit_dask.preprocessing import frames, parts
from mclogit_dask.preprocessing.terms import TermStatistics
from mclogit_dask.preprocessing.tokens import Tokeniser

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


def test_composed_and_decomposed_accents_are_one_word():
    frame = pd.DataFrame({"t": [unicodedata.normalize(form, "Café") for form in ("NFC", "NFD")]})
    assert list(TableEncoder(text="t").fit(frame).get_feature_names_out()) == ["t:café"]


def terms(*texts, **settings):
    encoder = TableEncoder(text="t", **settings).fit(pd.DataFrame({"t": texts}))
    return {name.removeprefix("t:") for name in encoder.get_feature_names_out()}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hepatitis B, stage 3", "hepatitis b stage 3"),
        ("किताब की दुकान", "किताब की दुकान"),
        ("பள்ளி ஆசிரியர்", "பள்ளி ஆசிரியர்"),
        ("শিক্ষক", "শিক্ষক"),
        ("مُعَلِّم", "مُعَلِّم"),
        ("학교 교사", "학교 교사"),
        ("book\N{SOFT HYPHEN}keeper", "bookkeeper"),
        ("Acme™ drill", "acme tm drill"),
        ("护士 长", "护 士 护士 长"),
        ("卡车司机", "卡 车 司 机 卡车 车司 司机"),
        ("USB充电", "usb 充 电 充电"),
        ("バスの", "バ ス の バス スの"),
        ("ครูดี", "ค รู ดี ครู รูดี"),
    ],
)
def test_words_are_whole_in_every_script(text, words):
    assert terms(text) == set(words.split())


@pytest.mark.parametrize(
    "spellings",
    [
        ("Straße", "STRASSE"),
        ("δρόμος", "ΔΡΌΜΟΣ"),
        ("İşçi", "işçi", "İŞÇİ"),
        ("f\N{LATIN SMALL LETTER DOTLESS I}r", "FIR"),
        ("office", "o\N{LATIN SMALL LIGATURE FFI}ce", "\N{FULLWIDTH LATIN CAPITAL LETTER O}ffice"),
    ],
)
def test_letter_case_and_typography_do_not_make_another_word(spellings):
    assert len(terms(*spellings)) == 1


def test_phrases_of_an_unspaced_script_count_each_pair_once():
    encoder = TableEncoder(text="t", word_ngrams=2).fit(pd.DataFrame({"t": ["司机"]}))
    assert sorted(encoder.get_feature_names_out()) == ["t:司", "t:司 机", "t:机"]


def test_text_without_spaces_is_learnt_by_default():
    subjects = ["我们的", "这家店的", "今天的", "他说的", "昨天买的"]
    verdicts = {"味道很好": "good", "服务不错": "good", "味道很差": "bad", "服务太慢": "bad"}
    train = pd.DataFrame({"t": [subject + verdict for subject in subjects for verdict in verdicts]})
    model = make_pipeline(TableEncoder(), SoftmaxClassifier(C=10)).fit(train, list(verdicts.values()) * len(subjects))
    assert model.predict(pd.DataFrame({"t": ["房间很好", "送货太慢了"]})).tolist() == ["good", "bad"]


def test_a_list_of_tokens_is_text():
    lists, strings = (pd.DataFrame({"t": [["aa", "bb"], None, ["bb"]]}), pd.DataFrame({"t": ["aa bb", "", "bb"]}))
    encoder = TableEncoder(text="t")
    assert_allclose(encoder.fit_transform(lists).toarray(), encoder.fit_transform(strings).toarray())


@pytest.mark.parametrize(("limit", "kept"), [({"min_df": 2}, "bb dd"), ({"max_features": 3}, "aa bb dd")])
def test_the_most_frequent_terms_are_kept(limit, kept):
    frame = pd.DataFrame({"t": ["dd cc cc cc bb", "dd bb", "dd aa"]})
    names = TableEncoder(text="t", **limit).fit(frame).get_feature_names_out()
    assert list(names) == [f"t:{word}" for word in kept.split()]


@given(st.lists(st.lists(st.integers(0, 8), max_size=30), min_size=1, max_size=6), st.integers(1, 9))
def test_a_tally_is_bounded_and_keeps_every_frequent_term(blocks, capacity):
    tallies = [TermStatistics.of(Tokeniser("category"), capacity, pa.array(block, pa.int64())) for block in blocks]
    tally = reduce(add, tallies)
    counts = pd.Series([str(value) for block in blocks for value in block]).value_counts()
    assert len(tally.terms) <= capacity
    assert tally.exact == (len(counts) <= capacity)
    assert set(counts.index[counts > tally.floor]) <= set(tally.terms.to_pylist())


@pytest.mark.parametrize("partitions", [None, 3, 11])
def test_an_overflowing_vocabulary_is_still_exact(monkeypatch, partitions):
    monkeypatch.setattr(parts, "MIN_CAPACITY", 0)
    monkeypatch.setattr(frames, "CHUNK_ROWS", 170)
    words = np.random.default_rng(0).zipf(1.2, (1000, 6))
    frame = pd.DataFrame({"t": [" ".join(f"w{word}" for word in row) for row in words]})
    assert len(np.unique(words)) > 5 * parts.CAPACITY_FACTOR * 10
    encoder = TableEncoder(text="t", max_features=10).fit(dd.from_pandas(frame, partitions) if partitions else frame)
    oracle = TfidfVectorizer().fit(frame["t"])
    commonest = oracle.get_feature_names_out()[np.sort(np.argsort(oracle.idf_, kind="stable")[:10])]
    expected = TfidfVectorizer(vocabulary=commonest).fit_transform(frame["t"])
    assert_allclose(encoder.transform(frame).toarray(), expected.toarray(), atol=1e-6)
