"""From files and options to encoded training and test rows."""

import shlex
import warnings
from collections.abc import Hashable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import NamedTuple

import click
import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from ..dataset.dask_input import in_memory
from ..io.columns import folded
from ..io.files import without_query
from ..io.formats import fasttext
from ..io.stored import ConvertedTable, StoredTable
from ..io.tables import Table
from ..preprocessing import TableEncoder
from ..preprocessing.giveaways import SAMPLED_ROWS, find_giveaways
from ..preprocessing.kinds import kind_from_notation
from . import taxonomy, terminal
from .features import FrameConverter, MatrixConverter, SampleWeightConverter
from .inputs import given_notation, label_column, open_table, store_labelled
from .label_statistics import LearnedLabels, adapt_labels, learn_labels
from .labels import ManyLabels, OneLabel
from .options import TREE_SOURCES, given
from .saved import SavedModel

ENCODER_OPTIONS = ("word_ngrams", "char_ngrams", "min_df", "max_features")
# What a model keeps of the options, as neither its encoder nor its classifier shows them.
READING_OPTIONS = ("weight", "skip_unlabelled", "path", "prefixes", "separator")


class MeasuredRows(NamedTuple):
    """Rows to measure a model on. `X` is encoded from `table`."""

    X: ConvertedTable
    y: ConvertedTable
    table: ConvertedTable


@dataclass
class Examples:
    """Encoded training rows, and all else that the files gave.

    Attributes
    ----------
    model : has the fitted encoder, but no classifier yet.
    table : the rows of `X` before they were encoded.
    labels : how `y` was read.
    test : the rows of --test or --holdout.
    """

    model: SavedModel
    X: ConvertedTable
    y: ConvertedTable
    table: ConvertedTable
    n_rows: int
    n_classes: int
    labels: OneLabel | ManyLabels
    sample_weight: ConvertedTable | None = None
    tree: taxonomy.Tree | None = None
    test: MeasuredRows | None = None

    def adopt_features(self, encoder: TableEncoder, X: ConvertedTable) -> None:
        """Change to another encoder of the same table, which has made `X` of it."""
        assert self.model.encoder is not None
        encoder.notations_ = self.model.encoder.notations_
        self.model.encoder = encoder
        self.X = X
        if self.test:
            self.test = self.test._replace(X=encoder.transform(self.test.table))


def read_examples(options: SimpleNamespace, cleanup: ExitStack) -> Examples:
    """Large tables are read lazily, from files that last until `cleanup` closes."""
    if options.test and options.holdout:
        raise click.UsageError("Give --test or --holdout, not both.")
    taxonomy.refuse_two_trees(options)

    with terminal.stage(f"Reading {without_query(options.data)}") as reading:
        table = cleanup.enter_context(open_table(options.data, options, [options.label, *options.text]))
        label = label_column(table, options.label)
        names, encoder = _plan_features(table, label, options)
        everything = store_labelled(table, label, options)
        labels, classes = _learn_labels(table, everything, label, options)
        features = _learn_features(table, everything, names, encoder, options)
        if isinstance(features, FrameConverter):
            _check_header(table, label, classes, features)
        training, held_out = _split(everything, options)
        model = _unfitted_model(encoder, labels, options)
        X = training.convert(features)
        examples = Examples(
            model, X, y=training.convert(labels), table=X, n_rows=len(training), n_classes=len(classes), labels=labels
        )
        examples.tree = _read_tree(table, everything, labels, classes, options)
        if options.weight:
            kinds = {options.weight: "numeric"}
            column = FrameConverter.of_kinds(table, everything, kinds, given_notation(options), fitted={})
            examples.sample_weight = training.convert(SampleWeightConverter(column))
        reading.done = f"Read {len(everything):,} rows"

    if encoder and isinstance(features, FrameConverter):
        with terminal.stage("Encoding") as encoding:
            examples.X = encoder.fit_transform(examples.X)
            # The encoder met these columns parsed already, but must be able to read them as the file has them.
            encoder.notations_ |= features.notations
            encoding.done = f"Made {examples.X.shape[1]:,} features"
        _show_columns(table, labels, encoder, options)
        _warn_of_giveaways(everything, features, labels, list(model.kinds))

    if held_out is not None:
        unencoded = held_out.convert(features)
        examples.test = MeasuredRows(model.encode(unencoded), held_out.convert(labels), unencoded)
    if options.test:
        test = cleanup.enter_context(open_table(options.test, options, [label, *model.kinds]))
        test_labels = replace(labels, column=label_column(test, label))
        n_features = examples.X.shape[1]
        examples.test = read_test(model, n_features, test, test_labels, classes, options)
    return examples


