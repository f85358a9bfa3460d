"""The command: options in, library calls, tables out."""
