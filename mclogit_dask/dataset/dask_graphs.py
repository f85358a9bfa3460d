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
    """Whether the user has annotated any of the graph's own tasks."""
    ambient = dask.get_annotations()  # Dask applies these to every task that is submitted.
    return any(layer.annotations and layer.annotations != ambient for layer in graph.layers.values())


def _annotations_by_key(graph: HighLevelGraph) -> Annotations:
    annotations: Annotations = defaultdict(dict)
    for layer in graph.layers.values():
        for name, value in (layer.annotations or {}).items():
            for key in layer:
                # Dask lets an annotation be a function of the task's key.
                annotations[name][key] = value(key) if callable(value) else value
    return dict(annotations)


def _fuse_into_outputs(tasks: dict[Key, GraphNode], outputs: list[Key]) -> dict[Key, GraphNode]:
    """Fuse each output with the tasks that it alone needs.

    Dask fuses only chains, which would leave a task for each of the tiny chunks that an output merges.
    """
    shared_tasks = {}
    tasks_by_output = defaultdict(list)
    for key, output in _sole_users(tasks, outputs).items():
        if output is None:
            shared_tasks[key] = tasks[key]
        else:
            tasks_by_output[output].append(tasks[key])
    fused_tasks = {output: Task.fuse(*own_tasks) for output, own_tasks in tasks_by_output.items()}
    return shared_tasks | fused_tasks


def _sole_users(tasks: dict[Key, GraphNode], outputs: list[Key]) -> dict[Key, Key | None]:
    """For each task, the one output that needs it, or None if several do."""
    users: dict[Key, Key | None] = {}
    for output in outputs:
        pending = [output]
        while pending:
            key = pending.pop()
            if key not in tasks:
                continue  # It is on the cluster already.
            if key not in users:
                users[key] = output
            elif users[key] not in (output, None):
                users[key] = None  # An earlier output needs it too, and so all that it depends on.
            else:
                continue  # Neither it nor its dependencies would change.
            pending.extend(tasks[key].dependencies)
    return users
