"""From files and options to encoded training and test rows."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import click

from mclogit_dask.cli import taxonomy, terminal
from mclogit_dask.cli.features import Columns, Pairs, Weights
from mclogit_dask.cli.labels import ManyLabels, OneLabel, learn_labels, warn_of_unknown_labels
from mclogit_dask.cli.options import given
from mclogit_dask.cli.saved import Model, open_table
from mclogit_dask.data import cells, svmlight
from mclogit_dask.data.columns import folded, is_unnamed
from mclogit_dask.data.partitions import Partitions
from mclogit_dask.data.tables import Table
from mclogit_dask.estimators.encoder import TableEncoder

ENCODER_OPTIONS = ("word_ngrams", "char_ngrams", "min_df", "max_features")


@dataclass
class Examples:
    model: Model  # all but its classifier
    X: Any
    y: Any
    n_rows: int
    labels: OneLabel | ManyLabels
    weights: Any = None
    tree: taxonomy.Tree | None = None
    test: tuple[Any, Any] | None = None


def read_examples(options: SimpleNamespace, cleanup: ExitStack) -> Examples:
    """Large tables are read lazily, from files that last until `cleanup` closes."""
    if options.test and options.holdout:
        raise click.UsageError("Give --test or --holdout, not both.")
    with terminal.stage(f"Reading {options.data}") as reading:
        table = cleanup.enter_context(open_table(options.data, options, [options.label, *options.text]))
        label = label_column(table, options.label)
        features, encoder = _plan_features(table, label, options)
        everything = store(table, options)
        features = features or Pairs(max(everything.map([svmlight.INDICES], _count_features)))
        rows, held_out = _split(everything, options)
        # A tree's names are text, so its labels must be too.
        as_text = bool(given(options, ("hierarchy", "path", "separator")))
        labels = learn_labels(table, everything, label, options.multi_label, as_text)
        examples = Examples(
            Model(None, encoder, label), rows.convert(features), rows.convert(labels), len(rows), labels
        )
        examples.tree = _read_tree(table, everything, labels, options)
        if options.weight:
            examples.weights = rows.convert(Weights(Columns.of(table, [options.weight], [options.weight])))
        reading.done = f"Read {len(everything):,} rows"
    model = examples.model
    if isinstance(labels, ManyLabels):
        model.label_separator, model.label_names = labels.separator, labels.names
    if encoder:
        with terminal.stage("Encoding") as encoding:
            examples.X = encoder.fit_transform(examples.X)
            encoding.done = f"Made {examples.X.shape[1]:,} features"
        _show_columns(table, label, encoder.kinds_, options)
    if held_out is not None:
        examples.test = model.encode(held_out.convert(features)), held_out.convert(labels)
    if options.test:
        test = cleanup.enter_context(open_table(options.test, options, [label, *model.kinds]))
        test_features = features if isinstance(features, Pairs) and test.format == "svmlight" else model.features(test)
        examples.test = read_test(model, test, test_features, replace(labels, column=test.find(label)), options)
    return examples


def read_test(
    model: Model, table: Table, features: Columns | Pairs, labels: OneLabel | ManyLabels, options: SimpleNamespace
) -> tuple[Any, Any]:
    rows = store(table, options)
    if isinstance(labels, ManyLabels):
        warn_of_unknown_labels(rows, labels)
    return model.encode(rows.convert(features)), rows.convert(labels)


def label_column(table: Table, name: str | None) -> str:
    if name is None and table.format != "svmlight":
        raise click.UsageError(f"Name the column of classes with --label: {terminal.shown(table.columns, most=30)}.")
    return svmlight.LABEL if table.format == "svmlight" else table.find(str(name))


def store(table: Table, options: SimpleNamespace) -> Partitions:
    rows = Partitions(*table.store(options.scratch))
    if options.scheduler and not rows.in_memory:
        from distributed import get_client

        filesystem, path = rows.parts[0].rows.filesystem, rows.parts[0].rows.path
        blind = [worker for worker, sees in get_client().run(filesystem.exists, path).items() if not sees]
        if blind:
            cure = "Put it" if table.format == "parquet" else "Give a --scratch folder"
            raise ValueError(f"The worker {blind[0]} cannot read {path}. {cure} on storage that all workers share.")
    return rows


def _split(rows: Partitions, options: SimpleNamespace) -> tuple[Partitions, Partitions | None]:
    if not options.holdout:
        return rows, None
    training, held_out = rows.split(options.holdout, options.random_state)
    if not (len(training) and len(held_out)):
        raise ValueError(f"{len(rows)} rows are too few to hold out a share of {options.holdout}.")
    return training, held_out


def _count_features(part: Any) -> int:
    return svmlight.count_features(part.rows)


def _plan_features(table: Table, label: str, options: SimpleNamespace) -> tuple[Any, TableEncoder | None]:
    """The feature columns and their encoder; neither for svmlight, whose rows are a matrix already."""
    settings = given(options, ENCODER_OPTIONS)
    if table.format == "svmlight":
        if settings or options.text or options.categorical or options.ignore or options.weight or options.path:
            raise click.UsageError(f"{table.url} is an svmlight file, so the options for columns do not apply.")
        return None, None
    text, categorical, ignored = (
        _find_all(table, names) for names in (options.text, options.categorical, options.ignore)
    )
    roles = [label, *(table.find(name) for name in (options.weight, options.path) if name)]
    named = text + categorical
    if twice := set(named) & {*roles, *ignored}:
        raise click.UsageError(f"The column {min(twice)!r} is named as a feature and as something else.")
    left_out = {*roles, *ignored, *filter(is_unnamed, table.columns)} - set(named)
    names = [name for name in table.columns if name not in left_out]
    if not names:
        raise ValueError(f"{table.url} has no column to learn from. If it should have, give its --delimiter.")
    head = table.head.rows
    numeric = [
        name for name in names if table.format == "csv" and name not in named and cells.looks_numeric(head[name])
    ]
    return Columns.of(table, names, numeric), TableEncoder(text=text, categorical=categorical, **settings)


def _find_all(table: Table, values: tuple[str, ...]) -> list[str]:
    """Each value lists columns, unless it is the name of one, commas and all."""
    known = set(map(folded, table.columns))
    lists = [[value] if folded(value) in known else value.split(",") for value in values]
    return [table.find(name) for names in lists for name in names]


def _read_tree(
    table: Table, rows: Partitions, labels: OneLabel | ManyLabels, options: SimpleNamespace
) -> taxonomy.Tree | None:
    if options.hierarchy and (options.path or options.separator):
        raise click.UsageError("Give the tree with --hierarchy, or with --path or --separator, not both.")
    if options.hierarchy:
        return taxonomy.tree_from_pairs(options.hierarchy, options.encoding)
    if not options.path:
        return None
    if isinstance(labels, ManyLabels):
        raise click.UsageError("A hierarchy needs one label per row.")
    return taxonomy.tree_from_paths(table, rows, labels, table.find(options.path), options.separator)


def _show_columns(table: Table, label: str, kinds: dict[Any, str], options: SimpleNamespace) -> None:
    roles = {label: "label"} | {
        table.find(name): role for role in ("weight", "path") if (name := getattr(options, role))
    }
    by_kind: dict[str, list[str]] = {}
    for name in table.columns:
        by_kind.setdefault(roles.get(name) or kinds.get(name, "ignored"), []).append(name)
    terminal.show_table([(f"  {kind}", terminal.shown(names, most=60)) for kind, names in by_kind.items()], stderr=True)
