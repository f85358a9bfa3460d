"""The command: options in, library calls, tables out.

`commands` and `options` declare it and import only click, so that `--help` is instant. Each command's work
is in the module of its name, imported when it runs.
"""

from .commands import main

__all__ = ["main"]
