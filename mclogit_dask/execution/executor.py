"""Where work runs: the contract that this process's cores and a cluster both fulfil."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dask.typing import Key

from ..kernels.threads import Threads

Summer = Callable[[list[Any], Any], Any]  # (items, shared argument) -> partial sum
Maker = Callable[[list[Any], Any, Any], Any]  # (items, shared argument, own argument) -> result
Annotations = dict[str, dict[Key, object]]  # For each of Dask's annotations, such as "retries", its value by task.

# On a cluster each thread gets this many row blocks, so that a worker that joins can be given some.
BLOCKS_PER_SLOT = 3
# A task costs the scheduler about a millisecond, which is longer than this many multiply-adds take.
FEWEST_BLOCK_OPERATIONS = 2e6
# Sending and adding a block's gradient takes about as long as computing it from a few hundred rows.
FEWEST_BLOCK_ROWS = 500


def cluster_block_count(slots: int, n_rows: int, n_values: int, n_classes: int) -> int:
    """How many row blocks to spread over a cluster's threads: some for each, as far as the data repays them."""
    repaid = min(n_values * n_classes // FEWEST_BLOCK_OPERATIONS, n_rows // FEWEST_BLOCK_ROWS)
    return max(1, min(BLOCKS_PER_SLOT * slots, int(repaid)))


@dataclass
class Ledger:
    """What a fit has cost so far. Bytes are the payloads that cross between processes."""

    tasks: int = 0
    rounds: int = 0
    bytes_moved: int = 0
    phases: dict[str, float] = field(default_factory=dict)

    def spend(self, phase: str, seconds: float) -> None:
        self.phases[phase] = self.phases.get(phase, 0.0) + seconds


@dataclass(frozen=True)
class Graph:
    """Items that a Dask graph makes."""

    tasks: dict[Any, Any]
    keys: list[Any]
    annotations: Annotations = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    """One new item: `function([items[i] for i in inputs], shared, own)`."""

    inputs: Sequence[int]
    own: Any = None


class Collection(Protocol):
    """A list of items, in memory, on workers or read again on demand. Functions must not change an item."""

    @property
    def streamed(self) -> bool:
        """Whether the items are too large to keep, and are made again for every use."""

    def __len__(self) -> int: ...

    def reduce(self, function: Summer, shared: Any, at_most: int | None = None) -> Any:
        """Sum, by `+=`, `function(some items, shared)` over all items, with `at_most` sums in one process."""

    def derive(self, function: Maker, shared: Any, recipes: Sequence[Recipe]) -> "Collection":
        """New items, which live where these do."""

    def gather(self) -> list[Any]: ...

    def release(self) -> None: ...


class Executor(Protocol):
    threads: Threads  # this process's
    ledger: Ledger
    remote: bool

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    @property
    def room(self) -> float:
        """The bytes of data that one task may depend on."""

    @property
    def scratch(self) -> float:
        """The bytes of working memory that one task may use."""

    def hold(self, items: list[Any]) -> Collection: ...

    def read(self, graph: Graph, keep: bool) -> Collection: ...

    def run(
        self, function: Maker, collection: Collection, shared: Any, jobs: Sequence[Any], deliver: Callable[[Any], None]
    ) -> None:
        """One independent task `function(all items, shared, job)` per job. Results are delivered one at a time."""
