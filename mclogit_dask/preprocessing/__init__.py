"""Tables to design matrices.

- `table` is the estimator, `TableEncoder`.
- `kinds` decides what a column is and `notation` how it is written, for the command too.
- `numbers`, `dates`, `lists` and `words` parse strings, with shared steps in `strings`.
- `values` reads a column of any type.
- `parts` learns each column's encoding: one of those in `numeric`, `vectors` and `terms` (with `tokens`).
- `frames` runs all that over pandas or Dask rows.
- `contrasts` turns coefficients back into the table's terms, and `giveaways` finds columns that hold the label.
"""

from .table import TableEncoder

__all__ = ["TableEncoder"]
