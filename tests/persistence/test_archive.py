"""The file: written whole or not at all, and refused clearly when it is not what it should be."""

import io
import json
import pickle
import struct
import zipfile

import fsspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mclogit_dask import TableEncoder, load, save
from mclogit_dask.persistence import ModelFileError, archive

TABLE = pd.DataFrame({"size": [1.0, 2, 4], "title": ["head nurse", "bus driver", "nurse"]})


@pytest.fixture(scope="module")
def encoder():
    return TableEncoder().fit(TABLE)


@pytest.fixture(scope="module")
def content(encoder, tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "whole.model"
    save(encoder, path)
    return path.read_bytes()


def load_bytes(content):
    fsspec.filesystem("memory").pipe("/test-archive.model", bytes(content))
    return load("memory://test-archive.model")


def with_member(content, name, member, compression=zipfile.ZIP_STORED):
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(copy, "w", compression) as new:
        for each in old.namelist():
            new.writestr(each, member if each == name else old.read(each))
    return copy.getvalue()


def with_document(content, edit):
    document = json.loads(zipfile.ZipFile(io.BytesIO(content)).read("model.json"))
    edit(document)
    return with_member(content, "model.json", json.dumps(document))


def as_bytes(write, *arguments):
    file = io.BytesIO()
    write(file, *arguments)
    return file.getvalue()


def test_a_url_works_and_equal_models_give_equal_files(encoder, content):
    save(encoder, "memory://models/jobs.model")
    save(load("memory://models/jobs.model"), "memory://models/jobs.model")
    assert fsspec.filesystem("memory").cat("/models/jobs.model") == content


def test_numpy_alone_reads_the_file(content):
    with np.load(io.BytesIO(content), allow_pickle=False) as members:
        document = json.loads(members["model.json"])
        part = document["model"]["attributes"]["parts_"][0]["arguments"]
        assert members[str(part["mean"]["number"])] == pytest.approx([7 / 3])
    assert (document["format"], document["version"]) == ("mclogit-dask model", 3)
    assert b"mclogit_dask." not in content


def test_a_failed_write_leaves_the_old_file(encoder, tmp_path):
    save(encoder, tmp_path / "jobs.model")
    before = (tmp_path / "jobs.model").read_bytes()
    with pytest.raises(ValueError, match="allow_pickle"):
        archive.write(tmp_path / "jobs.model", None, [np.zeros(10), np.array([None])])
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_what_cannot_be_stored_is_refused_before_writing(tmp_path):
    with pytest.raises(NotFittedError):
        save(TableEncoder(), tmp_path / "a.model")
    with pytest.raises(TypeError, match="cannot hold a StandardScaler"):
        save(make_pipeline(TableEncoder(), StandardScaler()).fit(TABLE[["size"]]), tmp_path / "a.model")
    assert not list(tmp_path.iterdir())


def test_a_missing_file_is_not_called_damaged(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent.model")


def test_every_truncation_is_refused(content):
    for length in [*range(60), *range(60, len(content), 37), len(content) - 1]:
        with pytest.raises(ModelFileError, match="truncated"):
            load_bytes(content[:length])


@settings(max_examples=300)
@given(st.data())
def test_a_flipped_bit_is_refused_or_harmless(encoder, content, data):
    damaged = bytearray(content)
    damaged[data.draw(st.integers(0, len(content) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        loaded = load_bytes(damaged)
    except ModelFileError:
        return
    assert_array_equal(loaded.transform(TABLE).toarray(), encoder.transform(TABLE).toarray())


def test_foreign_files_are_refused(encoder, content):
    other_json = with_member(content, "model.json", '{"format": "layers-model"}')
    for foreign in [b"a,b\n1,2\n", pickle.dumps(encoder), as_bytes(np.savez, np.ones(3)), other_json]:
        with pytest.raises(ModelFileError, match="not an mclogit-dask model file"):
            load_bytes(foreign)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(version=4), "newer format version 4.*Upgrade"),
        (lambda document: document["model"].update(type="collections:Counter"), "does not know"),
        (lambda document: document["model"]["arguments"].update(stemming=True), "stemming"),
        (lambda document: document["model"]["attributes"].update(transform=1), "not a fitted attribute"),
        (lambda document: document["model"].update(attributes={}), "damaged"),
        (lambda document: document.update(model=[1]), "damaged"),
        (lambda document: document.update(model={"type": "objects", "items": [], "shape": [10**12]}), "damaged"),
    ],
)
def test_documents_that_this_release_cannot_follow_are_refused(content, edit, message):
    with pytest.raises(ModelFileError, match=message):
        load_bytes(with_document(content, edit))


@pytest.mark.parametrize("rule", [{"case": "upper"}, {"shortest": 10**9}, {"marks": ["L}|(a+)+"]}, {"marks": ["Tall"]}])
def test_unknown_rules_for_words_are_refused(content, rule):
    def edit(document):
        parts = document["model"]["attributes"]["parts_"]
        terms = next(part for part in parts if part["type"] == "term_part")
        terms["arguments"]["tokeniser"]["arguments"]["words"]["arguments"].update(rule)

    with pytest.raises(ModelFileError, match="damaged"):
        load_bytes(with_document(content, edit))


def test_absurd_sizes_are_refused_before_allocating(content):
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**8)}
    with pytest.raises(ModelFileError, match="declares the shape"):
        load_bytes(with_member(content, "0.npy", as_bytes(np.lib.format.write_array_header_1_0, header)))
    for entry in (content.index(b"PK\x01\x02"), content.rindex(b"PK\x01\x02")):
        oversized = bytearray(content)
        struct.pack_into("<II", oversized, entry + 20, 2**31, 2**31)
        with pytest.raises(ModelFileError, match="declare"):
            load_bytes(oversized)
    with pytest.raises(ModelFileError, match="compressed"):
        load_bytes(with_member(content, "0.npy", bytes(10**6), zipfile.ZIP_DEFLATED))


def test_a_pickled_array_is_not_unpickled(content):
    # The pickle is padded to the size that its header declares, or the check of sizes would refuse it first.
    header = {"descr": "|O", "fortran_order": False, "shape": (100,)}
    pickled = pickle.dumps(np.array([{"a": 1}])).ljust(100 * np.dtype(object).itemsize)
    member = as_bytes(np.lib.format.write_array_header_1_0, header) + pickled
    with pytest.raises(ModelFileError, match="allow_pickle=False"):
        load_bytes(with_member(content, "0.npy", member))
