"""The progress bar of `verbose=True`, on standard error."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Show = Callable[[float, str], None]  # (share of the work done, a few words)

FIRST_WORDS = "reading the data"
BAR_WIDTH = 30
SECONDS_PER_REDRAW = 0.1  # Each one is a message to the notebook.


@contextmanager
def progress_bar(title: str, verbose: bool) -> Iterator[Show]:
    """Gives a function that moves the bar. Without `verbose` there is no bar, and the function does nothing."""
    if not verbose:
        yield lambda share, words: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_jupyter:  # Rich's own bar would need ipywidgets there.
        with _notebook_bar(title) as show:
            yield show
        return
    columns = (TextColumn(title), BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as bar:
        task = bar.add_task(FIRST_WORDS, total=1)
        yield lambda share, words: bar.update(task, completed=share, description=words)
        bar.update(task, completed=1)


@contextmanager
def _notebook_bar(title: str) -> Iterator[Show]:
    line = _RedrawnLine(title)
    line.draw()
    try:
        yield line.update
        line.share = 1
    finally:
        line.draw(end="\n")


class _RedrawnLine:
    """A bar in plain text, which overwrites itself after a carriage return, as every notebook understands."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.share = 0.0
        self.words = FIRST_WORDS
        self._began = time.monotonic()
        self._drawn_at = -math.inf
        self._width = 0

    def update(self, share: float, words: str) -> None:
        # The first words must not stay up through a long first step, however quickly the data was read.
        is_first = self.words == FIRST_WORDS
        self.share = min(max(share, 0), 1)
        self.words = words
        if is_first or time.monotonic() - self._drawn_at >= SECONDS_PER_REDRAW:
            self.draw()

    def draw(self, end: str = "") -> None:
        self._drawn_at = time.monotonic()
        bar = ("█" * int(self.share * BAR_WIDTH)).ljust(BAR_WIDTH, "░")
        text = f"{self.title} {bar} {self.share:4.0%} {self._drawn_at - self._began:.0f} s {self.words}"
        self._width = max(self._width, len(text))
        sys.stderr.write(f"\r{text.ljust(self._width)}{end}")
        sys.stderr.flush()
