"""What happens when a worker is lost: which failures count, how often a step is tried, and how long to wait.

Tasks keep no state, so a step that a loss interrupts can simply be run again. Before that, its caller's `recover`
brings back the step's inputs: see `ClusterCollection.repair`.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

import dask.config
from dask.typing import Key
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, Scheduler

MOST_ATTEMPTS = 6
# The pause before a new attempt grows by this many seconds each time. It lets the scheduler's news of the loss arrive.
PAUSE_PER_FAILURE = 0.1
NEWS_WAIT_SECONDS = 10  # For the scheduler's word that it has restarted a task.
# How long to wait for a worker when there is none, unless Dask's setting "mclogit.worker-wait" says otherwise.
DEFAULT_WORKER_WAIT = "5 minutes"
# What a call to the client raises when a worker goes. A KeyError names a key or a worker that no longer exists.
SIGNS_OF_LOSS = (OSError, KeyError, CancelledError, KilledWorker)


class WorkerLost(ConnectionError):
    """A step failed through no fault of its own, and may be tried again."""


def retry_after_losses[T](attempt: Callable[[], T], recover: Callable[[], None]) -> T:
    """The result of `attempt`. Whenever a lost worker makes it fail, call `recover` and try again."""
    for n_failures in range(MOST_ATTEMPTS):
        try:
            if n_failures > 0:
                time.sleep(PAUSE_PER_FAILURE * n_failures)
                recover()
            return attempt()
        except WorkerLost as error:
            last_loss = error
    raise RuntimeError(
        f"Workers were lost {MOST_ATTEMPTS} times on the same step. Their logs say why; "
        "if they ran out of memory, give them more, or use smaller chunks."
    ) from last_loss


@contextmanager
def detecting_losses(client: Client) -> Iterator[None]:
    """A context for calls to `client`, in which the signs of a loss become `WorkerLost`.

    A lost scheduler is not retried, since all the fit's data on the cluster goes with it.
    """
    if client.status != "running":
        raise ConnectionError(
            "The connection to the scheduler is closed. Connect a new Client and fit again; "
            "a fit with checkpoint= resumes where it stopped."
        )
    try:
        yield
    except SIGNS_OF_LOSS as error:
        raise WorkerLost(f"Part of the cluster did not answer: {error!r}") from error


def raise_if_failed(future: Future) -> None:
    """Raise `WorkerLost` if a loss ended the task, and the task's own error if it had one."""
    if future.cancelled():
        raise WorkerLost(f"An input of {future.key} is gone.")
    if future.status == "error":
        try:
            future.result()
        except KilledWorker as error:
            raise WorkerLost(str(error)) from error


def restart_killed_tasks(client: Client, futures: list[Future]) -> None:
    """Start again the tasks that the scheduler gave up because workers died under them."""
    failed = [future for future in futures if future.status == "error"]
    killed = [future for future in failed if isinstance(future.exception(), KilledWorker)]
    if not killed:
        return
    old_failures = [future.exception() for future in killed]
    with detecting_losses(client):
        client.run_on_scheduler(_restart_with_inputs, [future.key for future in killed])
    # The futures change only once the scheduler's news arrives. Until then they would seem to have failed again.
    deadline = time.monotonic() + NEWS_WAIT_SECONDS
    for future, old_failure in zip(killed, old_failures, strict=True):
        while _failure_of(future) is old_failure and time.monotonic() < deadline:
            time.sleep(PAUSE_PER_FAILURE / 10)


def _failure_of(future: Future) -> BaseException | None:
    with suppress(TimeoutError):  # It was restarted just now.
        return future.exception(timeout=PAUSE_PER_FAILURE) if future.status == "error" else None
    return None


def restart_if_stranded(client: Client, future: Future) -> None:
    """Start again whatever this pending task needs, if the scheduler would never run that.

    After a death Dask can leave a task waiting for an input that has failed or been released. One way is a restart of
    another task, which wakes all that shared a failed input with it, whatever else they lack.
    """
    with detecting_losses(client):
        client.run_on_scheduler(_restart_unless_failed, future.key)


def _restart_unless_failed(key: Key, dask_scheduler: Scheduler) -> None:
    """A failure is on its way to the client, which counts the attempts."""
    if key in dask_scheduler.tasks and dask_scheduler.tasks[key].state != "erred":
        _restart_with_inputs([key], dask_scheduler)


def _restart_with_inputs(keys: list[Key], dask_scheduler: Scheduler) -> None:
    """Restart every failed or released task that these need, however far back.

    `Client.retry` follows only chains of failed tasks. If one death fails two tasks, the scheduler may release what
    lies between the second and the result instead. The result would then wait for that second task for ever.
    """
    known = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
    unvisited = [task for task in known if task.state != "memory" and task.who_wants]
    needed = set(unvisited)
    while unvisited:
        inputs = {task for task in unvisited.pop().dependencies if task.state != "memory"} - needed
        needed |= inputs
        unvisited += inputs
    stopped = [task.key for task in needed if task.state in ("erred", "released") and task.run_spec is not None]
    if stopped:
        dask_scheduler.transitions(dict.fromkeys(stopped, "waiting"), stimulus_id=f"mclogit-restart-{time.time()}")


def worker_wait_seconds() -> float:
    """How long a fit waits when the cluster has no worker that it can use."""
    return parse_timedelta(dask.config.get("mclogit.worker-wait", DEFAULT_WORKER_WAIT))


def no_workers_error(seconds: float, all_paused: bool) -> RuntimeError:
    """The error for a fit that has waited `seconds` for a worker in vain."""
    if all_paused:
        fault = f"Every worker has been paused for {seconds:.0f} s, usually for lack of memory. Give them more"
    else:
        fault = f"The cluster has had no workers for {seconds:.0f} s. Start some"
    return RuntimeError(f"{fault}, or wait longer with dask.config.set({{'mclogit.worker-wait': '1 hour'}}).")
