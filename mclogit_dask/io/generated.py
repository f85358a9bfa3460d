"""Generated classification data that is no easier than the real thing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import dask.array as da

# The numbers of consecutive rows.
type RowNumbers = range | np.ndarray
type Seed = int | Sequence[int] | None

CENTRE_LENGTH = 3.6
# Rows are drawn in fixed pages, each from its own seed, so that chunking does not change the data.
PAGE_ROWS = 256
# Each kind of draw has its own stream of random numbers.
GEOMETRY_STREAM = 0
LABEL_STREAM = 1
NOISE_STREAM = 2


@dataclass(frozen=True)
class _Geometry:
    """The class centres (K, p), and the matrix (p, p) that stretches, rotates and standardises a row."""

    centres: np.ndarray
    mixing: np.ndarray


def make_classes(
    n_rows: int, n_features: int, n_classes: int, chunks: int | None = None, random_state: int | None = 0
) -> tuple[np.ndarray, np.ndarray] | tuple[da.Array, da.Array]:
    """Generate a classification problem with overlapping classes and correlated features.

    A row is its class's centre plus Gaussian noise, stretched and rotated so that each feature has mean 0 and
    variance 1. Every class occurs, with a frequency that falls as 1 / sqrt(rank).

    Parameters
    ----------
    n_rows : int
        The number of rows, at least `n_classes`.
    n_features : int
        The number of features, at least 1.
    n_classes : int
        The number of classes, at least 1.
    chunks : int, optional
        Rows per chunk. If it is given, `X` and `y` are lazy Dask arrays, made on the workers, with the same
        values as without it.
    random_state : int or None, default=0
        Seeds the data. None gives other data on each call.

    Returns
    -------
    X : ndarray or dask.array.Array of shape (n_rows, n_features)
        The rows, in float32.
    y : ndarray or dask.array.Array of shape (n_rows,)
        Integer labels from 0 to `n_classes - 1`. Class 0 is the likeliest.

    Raises
    ------
    ValueError
        If there is no feature, no class, or fewer rows than classes.

    Examples
    --------
    >>> from mclogit_dask import make_classes
    >>> X, y = make_classes(1000, 20, 50)
    >>> X.shape, len(set(y))
    ((1000, 20), 50)
    >>> lazy_X, lazy_y = make_classes(1000, 20, 50, chunks=400)
    >>> lazy_X.chunks
    ((400, 400, 200), (20,))
    >>> bool((lazy_X.compute() == X).all())
    True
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
        X = _rows(range(n_rows), shares, n_rows, seed, _geometry(shares, n_features, seed))
        y = _labels(range(n_rows), shares, n_rows, seed)
        return X, y

    import dask.array as da
    from dask import delayed

    geometry = delayed(_geometry, pure=True)(shares, n_features, seed)
    numbers = da.arange(n_rows, chunks=chunks)
    settings = {"shares": shares, "n_rows": n_rows, "seed": seed}
    lazy_X = numbers.map_blocks(
        _rows,
        geometry=geometry,
        new_axis=1,
        chunks=(numbers.chunks[0], (n_features,)),
        meta=np.empty((0, 0), np.float32),
        **settings,
    )
    lazy_y = numbers.map_blocks(_labels, meta=np.empty(0, np.int64), **settings)
    return lazy_X, lazy_y


def _random(seed: Seed, *stream: int) -> np.random.Generator:
    entropy: list = [seed, *stream]
    return np.random.default_rng(entropy)


def _geometry(shares: np.ndarray, n_features: int, seed: Seed) -> _Geometry:
    """`shares` (K,) are the classes' probabilities."""
    random = _random(seed, GEOMETRY_STREAM)
    centres = random.normal(size=(len(shares), n_features)) * CENTRE_LENGTH / np.sqrt(n_features)
    centres -= shares @ centres
    rotation = np.linalg.qr(random.normal(size=(n_features, n_features))).Q
    mixing = rotation / np.sqrt(np.arange(1, n_features + 1))[:, None]
    variance_between_classes = shares @ (centres @ mixing) ** 2
    variance_within_classes = (mixing**2).sum(axis=0)
    mixing /= np.sqrt(variance_between_classes + variance_within_classes)
    return _Geometry(centres.astype(np.float32), mixing.astype(np.float32))


def _pages(numbers: RowNumbers) -> range:
    """The pages that hold these rows."""
    return range(numbers[0] // PAGE_ROWS, numbers[-1] // PAGE_ROWS + 1)


def _labels(numbers: RowNumbers, shares: np.ndarray, n_rows: int, seed: Seed) -> np.ndarray:
    """The labels of some of the `n_rows` rows."""
    pages = [_random(seed, LABEL_STREAM, page).random(PAGE_ROWS) for page in _pages(numbers)]
    start = numbers[0] % PAGE_ROWS
    draws = np.concatenate(pages)[start : start + len(numbers)]
    labels = np.searchsorted(np.cumsum(shares)[:-1], draws)
    # So that every class occurs, row k * spacing is given to class k.
    n_classes = len(shares)
    spacing = n_rows // n_classes
    owner, remainder = np.divmod(np.arange(numbers[0], numbers[-1] + 1), spacing)
    is_reserved = (remainder == 0) & (owner < n_classes)
    return np.where(is_reserved, owner, labels)


def _rows(numbers: RowNumbers, shares: np.ndarray, n_rows: int, seed: Seed, geometry: _Geometry) -> np.ndarray:
    """The features (len(numbers), p) of some of the `n_rows` rows."""
    n_features = len(geometry.mixing)
    first = numbers[0]
    X = np.empty((len(numbers), n_features), np.float32)
    for page in _pages(numbers):
        page_rows = range(page * PAGE_ROWS, (page + 1) * PAGE_ROWS)
        labels = _labels(page_rows, shares, n_rows, seed)
        noise = _random(seed, NOISE_STREAM, page).standard_normal((PAGE_ROWS, n_features), np.float32)
        values = (geometry.centres[labels] + noise) @ geometry.mixing
        # The first and the last page may reach beyond the rows that were asked for.
        start = max(page_rows.start, first)
        stop = min(page_rows.stop, first + len(numbers))
        X[start - first : stop - first] = values[start - page_rows.start : stop - page_rows.start]
    return X
