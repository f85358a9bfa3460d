"""Learning a vocabulary that does not fit in one pass."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_extraction.text import TfidfVectorizer

from mclogit_dask import TableEncoder
from mclogit_dask.preprocessing import frames, parts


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
