"""How much memory there is, and refusing what cannot fit before allocating it."""

from dataclasses import is_dataclass

import psutil
from dask.sizeof import sizeof

from .cgroups import cgroup_memory_limit

# Below this nothing is checked, which spares most fits the third of a second that importing distributed takes.
ALWAYS_FITS = 1e9


def measure(thing: object) -> int:
    """The bytes of the arrays in `thing`, looking inside dataclasses, estimators, lists and tuples."""
    if hasattr(thing, "nbytes"):
        return int(thing.nbytes)
    if is_dataclass(thing) or hasattr(thing, "get_params"):
        return measure(list(vars(thing).values()))
    if isinstance(thing, list | tuple):
        return sum(map(measure, thing))
    return sizeof(thing)


class Measured:
    """For dataclasses that tasks return. Dask spills and places data by its size, and cannot see inside."""

    def __sizeof__(self) -> int:
        return measure(self)


def memory_limit() -> float:
    """The bytes that this process may have in all: the machine's, or fewer in a container or a job."""
    from distributed import system

    return min(system.memory_limit(), cgroup_memory_limit())


def available_memory() -> float:
    """Bytes that this process can still take, within its container's or job's limit too."""
    return min(psutil.virtual_memory().available, memory_limit() - psutil.Process().memory_info().rss)


def gigabytes(size: float) -> str:
    """A number of bytes, as text for a message."""
    return f"{size / 1e9:,.0f} GB" if size >= 1e10 else f"{size / 1e9:.2g} GB"


class TooLargeError(MemoryError, ValueError):
    """A fit that was refused because it would not fit in memory."""


def require_memory(needed: float, what: str, cure: str, limit: float | None = None) -> None:
    """Refuse unless `needed` bytes are within `limit`, by default this process's free memory."""
    if needed <= ALWAYS_FITS:
        return
    limit = available_memory() if limit is None else limit
    if needed > limit:
        sizes = f"Fitting would take about {gigabytes(needed)} of memory, and {gigabytes(limit)} is available."
        raise TooLargeError(f"{what}. {sizes} {cure}")