def read_test(
    model: SavedModel,
    n_features: int,
    table: Table,
    labels: OneLabel | ManyLabels,
    classes: list[object],
    options: SimpleNamespace,
) -> MeasuredRows:
    """X and y of a table, for a model with so many features and these classes."""
    rows = store_labelled(table, labels.column, options)
    features = model.features(table, rows, n_features, options)
    unencoded = rows.convert(features)
    y = rows.convert(adapt_labels(labels, classes, table, rows))
    return MeasuredRows(model.encode(unencoded), y, unencoded)


def _unfitted_model(
    encoder: TableEncoder | None, labels: OneLabel | ManyLabels, options: SimpleNamespace
) -> SavedModel:
    model = SavedModel(classifier=None, encoder=encoder, label=labels.column, reading=given(options, READING_OPTIONS))
    # Only --no-header is remembered, since the model then knows its columns by number.
    if options.header is False:
        model.has_header = False
    if isinstance(labels, ManyLabels):
        model.label_separator = labels.separator
        model.label_names = labels.names
    return model


def _split(rows: StoredTable, options: SimpleNamespace) -> tuple[StoredTable, StoredTable | None]:
    """The training rows, and the held-out ones if the options ask for any."""
    if not options.holdout:
        return rows, None
    training, held_out = rows.split(options.holdout, options.random_state)
    if not (len(training) and len(held_out)):
        raise ValueError(f"{len(rows)} rows are too few to hold out a share of {options.holdout}.")
    return training, held_out


def _learn_labels(table: Table, rows: StoredTable, label: str, options: SimpleNamespace) -> LearnedLabels:
    # A tree's names are text, so its labels must be too.
    has_tree = bool(given(options, TREE_SOURCES))
    strategy = getattr(options, "strategy", None)
    wants_one = strategy != "label-tree" and (has_tree or strategy in ("softmax", "hierarchical"))
    return learn_labels(table, rows, label, options.multi_label, as_text=has_tree, wants_one=wants_one)


def _plan_features(table: Table, label: str, options: SimpleNamespace) -> tuple[list[str], TableEncoder | None]:
    """The feature columns and their encoder; neither for svmlight, whose rows are a matrix already."""
    settings = given(options, ENCODER_OPTIONS)
    if table.format == "svmlight":
        if settings or options.text or options.categorical or options.ignore or options.weight or options.path:
            raise click.UsageError(f"{table.name} is an svmlight file, so the options for columns do not apply.")
        return [], None
    text = _find_all(table, options.text)
    categorical = _find_all(table, options.categorical)
    ignored = _find_all(table, options.ignore)
    if table.format == "fasttext" and not (text or categorical):
        text = [fasttext.TEXT]
    roles = [label, *(table.find(name) for name in (options.weight, options.path) if name)]
    if hasattr(options, "like_kinds"):
        inherited = _inherited_kinds(table, options.like_kinds, named={*text, *categorical, *ignored, *roles})
        text += [name for name, kind in inherited.items() if kind == "text"]
        categorical += [name for name, kind in inherited.items() if kind == "categorical"]
        ignored += [name for name, kind in inherited.items() if kind == "ignored"]
    named = text + categorical
    twice = set(named) & {*roles, *ignored}
    if twice:
        raise click.UsageError(f"The column {min(twice)!r} is named as a feature and as something else.")
    left_out = {*roles, *ignored, *table.index_columns} - set(named)
    names = [name for name in table.columns if name not in left_out]
    if not names:
        raise ValueError(f"{table.name} has no column to learn from. If it should have, give its --delimiter.")
    return names, TableEncoder(text, categorical, decimal=options.decimal, day_first=options.day_first, **settings)


