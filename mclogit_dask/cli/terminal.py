"""What people see: results on standard output, everything else on standard error, and no text as markup."""

import json
import math
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from rich.console import Console
from rich.status import Status
from rich.table import Table
from rich.text import Text

# Control characters, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PIPE_WIDTH = 10_000


def printable(text: str, keep: str = "") -> str:
    """`text` with its control characters written as escapes, but for those in `keep`."""

    def escape(found: re.Match[str]) -> str:
        character = found.group()
        return character if character in keep else ascii(character).strip("'")

    return _UNPRINTABLE.sub(escape, text)


def is_interactive() -> bool:
    return sys.stderr.isatty()


def shows_results() -> bool:
    return sys.stdout.isatty()


def note(message: str) -> None:
    Console(stderr=True).print(Text(printable(message)), soft_wrap=True)


def show_warning(message: Warning | str, *where: object, **more: object) -> None:
    """Stands in for `warnings.showwarning`, and leaves out the place in the code."""
    note("Warning: " + str(message).replace("\n", " "))


@dataclass
class Stage:
    spinner: Status | None = None
    done: str | None = None

    def update(self, doing: str) -> None:
        if self.spinner:
            self.spinner.update(Text(printable(doing)))


@contextmanager
def stage(doing: str, spinner: bool = True) -> Iterator[Stage]:
    """A spinner on a terminal while the block runs; then what it set as `done`, with the time taken."""
    start = time.perf_counter()
    current = Stage()
    if spinner and is_interactive():
        current.spinner = Console(stderr=True).status(Text(printable(doing)))
    with current.spinner or nullcontext():
        yield current
    if current.done:
        note(f"{current.done} in {time.perf_counter() - start:.1f} s")


def shown(value: object, most: int = 8) -> str:
    """`value` as a cell of a table. Of a list, at `most` so many items are shown."""
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        if math.isnan(value):
            return "-"
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, list | tuple):
        text = ", ".join(map(str, value[:most]))
        if len(value) > most:
            text += f" and {len(value) - most:,} more"
        return text or "-"
    return str(value)


def show_table(rows: Iterable[Sequence[object]], header: Sequence[str] = (), stderr: bool = False) -> None:
    stream = sys.stderr if stderr else sys.stdout
    table = Table(box=None, show_header=bool(header), pad_edge=False)
    cells = [[Text(printable(shown(plain(value)))) for value in row] for row in rows]
    for name in header or [""] * len(cells[0]):
        table.add_column(Text(printable(name)), overflow="fold")
    for row in cells:
        table.add_row(*row)
    console = Console(file=stream, width=None if stream.isatty() else PIPE_WIDTH)
    with console.capture() as capture:
        console.print(table)
    text = "".join(f"{line.rstrip()}\n" for line in capture.get().splitlines())
    # Characters that the stream cannot encode become escapes instead of an error.
    stream.write(text.encode(console.encoding, "backslashreplace").decode(console.encoding))


def show_json(value: object) -> None:
    print(json.dumps(plain(value), indent=2, allow_nan=False))


def plain(value: object) -> object:
    """`value` in JSON's types. NaN becomes null, and infinity the text "inf"."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)
