"""The five commands as `--help` shows them, and the one place where an error becomes a message."""

import os
import warnings
from importlib import import_module
from types import SimpleNamespace

import click
from click import argument

from .. import __version__
from . import options
from .options import option


class Command(click.Command):
    """Runs `run(options)` of the module that has the command's name."""

    def invoke(self, context: click.Context) -> None:
        from . import terminal

        try:
            with warnings.catch_warnings():
                warnings.showwarning = terminal.show_warning
                module = import_module(f"mclogit_dask.cli.{self.name}")
                module.run(SimpleNamespace(**context.params))
        except BrokenPipeError:  # as in `| head`, which click ends quietly
            raise
        except click.UsageError as error:
            raise click.UsageError(terminal.printable(error.message), context) from None
        except Exception as error:
            if os.environ.get("MCLOGIT_DASK_TRACEBACK"):
                raise
            expected = isinstance(error, ValueError | OSError | LookupError | ImportError)
            message = str(error) if expected and str(error) else f"{type(error).__name__}: {error}"
            raise click.ClickException(terminal.printable(message, keep="\n")) from error

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(context):
            record = parameter.get_help_record(context)
            if isinstance(parameter, click.Option) and record:
                title = getattr(parameter, "section", "Options")
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="mclogit-dask")
def main() -> None:
    """Sort rows into thousands of classes, on this machine or a Dask cluster.

    \b
      mclogit-dask fit jobs.csv --label code -o jobs.model
      mclogit-dask predict jobs.model new.csv -o coded.csv

    Data is a CSV, TSV, Parquet, Arrow, Excel, JSON Lines, svmlight or fastText file, a folder of them, or a
    quoted glob.
    """


def _plot(subject: str) -> options.Decorator:
    return option("--plot", metavar="FILE", help=f"Draw {subject} to a .png, .svg or .pdf file.")


@main.command(cls=Command)
@argument("data")
@option("-o", "--output", required=True, metavar="FILE", help="The model file to write.")
@option(
    "--strategy",
    type=click.Choice(["auto", "softmax", "ovr", "hierarchical", "label-tree"]),
    help="auto chooses it, and the features of text, on held-out rows.  [default: auto]",
)
@option("--like", metavar="MODEL", help="Take the settings that are not given from this model, without a search.")
@_plot("what was tried, or else convergence,")
@options.FEATURES
@options.OBJECTIVE
@options.TESTING
@options.TRUST
@options.SOFTMAX
@options.OVR
@options.TREE
@options.LABEL_TREE
@options.FILES
@options.CLUSTER
@options.SCRATCH
@options.FITTING
def fit() -> None:
    """Train a model on DATA and save it.

    Every column but the label is a feature, read by its type and content.
    """


@main.command(cls=Command)
@argument("model")
@argument("data")
@option("-o", "--output", metavar="FILE", help="A .csv, .tsv or .parquet file.  [default: standard output]")
@option("--top-k", type=click.IntRange(1), metavar="K", help="Give the K best classes.")
@option(
    "--min-confidence",
    type=click.FloatRange(0, 1),
    metavar="P",
    help="Leave less probable predictions empty. A hierarchy falls back on a coarser class.",
)
@option("--explain", is_flag=True, help="Name the features that most raised each prediction.")
@option("--prefix", default="", metavar="TEXT", help="Put this before the new columns' names.")
@options.FILES
@options.FIRST_INDEX
@options.CLUSTER
def predict() -> None:
    """Add a prediction and its probability to each row of DATA."""


@main.command(cls=Command)
@argument("model")
@argument("data")
@options.LABEL
@options.SKIP_UNLABELLED
@option("--multi-label", metavar="SEPARATOR", help="Separates the labels in a cell.  [default: as in fit]")
@options.JSON
@_plot("reliability, and accuracy against coverage,")
@option("--report", metavar="FILE", help="Write an .html page with classes, confusions and suspect rows.")
@options.LEVELS
@options.FILES
@options.FIRST_INDEX
@options.CLUSTER
@options.SCRATCH
def evaluate() -> None:
    """Measure a model on the labelled rows of DATA."""


@main.command(cls=Command)
@argument("data")
@options.JSON
@_plot("the main figures")
@options.FEATURES
@options.OBJECTIVE
@options.TESTING
@options.TREE
@options.LABEL_TREE
@options.FILES
@options.CLUSTER
@options.SCRATCH
@options.FITTING
def compare() -> None:
    """Train every strategy on DATA and show how each does.

    Without --test or --holdout, a fifth of the rows is held out.
    """


@main.command(cls=Command)
@argument("model")
@option("--class", "classes", multiple=True, metavar="LABEL", help="Show this class; may be repeated.")
@option("--all", "shows_all", is_flag=True, help="Show every class, and not only the most frequent.")
@option("--top", type=click.IntRange(1), default=5, metavar="N", help="Features per class.  [default: 5]")
@options.JSON
@_plot("convergence")
def inspect() -> None:
    """Show a model's settings, convergence and strongest features."""
