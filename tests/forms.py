"""The same rows in each form that the estimators accept."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp


def frame(X):
    return pd.DataFrame(X, columns=[f"x{j}" for j in range(X.shape[1])])


def dask_array(X):
    return da.from_array(X, chunks=(max(1, 2 * len(X) // 5), -1))


FORMS = {
    "numpy": np.asarray,
    "csr": sp.csr_array,
    "pandas": frame,
    "arrow": lambda X: pa.Table.from_pandas(frame(X)),
    "dask": dask_array,
    "dask-csr": lambda X: dask_array(X).map_blocks(sp.csr_array),
    "dask-frame": lambda X: dd.from_pandas(frame(X), npartitions=3),
}


def computed(result):
    return np.asarray(result.compute() if hasattr(result, "compute") else result)
