"""The benchmarks' inputs, by name. Each is made once and then read from a cache outside the repository.

`generated-NxPxK` is `make_classes(N, P, K)`. The others are listed in `REAL` and `SYNTHETIC`.
"""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer, Normalizer, OneHotEncoder, StandardScaler

from mclogit_dask import make_classes

PARTS = ["X", "y", "X_test", "y_test"]
TEST_ROWS = 10_000


@dataclass(frozen=True)
class Workload:
    """Training and test rows. Labels are 0..K-1 in the order of their names, or a 0/1 matrix."""

    name: str
    X: np.ndarray | sparse.csr_matrix
    y: np.ndarray
    X_test: np.ndarray | sparse.csr_matrix
    y_test: np.ndarray


def lsa(width):
    return make_pipeline(TfidfVectorizer(min_df=2), TruncatedSVD(width, random_state=0), StandardScaler())


def unit_lsa():
    return make_pipeline(lsa(128), Normalizer())


def words_and_vectors():
    return make_union(TfidfVectorizer(min_df=2), unit_lsa())


def long_texts():
    return TfidfVectorizer(min_df=5, max_df=0.1, sublinear_tf=True)


@functools.cache
def _embedder(model):
    """Its tokenizer's function, and its network."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Padding, Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.padding = Padding()
    return tokenizer.compile().encode_batch, InferenceSession(hf_hub_download(model, "onnx/model.onnx"))


def embed(texts, model="Xenova/all-MiniLM-L6-v2", batch=256):
    """Unit-length sentence embeddings: the mean of the model's token vectors."""
    encode, session = _embedder(model)
    order = np.argsort([len(text) for text in texts])  # texts of like length need little padding
    sums = []
    for start in range(0, len(texts), batch):
        tokens = encode(list(texts[order[start : start + batch]]))
        ids = np.array([t.ids for t in tokens])
        mask = np.array([t.attention_mask for t in tokens])
        states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
        sums.append((states * mask[:, :, None]).sum(axis=1))
    vectors = np.concatenate(sums)[np.argsort(order)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


# The part of a name before the last hyphen is the data set's folder.
REAL = {
    "onet-tfidf": TfidfVectorizer,
    "wordnet-tfidf": lambda: TfidfVectorizer(min_df=2),
    "wordnet-lsa": lambda: lsa(128),
    "wordnet-vectors": unit_lsa,
    "wordnet-both": words_and_vectors,
    "omniglot-pca": lambda: PCA(128, random_state=0),
    "mondo-tfidf": lambda: TfidfVectorizer(token_pattern=r"\w+"),
    "mondo-minilm": lambda: FunctionTransformer(embed),
    "tibsid-titles-tfidf": lambda: TfidfVectorizer(min_df=2),
    "tibsid-tfidf": long_texts,
    "tibsid-sample": long_texts,
    "geonames-trigrams": lambda: TfidfVectorizer(
        analyzer="char_wb", ngram_range=(3, 3), min_df=2, strip_accents="unicode"
    ),
}
SAMPLED_LABELS = 256


def real(source, encoder):
    table = pd.read_parquet(source)
    values = table["text"].to_numpy() if "text" in table else np.stack(table["pixels"]) / np.float32(255)
    if "labels" in table:
        y = MultiLabelBinarizer(sparse_output=True).fit_transform(table["labels"]).astype(np.int8)
    else:
        y = np.unique(table["label"], return_inverse=True)[1]
    train = (table["split"] == "train").to_numpy()
    X = encoder.fit_transform(values[train]).astype(np.float32)
    return X, y[train], encoder.transform(values[~train]).astype(np.float32), y[~train]


def with_some_labels(X, Y, X_test, Y_test):
    """Evenly spaced labels among those with training rows, so that a flat peer can finish."""
    used = np.unique(Y.indices)
    labels = used[np.linspace(0, len(used) - 1, SAMPLED_LABELS, dtype=int)]
    return X, Y[:, labels].toarray(), X_test, Y_test[:, labels].toarray()


def generated(n, p, k):
    X, y = make_classes(n + TEST_ROWS, p, k, chunks=TEST_ROWS)
    return *make_classes(n, p, k), X[n:].compute(scheduler="sync"), y[n:].compute(scheduler="sync")


def one_hot(n, p, k):
    """A table of p categorical columns with about 50 levels each, some of them rare."""
    X, y, X_test, y_test = generated(n, p, k)
    encoder = OneHotEncoder(handle_unknown="ignore", dtype=np.float32)
    return encoder.fit_transform(np.round(6 * X)), y, encoder.transform(np.round(6 * X_test)), y_test


def terms(n, p, k):
    """Rows of 12 words out of p: four from six that belong to the row's class, and eight from Zipf's law."""
    random = np.random.default_rng(0)
    y = np.append(np.arange(n) % k, random.integers(k, size=TEST_ROWS))
    own = random.integers(p, size=(k, 6))[y[:, None], random.integers(6, size=(len(y), 4))]
    common = (p ** random.random((len(y), 8))).astype(int) - 1
    columns = np.hstack([own, common]).ravel()
    counts = sparse.csr_matrix((np.ones(len(columns), np.float32), columns, np.arange(len(y) + 1) * 12), (len(y), p))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    return X[:n], y[:n], X[n:], y[n:]


SYNTHETIC = {"generated": generated, "onehot": one_hot, "terms": terms}
FIXED = {"generated": functools.partial(generated, 50_000, 128, 1000)}


def shape(name):
    """Rows, features and classes, as written in the name of a synthetic workload."""
    return tuple(map(int, re.findall(r"\d+", name.partition("-")[2])))


def source(name, data):
    return Path(data, name.rpartition("-")[0], "data.parquet") if name in REAL else None


def prepare(name, data, cache):
    """Write the workload's arrays to the cache, unless they are there."""
    if any(cache.glob(f"{name}.y_test.np[yz]")):
        return
    if name in REAL:
        arrays = real(source(name, data), REAL[name]())
        if name.endswith("-sample"):
            arrays = with_some_labels(*arrays)
    else:
        arrays = FIXED[name]() if name in FIXED else SYNTHETIC[name.split("-")[0]](*shape(name))
    cache.mkdir(parents=True, exist_ok=True)
    for part, array in zip(PARTS, arrays, strict=True):
        if sparse.issparse(array):
            sparse.save_npz(cache / f"{name}.{part}.npz", array.sorted_indices(), compressed=False)
        else:
            np.save(cache / f"{name}.{part}.npy", np.ascontiguousarray(array))


def load(name, data, cache, mmap_mode=None):
    def read(part):
        dense = cache / f"{name}.{part}.npy"
        return np.load(dense, mmap_mode) if dense.exists() else sparse.load_npz(dense.with_suffix(".npz"))

    prepare(name, data, cache)
    return Workload(name, *map(read, PARTS))


def sample(data, n_rows=4000, n_classes=64):
    """A small problem of the same kind, to fit before the clock starts."""
    if data.y.ndim == 2:
        return data.X[:n_rows], data.y[:n_rows]
    rows = np.linspace(0, len(data.y) - 1, min(n_rows, len(data.y)), dtype=int)
    return data.X[rows], np.unique(data.y[rows] % n_classes, return_inverse=True)[1]