def _inherited_kinds(table: Table, like_kinds: dict[str, str], named: set[str]) -> dict[str, str]:
    """The columns that the user has not named are read as the model of --like reads them, or else left out."""
    kinds = {table.find(name): kind for name, kind in like_kinds.items()}
    return {name: kinds.get(name, "ignored") for name in table.columns if name not in named}


def _learn_features(
    table: Table, rows: StoredTable, names: list[str], encoder: TableEncoder | None, options: SimpleNamespace
) -> FrameConverter | MatrixConverter:
    if encoder is None:
        return MatrixConverter.to_learn(table, rows)
    with_kind = {*encoder.get_params()["text"], *encoder.get_params()["categorical"]}
    without_kind = [name for name in names if name not in with_kind]
    return FrameConverter.to_learn(table, rows, names, without_kind, given_notation(options))


def _find_all(table: Table, values: tuple[str, ...]) -> list[str]:
    """Each value lists columns, unless it is the name of one, commas and all."""
    known = set(map(folded, table.columns))
    lists = [[value] if folded(value) in known else value.split(",") for value in values]
    return [table.find(name) for names in lists for name in names]


def _check_header(table: Table, label: str, classes: list[object], features: FrameConverter) -> None:
    """Notice a first row that was taken for the header: it has a class, and numbers where the others have them."""
    is_numbered = table.columns == [str(number) for number in range(len(table.columns))]
    if table.is_typed or table.settings.has_header is not None or is_numbered or label not in classes:
        return
    for name, kind in features.parsed.items():
        if kind_from_notation("", pa.array([name]), is_typed=False) != kind:
            return
    doubt = (
        f"The header of {table.name} looks like a row, as {label!r} is also one of the labels. "
        "Give --no-header if it is one, and name the columns by number from 0; or else give --header."
    )
    if features.parsed:
        raise ValueError(doubt)
    warnings.warn(doubt, stacklevel=2)


def _read_tree(
    table: Table, rows: StoredTable, labels: OneLabel | ManyLabels, classes: list[object], options: SimpleNamespace
) -> taxonomy.Tree | None:
    names = list(map(str, classes))
    if isinstance(labels, ManyLabels):
        if options.path:
            raise click.UsageError("--path needs one label per row. Give the tree with --hierarchy or --separator.")
        tree = taxonomy.tree_from_names(options, names)
        # A classifier knows each of several labels by the number of its column.
        return tree and taxonomy.renamed(tree, {name: column for column, name in enumerate(names)})
    if options.path:
        return taxonomy.tree_from_paths(table, rows, labels, table.find(options.path), options.separator)
    return None if options.separator else taxonomy.tree_from_names(options, names)


def _warn_of_giveaways(
    rows: StoredTable, features: FrameConverter, labels: OneLabel | ManyLabels, used: list[Hashable]
) -> None:
    if len(rows) > SAMPLED_ROWS:
        rows = rows.split(SAMPLED_ROWS / len(rows), seed=0).held_out
    # Dask warns if a frame and an array are computed together.
    (frame,) = in_memory([rows.convert(features)])
    (y,) = in_memory([rows.convert(labels)])
    if sp.issparse(y):
        y = [columns.tobytes() for columns in np.split(y.indices, y.indptr[1:-1])]
    for giveaway in find_giveaways(frame[used], y):
        warnings.warn(f"{giveaway.message} Give --ignore {shlex.quote(str(giveaway.column))}", stacklevel=1)


def _show_columns(table: Table, labels: OneLabel | ManyLabels, encoder: TableEncoder, options: SimpleNamespace) -> None:
    """Tell the user what each column was taken for."""
    roles = dict.fromkeys(table.index_columns, "index") | encoder.kinds_
    roles[labels.column] = "labels" if isinstance(labels, ManyLabels) else "label"
    if options.weight:
        roles[table.find(options.weight)] = "weight"
    if options.path:
        roles[table.find(options.path)] = "path"
    by_role: dict[str, list[str]] = {}
    for name in table.columns:
        role = roles.get(name, "ignored")
        remark = encoder.notations_[name].describe() if name in encoder.notations_ else ""
        by_role.setdefault(role, []).append(f"{name} ({remark})" if remark else name)
    lines = [(f"  {role}", terminal.shown(names, most=60)) for role, names in by_role.items()]
    terminal.show_table(lines, stderr=True)
