"""The one kind of polars object that cannot be read as it is."""


def refuse_lazy_polars(data: object, name: str) -> None:
    """polars is no dependency, so its LazyFrame is known by its methods."""
    if hasattr(type(data), "collect") and hasattr(type(data), "collect_schema"):
        raise TypeError(
            f"{name} is a polars LazyFrame, which cannot be read a chunk at a time. Pass its .collect(), or, for "
            "more rows than fit in memory, call .sink_parquet() and open the file with dask.dataframe.read_parquet."
        )
