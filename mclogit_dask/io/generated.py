"""Generated classification data that is no easier than the real thing."""

from typing import Any

import numpy as np

CENTRE_LENGTH = 3.6
# Rows are drawn in fixed pages, each from its own seed, so that chunking does not change the data.
PAGE_ROWS = 256


def make_classes(
    n_rows: int, n_features: int, n_classes: int, chunks: int | None = None, random_state: int | None = 0
) -> tuple[Any, Any]:
    """Generate float32 rows `X` and integer labels `y`, with overlapping classes and correlated columns.

    Every class occurs, with frequency falling as 1 / sqrt(rank). With `chunks` (rows per chunk) both are
    lazy Dask arrays, made on the workers, with the same values as without.
    """
    if n_features < 1 or not 1 <= n_classes <= n_rows:
        raise ValueError(
            f"Cannot make {n_rows} rows of {n_features} features in {n_classes} classes: "
            "ask for at least one feature, one class, and one row per class."
        )
    seed = np.random.SeedSequence(random_state).entropy
    shares = 1 / np.sqrt(np.arange(1, n_classes + 1))
    shares /= shares.sum()
    if chunks is None:
        y = _labels(range(n_rows), shares, n_rows, seed)
        return _rows(range(n_rows), shares, n_rows, seed, _geometry(shares, n_features, seed)), y

    import dask.array as da
    from dask import delayed

    geometry = delayed(_geometry, pure=True)(shares, n_features, seed)
    numbers = da.arange(n_rows, chunks=chunks)
    settings = {"shares": shares, "n_rows": n_rows, "seed": seed}
    X = numbers.map_blocks(
        _rows,
        geometry=geometry,
        new_axis=1,
        chunks=(numbers.chunks[0], (n_features,)),
        meta=np.empty((0, 0), np.float32),
        **settings,
    )
    return X, numbers.map_blocks(_labels, meta=np.empty(0, np.int64), **settings)


def _geometry(shares: np.ndarray, n_features: int, seed: Any) -> tuple[np.ndarray, np.ndarray]:
    """The class centres (K, p), and the matrix (p, p) that stretches, rotates and standardises a row."""
    random = np.random.default_rng([seed, 0])
    centres = random.normal(size=(len(shares), n_features)) * CENTRE_LENGTH / np.sqrt(n_features)
    centres -= shares @ centres
    rotation = np.linalg.qr(random.normal(size=(n_features, n_features))).Q
    mixing = rotation / np.sqrt(np.arange(1, n_features + 1))[:, None]
    mixing /= np.sqrt(shares @ (centres @ mixing) ** 2 + (mixing**2).sum(axis=0))
    return centres.astype(np.float32), mixing.astype(np.float32)


def _pages(numbers: Any) -> range:
    return range(numbers[0] // PAGE_ROWS, numbers[-1] // PAGE_ROWS + 1)


def _labels(numbers: Any, shares: np.ndarray, n_rows: int, seed: Any) -> np.ndarray:
    """The labels of the consecutive rows `numbers`."""
    pages = [np.random.default_rng([seed, 1, page]).random(PAGE_ROWS) for page in _pages(numbers)]
    draws = np.concatenate(pages)[numbers[0] % PAGE_ROWS :][: len(numbers)]
    labels = np.searchsorted(np.cumsum(shares)[:-1], draws)
    # One evenly spaced row per class makes sure that each occurs.
    turn, offset = np.divmod(np.arange(numbers[0], numbers[-1] + 1), n_rows // len(shares))
    return np.where((offset == 0) & (turn < len(shares)), turn, labels)


def _rows(
    numbers: Any, shares: np.ndarray, n_rows: int, seed: Any, geometry: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    centres, mixing = geometry
    X = np.empty((len(numbers), len(mixing)), np.float32)
    for page in _pages(numbers):
        rows = range(page * PAGE_ROWS, (page + 1) * PAGE_ROWS)
        noise = np.random.default_rng([seed, 2, page]).standard_normal((PAGE_ROWS, len(mixing)), np.float32)
        values = (centres[_labels(rows, shares, n_rows, seed)] + noise) @ mixing
        start, stop = max(rows.start, numbers[0]), min(rows.stop, numbers[-1] + 1)
        X[start - numbers[0] : stop - numbers[0]] = values[start - rows.start : stop - rows.start]
    return X
