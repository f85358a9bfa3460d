"""Groups of options that several commands share. An option that is not given is `None` or empty."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import click
from click import Choice, FloatRange, IntRange

from ..io.formats.registry import FORMATS

# What `click.option` returns: a decorator for a command's function.
type Decorator = Callable[[Callable[..., None]], Callable[..., None]]


class Option(click.Option):
    """An option that `--help` lists under the title `section`."""

    section = "Options"

    def get_help_extra(self, context: click.Context) -> click.types.OptionHelpExtra:
        """Ranges such as [x>=1] clutter the help, and the error for a value outside them states them."""
        extra = super().get_help_extra(context)
        extra.pop("range", None)
        return extra


option = partial(click.option, cls=Option)


def group(title: str, *options: Decorator) -> Decorator:
    """One decorator for several options, which `--help` lists under `title`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for add in reversed(options):
            command = add(command)
            # click keeps a function's options in this attribute until it makes the command.
            added = vars(command)["__click_params__"][-1]
            added.section = title
        return command

    return decorate


def given(options: SimpleNamespace, names: tuple[str, ...]) -> dict[str, Any]:
    """Those of `names` that the user set, so that the library's defaults hold for the rest.

    Each value has the type that its option declares below.
    """
    values = {name: getattr(options, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def flag_of(name: str) -> str:
    """The option that sets the parameter of this name, or that turns it off."""
    return "--no-intercept" if name == "fit_intercept" else "--" + name.replace("_", "-")


def _lengths(context: click.Context, parameter: click.Parameter, value: str | None) -> list[int] | None:
    """The value of --prefixes."""
    if value is None:
        return None
    with suppress(ValueError):
        lengths = sorted(set(map(int, value.split(","))))
        if lengths[0] > 0:
            return lengths
    raise click.BadParameter(f"{value!r} is not a list of lengths such as 2,4.")


def _strength(context: click.Context, parameter: click.Parameter, value: str | None) -> float | str | None:
    """The value of --C."""
    if value is None or value == "auto":
        return value
    with suppress(ValueError):
        if float(value) > 0:
            return float(value)
    raise click.BadParameter(f"{value!r} is not a positive number, inf or auto.")


def _character(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", r"\t") else value
    if value is not None and len(value) != 1:
        raise click.BadParameter(f"{value!r} is not one character, or the word tab.")
    return value


def _columns(name: str, purpose: str) -> Decorator:
    return option(name, multiple=True, metavar="COLUMNS", help=purpose)


SHARE = FloatRange(0, 1, min_open=True, max_open=True)

LABEL = option("--label", metavar="COLUMN", help="The column of classes.")
SKIP_UNLABELLED = option("--skip-unlabelled", is_flag=True, default=None, help="Leave out the rows that have no label.")
JSON = option("--json", "as_json", is_flag=True, help="Print JSON in place of tables.")

FEATURES = group(
    "Columns",
    LABEL,
    SKIP_UNLABELLED,
    _columns("--text", "Read these, separated by commas, as text."),
    _columns("--categorical", "Read these as categories."),
    _columns("--ignore", "Leave these out."),
    option("--weight", metavar="COLUMN", help="The column of row weights."),
    option("--multi-label", metavar="SEPARATOR", help="A label cell lists several labels, separated by this."),
    option("--word-ngrams", type=IntRange(0), metavar="N", help="Use phrases of up to N words."),
    option("--char-ngrams", type=IntRange(0), metavar="N", help="Also use runs of up to N characters."),
    option("--min-df", type=IntRange(1), metavar="N", help="Leave out terms found in fewer than N rows."),
    option("--max-features", type=IntRange(1), metavar="N", help="Keep a column's N most frequent terms."),
)

TESTING = group(
    "Testing",
    option("--test", metavar="FILE", help="Measure on the rows of this file."),
    option(
        "--holdout",
        type=SHARE,
        metavar="SHARE",
        help="Measure on this share of the rows, such as 0.2, and train on the rest.",
    ),
)

OBJECTIVE = group(
    "Model",
    option(
        "--C",
        "-C",
        "C",
        callback=_strength,
        metavar="NUMBER|auto",
        help="The larger, the weaker the penalty. auto tries values on held-out rows.  [default: auto]",
    ),
    option("--cv", type=IntRange(2), metavar="N", help="Folds for the choice.  [default: by size and cost]"),
    option("--l1-ratio", type=FloatRange(0, 1), metavar="SHARE", help="The share of L1 in the penalty."),
    option("--prune", type=FloatRange(0), metavar="SIZE", help="Drop weights under this size."),
    option("--class-weight", type=Choice(["balanced"]), help="Give each class the same total weight."),
    option("--no-intercept", "fit_intercept", flag_value=False, default=None, help="Fit no intercepts."),
    option("--tol", type=FloatRange(0), metavar="NUMBER", help="Stop within this share of the minimum."),
    option("--max-iter", type=IntRange(1), metavar="N", help="Stop after N iterations.  [default: 500]"),
    option("--seed", "random_state", type=IntRange(0), default=0, metavar="N", help="Seeds all random choices."),
)

SOFTMAX = group(
    "Softmax",
    option("--solver", type=Choice(["auto", "newton", "newton-cg"]), help="How Newton steps are found."),
    option("--reference-class", metavar="LABEL", help="Report coefficients relative to this class."),
)

OVR = group(
    "One-vs-rest",
    option(
        "--loss", type=Choice(["logistic", "squared_hinge", "hinge"]), help="[default: logistic, unless it is chosen]"
    ),
    option("--negative-ratio", type=FloatRange(0), metavar="R", help="Keep about R negatives per positive."),
    option("--tie-break", type=Choice(["prior", "first", "random"]), help="Which tied class wins."),
    option("--classes-per-task", type=IntRange(1), metavar="N", help="Solve N classes in each task."),
)

TRUST = group(
    "Trust",
    option("--precision", type=SHARE, metavar="SHARE", help="Find which answers are right this often, such as 0.95."),
    option("--confidence", type=SHARE, metavar="SHARE", help="The chance that --precision holds.  [default: 0.9]"),
    option("--coverage", type=SHARE, metavar="SHARE", help="List candidates that hold the label this often."),
    option(
        "--calibrate",
        is_flag=True,
        default=None,
        help="Calibrate probabilities on the rows of --test or --holdout, or else out of fold.",
    ),
    option(
        "--calibration",
        type=Choice(["out-of-fold", "held-out", "none"]),
        help="Name the way.  [default: out-of-fold with --strategy auto]",
    ),
)

# Each of these gives a taxonomy.
TREE_SOURCES = ("hierarchy", "prefixes", "path", "separator")
HIERARCHY = option("--hierarchy", metavar="FILE", help="A table with the columns child and parent.")
PREFIXES = option(
    "--prefixes", callback=_lengths, metavar="LENGTHS", help="A code's ancestors are its prefixes, such as 2,4."
)

LEVELS = group(
    "Accuracy by level",
    HIERARCHY,
    PREFIXES,
    option("--separator", metavar="TEXT", help="Separates the steps in labels that are paths."),
)

TREE = group(
    "Hierarchy",
    HIERARCHY,
    PREFIXES,
    option("--path", metavar="COLUMN", help="The column of each label's ancestors, from the top."),
    option("--separator", metavar="TEXT", help="Separates the steps in --path, or else in the labels."),
    option("--branching", type=IntRange(2), metavar="N", help="Children per node of a learned tree."),
)

LABEL_TREE = group(
    "Label tree",
    option("--n-trees", type=IntRange(1), metavar="N", help="Average N learned trees.  [default: 3]"),
    option("--leaf-size", type=IntRange(1), metavar="N", help="The most classes under one node.  [default: 100]"),
    option("--beam-width", type=IntRange(1), metavar="N", help="Follow N nodes at each level.  [default: 10]"),
)

FILES = group(
    "Files",
    option("--format", type=Choice(list(FORMATS)), help="[default: by name and content]"),
    option("--encoding", default="utf-8", show_default=True, metavar="NAME", help="Of text without a byte-order mark."),
    option("--sheet", metavar="NAME", help="Of a workbook.  [default: the first that has the columns]"),
    option("--header/--no-header", default=None, help="Without a header, columns go by number, from 0."),
    option("--delimiter", callback=_character, metavar="CHARACTER", help="Between cells.  [default: detected]"),
    option("--quotes/--no-quotes", default=None, help="Whether quotes enclose cells.  [default: detected]"),
    option("--decimal", type=Choice([".", ","]), help="The decimal mark.  [default: detected]"),
    option("--day-first/--month-first", default=None, help="The order in 03/04/2024.  [default: detected]"),
)


FIRST_INDEX = group(
    "Files",
    option(
        "--first-index",
        type=IntRange(0, 1),
        metavar="0|1",
        help="In svmlight, the index of the first feature of a model from Python.  [default: detected]",
    ),
)


def _certificate(name: str, purpose: str) -> Decorator:
    return option(name, type=click.Path(exists=True, dir_okay=False), help=purpose)


CLUSTER = group(
    "Where to run",
    option("--workers", type=IntRange(1), metavar="N", help="Start N worker processes on this machine."),
    option("--scheduler", metavar="URL", help="Use the Dask cluster at this address."),
    _certificate("--tls-ca-file", "The cluster's certificate authority."),
    _certificate("--tls-cert", "This client's certificate."),
    _certificate("--tls-key", "Its key, unless it is in the certificate's file."),
)

SCRATCH = group(
    "Where to run",
    option("--scratch", metavar="FOLDER", help="Where a large text file is kept as Parquet for the workers."),
)

FITTING = group(
    "Where to run",
    option("--threads", "n_jobs", type=IntRange(1), metavar="N", help="Fit on N cores.  [default: all]"),
    option("--checkpoint", metavar="FOLDER", help="Keep progress here, and resume from it."),
)
