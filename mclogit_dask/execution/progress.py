"""The progress bar of `verbose=True`, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[float, str], None]  # (share of the work done, a few words)


@contextmanager
def progress_bar(title: str, verbose: bool) -> Iterator[Show]:
    """Gives a function that moves the bar. Without `verbose` there is no bar, and the function does nothing."""
    if not verbose:
        yield lambda share, words: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (TextColumn(title), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task("reading the data", total=1)
        yield lambda share, words: bar.update(task, completed=share, description=words)
        bar.update(task, completed=1)
