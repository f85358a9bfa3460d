"""Making the graph that reads a Dask collection small, without losing its annotations."""

from collections import defaultdict

import dask
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import GraphNode, Task
from dask.typing import Key

from ..execution.executor import Annotations, Graph

FEWEST_CHUNKS = 32  # Merging and fusing leave at least this many tasks to run side by side.


def streamlined(graph: HighLevelGraph, outputs: list[Key]) -> Graph:
    """Only the tasks that `outputs` need, and fused unless the user has annotated some or turned fusion off."""
    from dask.array.optimization import optimize

    if _has_annotations(graph) or dask.config.get("optimization.fuse.active") is False:
        culled = graph.cull(outputs)
        return Graph(dict(culled), outputs, _annotations_by_key(culled))
    tasks = optimize(graph, outputs)
    if len(outputs) >= FEWEST_CHUNKS:
        tasks = _fuse_into_outputs(tasks, outputs)
    return Graph(tasks, outputs)


def _has_annotations(graph: HighLevelGraph) -> bool:
    ambient = dask.get_annotations()  # Dask applies these to every task that is submitted.
    return any(layer.annotations and layer.annotations != ambient for layer in graph.layers.values())


def _annotations_by_key(graph: HighLevelGraph) -> Annotations:
    annotations: Annotations = defaultdict(dict)
    for layer in graph.layers.values():
        for name, value in (layer.annotations or {}).items():
            annotations[name].update({key: value(key) if callable(value) else value for key in layer})
    return dict(annotations)


def _fuse_into_outputs(tasks: dict[Key, GraphNode], outputs: list[Key]) -> dict[Key, GraphNode]:
    """Fuse each output with the tasks that it alone needs.

    Dask fuses only chains, which would leave a task for each of the tiny chunks that an output merges.
    """
    sole_users = _sole_users(tasks, outputs)
    fused = {key: tasks[key] for key, user in sole_users.items() if user is None}
    own_tasks = defaultdict(list)
    for key, user in sole_users.items():
        if user is not None:
            own_tasks[user].append(tasks[key])
    return fused | {output: Task.fuse(*own) for output, own in own_tasks.items()}


def _sole_users(tasks: dict[Key, GraphNode], outputs: list[Key]) -> dict[Key, Key | None]:
    """For each task, the one output that needs it, or None if several do."""
    users: dict[Key, Key | None] = {}
    for output in outputs:
        pending = [output]
        while pending:
            key = pending.pop()
            is_settled = key in users and users[key] in (output, None)
            if key in tasks and not is_settled:
                users[key] = None if key in users else output
                pending.extend(tasks[key].dependencies)
    return users
