"""Building the Dask graph of one round, with wishes for where and when its tasks run."""

import operator
from collections.abc import Callable
from uuid import uuid4

from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import DataNode, GraphNode, Task, TaskRef
from dask.typing import Key

from .executor import Annotations


class GraphBuilder:
    """A graph under construction. No other fit or round shares the keys that are added to it."""

    def __init__(self, tasks: dict[Key, GraphNode] | None = None, annotations: Annotations | None = None) -> None:
        self.token = uuid4().hex
        self.tasks = tasks or {}
        self.annotations = annotations or {}

    def add(self, name: str, function: Callable[..., object], *arguments: object, near: str | None = None) -> TaskRef:
        """Add the task `function(*arguments)`, to run if possible on the worker whose address is `near`."""
        key = self._next_key(name)
        self.tasks[key] = Task(key, function, *arguments)
        if near:
            # A place is only a wish: a task pinned to a worker would wait for ever once that worker is gone.
            self._annotate(key, workers=[near], allow_other_workers=True)
        return TaskRef(key)

    def pin(self, name: str, worker: str, function: Callable[..., object], *arguments: object) -> TaskRef:
        """Add a task that only this worker can run. The caller must notice if the worker goes."""
        task = self.add(name, function, *arguments)
        self._annotate(task.key, workers=[worker])
        return task

    def queue(self, name: str, function: Callable[..., object], *arguments: object) -> TaskRef:
        """Add a task that waits for any free worker, wherever its inputs are. Earlier tasks go first.

        Dask schedules a task in that way if it has data of its own, so the function is fused into it as data.
        """
        key = self._next_key(name)
        self._annotate(key, priority=-len(self.tasks))
        own_data = DataNode(self._next_key("function"), function)
        call = Task(key, operator.call, own_data.ref(), *arguments)
        self.tasks[key] = Task.fuse(own_data, call)
        return TaskRef(key)

    def graph(self) -> HighLevelGraph:
        """The tasks and their annotations, in the form that a client takes."""
        # Dask calls an annotation that is a function with each task's key.
        lookups = {name: value_by_key.get for name, value_by_key in self.annotations.items()}
        layer = MaterializedLayer(self.tasks, lookups)
        return HighLevelGraph(layers={self.token: layer}, dependencies={self.token: set()})

    def _annotate(self, key: Key, **annotations: object) -> None:
        for name, value in annotations.items():
            self.annotations.setdefault(name, {})[key] = value

    def _next_key(self, name: str) -> tuple[str, int]:
        return f"mclogit-{name}-{self.token}", len(self.tasks)


def identity[T](value: T) -> T:
    """The function of a task that only gives a value a key or a place."""
    return value
