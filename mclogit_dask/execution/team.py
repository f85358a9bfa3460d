"""Teams: threads that run one function side by side, keep their own state, and talk only to each other.

The members form a grid. Those of a *row group* read the same items of a collection, and the groups share the items
out. A *column* has one member of each group.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .peers import Member, Peers, Post


class Host(NamedTuple):
    """A process that can take part."""

    threads: int
    memory: float  # In bytes.


@dataclass(frozen=True)
class Grid:
    """Each row group has consecutive processes, and every process has equally many members."""

    processes: int
    threads: int
    row_groups: int = 1

    @property
    def size(self) -> int:
        return self.processes * self.threads

    @property
    def processes_per_group(self) -> int:
        return self.processes // self.row_groups

    def members(self) -> list[Member]:
        """In order of rank, which goes down one column after another."""
        width = self.processes_per_group
        return [
            Member(group * width + place, thread)
            for place in range(width)
            for thread in range(self.threads)
            for group in range(self.row_groups)
        ]

    def ranks_in(self, process: int) -> list[int]:
        """In order of thread."""
        return [rank for rank, member in enumerate(self.members()) if member.process == process]


@dataclass(frozen=True)
class Seat:
    """One member's place in a team."""

    everyone: Peers
    row: Peers
    column: Peers
    report: Callable[[Any], None]  # Sends the driver a message, which must not be changed afterwards.
    is_recalled: Callable[[], bool]  # Whether the driver wants the team to report its state and end.

    @staticmethod
    def of(grid: Grid, rank: int, post: Post, report: Callable[[Any], None], is_recalled: Callable[[], bool]) -> Seat:
        members = grid.members()
        me = members[rank]
        column, group = divmod(rank, grid.row_groups)
        first_in_column = column * grid.row_groups
        return Seat(
            everyone=Peers("everyone", members, me, post),
            row=Peers(f"row {group}", members[group :: grid.row_groups], me, post),
            column=Peers(f"column {column}", members[first_in_column : first_in_column + grid.row_groups], me, post),
            report=report,
            is_recalled=is_recalled,
        )


class Assignment(Protocol):
    """What one process is sent. It must not change the items."""

    def prepare(self, items: list[Any]) -> Sequence[Callable[[Seat], None]]:
        """Given the items of its row group, what each of its members does, in order of thread."""


class Teamwork(Protocol):
    """The driver's side. Teams are formed for it, one after another, until it is done.

    A team's state is lost with any of its workers, so the next starts from whatever the last has reported.
    """

    @property
    def is_done(self) -> bool: ...

    def choose_grid(self, hosts: Sequence[Host]) -> Grid | None:
        """One for the first so many of the hosts, or None if they are too few or too small."""

    def begin(self, grid: Grid, hosts: Sequence[Host]) -> None:
        """A team is being formed on these hosts. No earlier one will report any more."""

    def assign(self, process: int) -> Assignment: ...

    def receive(self, report: Any) -> bool:
        """Take a report. They come one at a time, but not always in order.

        Returns whether the next team could now start from further on.
        """
