"""Benchmarks of mclogit-dask beside its peers. `python -m benchmarks --help` lists the commands."""
