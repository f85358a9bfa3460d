"""Tables to design matrices.

`table` is the estimator. `kinds` decides what a column is and `notation` how it is written, for the command too.
`numbers`, `dates`, `lists` and `words` parse strings, and `values` reads a column of any type. `numeric`,
`vectors` and `terms` (with `tokens`) learn and apply encodings; `frames` runs all that over pandas or Dask rows.
"""

from .table import TableEncoder

__all__ = ["TableEncoder"]
