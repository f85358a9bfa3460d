"""Damped Newton and its inner solves. They see an objective, never data, labels or Dask."""
