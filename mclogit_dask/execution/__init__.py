"""Threads or Dask: placement, sums over workers, retries, checkpoints and memory."""
