"""Words in every script."""

import unicodedata

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from mclogit_dask import SoftmaxClassifier, TableEncoder


def terms(*texts, **settings):
    encoder = TableEncoder(text="t", **settings).fit(pd.DataFrame({"t": texts}))
    return {name.removeprefix("t:") for name in encoder.get_feature_names_out()}


def test_composed_and_decomposed_accents_are_one_word():
    frame = pd.DataFrame({"t": [unicodedata.normalize(form, "Café") for form in ("NFC", "NFD")]})
    assert list(TableEncoder(text="t").fit(frame).get_feature_names_out()) == ["t:café"]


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
