"""Where work runs: the contract that this process's cores and a cluster both fulfil."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from dask.task_spec import GraphNode
from dask.typing import Key

from ..kernels.threads import Threads
from .team import Host, Teamwork

# A collection holds items, such as chunks or row blocks. `Shared` is an argument that is the same for every call of a
# function, and `Own` one that differs from call to call.
type Summer[Item, Shared, Total] = Callable[[list[Item], Shared], Total]  # Sums some items, into what allows `+=`.
type Maker[Item, Shared, Own, Result] = Callable[[list[Item], Shared, Own], Result]  # Makes an item or a task's result.
type Inputs = Sequence[Sequence[int]] | None  # For each task, the items that it reads, unless each reads them all.
type Annotations = dict[str, dict[Key, object]]  # For each of Dask's annotations, such as "retries", its value by task.


@dataclass
class Ledger:
    """What a fit has cost so far."""

    tasks: int = 0
    rounds: int = 0  # How often the driver has started tasks and waited for them.
    bytes_moved: int = 0  # Only the payloads that cross between processes.
    phases: dict[str, float] = field(default_factory=dict)  # Seconds, by the phase's name.

    def spend(self, phase: str, seconds: float) -> None:
        self.phases[phase] = self.phases.get(phase, 0.0) + seconds


@dataclass(frozen=True)
class Graph:
    """A Dask graph that makes a list of items."""

    tasks: dict[Key, GraphNode]
    keys: list[Key]  # The tasks whose results are the items, in order.
    annotations: Annotations = field(default_factory=dict)


@dataclass(frozen=True)
class Recipe:
    """How `Collection.derive` makes one new item: `function([items[i] for i in inputs], shared, own)`."""

    inputs: Sequence[int]
    own: object = None


class Collection[Item](Protocol):
    """A list of items, in memory, on workers or read again on demand. Functions must not change an item."""

    @property
    def streamed(self) -> bool:
        """Whether the items are too large to keep, and are made again for every use."""

    def __len__(self) -> int: ...

    def reduce[Shared, Total](
        self, function: Summer[Item, Shared, Total], shared: Shared, at_most: int | None = None
    ) -> Total:
        """Split the items into groups, and add up `function(group, shared)` with `+=`.

        `at_most` limits the groups that one process sums side by side, for sums that take much memory.
        """

    def derive[Shared, Result](
        self, function: Maker[Item, Shared, Any, Result], shared: Shared, recipes: Sequence[Recipe]
    ) -> Collection[Result]:
        """One new item for each recipe. The new items live where these do."""

    def gather(self) -> list[Item]:
        """All the items, in this process."""

    def release(self) -> None:
        """Give up the items' memory."""


class Executor(Protocol):
    """Holds collections and runs tasks for one fit."""

    threads: Threads  # Those of this process, even if the tasks run elsewhere.
    ledger: Ledger
    remote: bool  # Whether the tasks run on a cluster.

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    @property
    def room(self) -> float:
        """The bytes of data that one task may depend on."""

    @property
    def scratch(self) -> float:
        """The bytes of working memory that one task may use."""

    @property
    def hosts(self) -> list[Host]:
        """The processes that a team could use now."""

    def run_team(self, work: Teamwork, collection: Collection[Any]) -> None:
        """Have teams do the work on these items, which must not be streamed."""

    def hold[Item](self, items: list[Item]) -> Collection[Item]:
        """Put items from this process where the tasks run."""

    def read(self, graph: Graph, keep: bool) -> Collection[Any]:
        """The items that `graph` makes, whatever they are. `keep` says that they will be used more than once."""

    def run[Item, Shared, Own, Result](
        self,
        function: Maker[Item, Shared, Own, Result],
        collection: Collection[Item],
        shared: Shared,
        own_arguments: Sequence[Own],
        deliver: Callable[[Result], None],
        inputs: Inputs = None,
    ) -> None:
        """Run an independent task, `function(items, shared, own)`, for each of `own_arguments`.

        Tasks start in the given order. `deliver` is called with each result, in any order but one at a time.
        """
