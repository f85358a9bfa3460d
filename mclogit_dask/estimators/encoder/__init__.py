"""Tables to design matrices.

`table` is the estimator. `kinds` decides how a column is read and `values` reads it; `numeric` and `terms`
(with `tokens`) learn and apply its encoding; `frames` runs all that over pandas or Dask rows.
"""

from mclogit_dask.estimators.encoder.table import TableEncoder

__all__ = ["TableEncoder"]
