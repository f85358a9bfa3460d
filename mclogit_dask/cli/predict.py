"""`mclogit-dask predict`: rows stream through the model, so memory does not grow with the file."""

import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from operator import attrgetter
from types import SimpleNamespace
from typing import NamedTuple

import click
import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from ..dataset.validation import as_matrix
from ..evaluation.explanation import explain
from ..execution.context import execution
from ..execution.executor import Executor
from ..io.chunks import TableChunk
from ..io.files import refuse_to_overwrite
from ..io.formats import svmlight
from ..io.stored import ConvertedTable, StoredTable
from ..io.writing import check_output_name, write_delimited, write_table
from . import terminal
from .cluster import connect
from .features import FrameConverter, MatrixConverter
from .inputs import open_table
from .saved import SavedModel

PREVIEW_ROWS = 20
# The most rows × classes values to hold at once.
TILE_VALUES = 2**22


def run(options: SimpleNamespace) -> None:
    if options.output:
        check_output_name(options.output)
        refuse_to_overwrite(options.output, options.data, options.model)
    model = SavedModel.load(options.model)
    if options.min_confidence is not None and not hasattr(model.classifier, "predict_proba"):
        raise click.UsageError("--min-confidence needs probabilities. Fit the model with --calibrate.")
    with ExitStack() as cleanup:
        table = cleanup.enter_context(open_table(options.data, options, list(model.kinds), model.has_header))
        # The rows are read only once, so the first chunk must show how they are written.
        head = StoredTable([table.head], in_memory=True)
        features = model.features(table, head, model.core.n_features_in_, options)
        predictor = ChunkPredictor(
            model, features, options.top_k, options.min_confidence, options.explain, options.prefix
        )
        chunks: Iterator[pa.Table] = map(predictor, table.stream())
        client = cleanup.enter_context(connect(options))
        if client:
            executor = cleanup.enter_context(execution(n_jobs=1, lazy_input=False))
            chunks = _on_cluster(executor, predictor, table.stream())
        if options.output:
            with terminal.stage("Predicting") as stage:
                write_table(_counted(chunks, stage, options.output), options.output)
        elif terminal.shows_results():
            _preview(chunks)
        else:
            write_delimited(chunks, sys.stdout.buffer)


@dataclass(frozen=True)
class ChunkPredictor:
    """Adds a model's predictions to a chunk of the input, here or on a worker."""

    model: SavedModel
    features: FrameConverter | MatrixConverter
    top_k: int | None
    min_confidence: float | None
    explains: bool
    prefix: str

    def __call__(self, chunk: TableChunk) -> pa.Table:
        """The chunk's own columns, then the new ones."""
        unencoded = self.features(chunk)
        X = self.model.encode(unencoded)
        if not X.shape[0]:  # estimators refuse no rows, but the output still needs its columns
            X = sp.csr_array((1, X.shape[1]))
        as_sets = self.model.label_names is not None and not self.top_k
        rows = chunk.rows.select([svmlight.LABEL]) if isinstance(self.features, MatrixConverter) else chunk.rows
        rows = rows.replace_schema_metadata()
        new_columns = self._label_sets(X) if as_sets else self._ranked(X)
        new_columns |= self._promised(X)
        if self.explains:
            new_columns["explanation"] = self._explanations(unencoded)
        for name, column in new_columns.items():
            if self.prefix + name in rows.column_names:
                raise ValueError(f"{chunk.source} has a column {self.prefix + name!r} already. Add --prefix new_")
            rows = rows.append_column(self.prefix + name, column[: len(rows)])
        return rows

    def _ranked(self, X: ConvertedTable) -> dict[str, pa.Array]:
        """The best `top_k` classes, each as a column of labels and a column of probabilities or scores."""
        classifier = self.model.classifier
        names = self.model.label_names
        labels, values = classifier.predict_top_k(X, self.top_k or 1)
        if names is not None:
            labels = np.array(names, object)[labels]
        measure = "probability" if hasattr(classifier, "predict_proba") else "score"
        shortlist = {}
        for rank in range(labels.shape[1]):
            shortlist[f"prediction_{rank + 1}"] = pa.array(labels[:, rank], self._label_type)
            shortlist[f"{measure}_{rank + 1}"] = pa.array(values[:, rank], pa.float32())
        answer = {"prediction": shortlist["prediction_1"], measure: shortlist[f"{measure}_1"]}
        if self.min_confidence is not None and self.model.has_taxonomy:
            answer = self._confident_nodes(X)
        elif self.min_confidence is not None:
            answer["prediction"] = pa.array(labels[:, 0], self._label_type, mask=values[:, 0] < self.min_confidence)
        # Where the answer may be withheld, a reviewer needs the best class in the shortlist too.
        if self.min_confidence is None or self.top_k is None:
            del shortlist["prediction_1"], shortlist[f"{measure}_1"]
        return answer | shortlist

    @cached_property
    def _label_type(self) -> pa.DataType:
        return pa.array(self.model.classes).type

    def _promised(self, X: ConvertedTable) -> dict[str, pa.Array]:
        """The columns of a model that was fitted with a precision or a coverage."""
        classifier = self.model.classifier
        columns = {}
        if hasattr(classifier, "accepts"):
            columns["accepted"] = pa.array(classifier.accepts(X))
        if hasattr(classifier, "predict_set"):
            columns["candidates"] = pa.array(classifier.predict_set(X), pa.list_(self._label_type))
        return columns

    def _explanations(self, unencoded: ConvertedTable) -> pa.Array:
        """For each row, a list of features with their contributions; for several labels, each after its label."""
        n_rows = unencoded.shape[0]
        if not n_rows:
            return pa.array([], pa.list_(pa.string()))
        found = explain(self.model.whole, unencoded)
        items = found["feature"].astype(str) + found["contribution"].map(" {:+.2g}".format).astype(str)
        if self.model.label_names is not None:
            items = np.array(self.model.label_names, object)[found["label"]] + ": " + items
        offsets = np.searchsorted(found["row"], np.arange(n_rows + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, pa.array(items.tolist(), pa.string()))

    def _confident_nodes(self, X: ConvertedTable) -> dict[str, pa.Array]:
        """For a hierarchy: each row's deepest node that reaches `min_confidence`, and its probability."""
        classifier = self.model.classifier
        places = {node: place for place, node in enumerate(classifier.nodes_)}
        nodes = []
        values = []
        for tile in _tiles(X, len(places)):
            chosen = classifier.predict(tile, min_confidence=self.min_confidence)
            for node, row in zip(chosen, classifier.predict_node_proba(tile), strict=True):
                nodes.append(None if node is None else str(node))
                values.append(None if node is None else row[places[node]])
        return {"prediction": pa.array(nodes, pa.string()), "probability": pa.array(values, pa.float32())}

    def _label_sets(self, X: ConvertedTable) -> dict[str, pa.Array]:
        """The labels that the model marks, or those more probable than `min_confidence`; the best first."""
        scorer = self.model.predictor.row_scorer(X)
        has_probabilities = scorer.traits.has_probabilities
        names = pa.array(self.model.label_names)
        labels = []
        values = []
        for _, tile in scorer.tiles(as_matrix(X)):
            scores = scorer.scores(tile)
            marks = scorer.marks(scores)
            if has_probabilities:
                scorer.to_log_proba(scores)
                scores.exponentiate()
            if self.min_confidence is not None:
                marks = scores.above(self.min_confidence)
            rows, classes = marks.nonzero()
            found = scores.at(rows, classes).astype(np.float32)
            # `rows` is sorted already, so this only puts each row's best class first.
            order = np.lexsort((-found, rows))
            offsets = marks.indptr.astype(np.int32)
            labels.append(pa.ListArray.from_arrays(offsets, names.take(classes[order])))
            values.append(pa.ListArray.from_arrays(offsets, found[order]))
        measure = "probability" if has_probabilities else "score"
        return {"prediction": pa.concat_arrays(labels), measure: pa.concat_arrays(values)}


def _tiles(X: ConvertedTable, width: int) -> Iterator[ConvertedTable]:
    """X in runs of rows, so that a result with `width` values for each row stays small."""
    step = max(1, TILE_VALUES // width)
    return (X[start : start + step] for start in range(0, X.shape[0], step))


class _NumberedChunk(NamedTuple):
    number: int
    chunk: TableChunk


class _NumberedPredictions(NamedTuple):
    number: int
    rows: pa.Table


def _on_cluster(executor: Executor, predictor: ChunkPredictor, chunks: Iterator[TableChunk]) -> Iterator[pa.Table]:
    """Results in order, with only a few chunks on their way at a time.

    The executor keeps what it has sent, and sends it again if a worker is lost.
    """
    held = executor.hold([predictor])

    def predict(batch: list[TableChunk]) -> list[pa.Table]:
        numbered = [_NumberedChunk(number, chunk) for number, chunk in enumerate(batch)]
        results: list[_NumberedPredictions] = []
        executor.run(_predict_chunk, held, None, numbered, results.append)
        results.sort(key=attrgetter("number"))
        return [result.rows for result in results]

    # While the workers have one batch, this thread writes the one before it and reads the next.
    sender = ThreadPoolExecutor(1)
    pending: deque[Future[list[pa.Table]]] = deque()
    batch_size = executor.slots
    try:
        batch = list(islice(chunks, batch_size))
        while batch:
            pending.append(sender.submit(predict, batch))
            if len(pending) > 1:
                yield from pending.popleft().result()
            batch = list(islice(chunks, batch_size))
        for future in pending:
            yield from future.result()
    finally:
        sender.shutdown(wait=False, cancel_futures=True)


def _predict_chunk(held: list[ChunkPredictor], shared: None, numbered: _NumberedChunk) -> _NumberedPredictions:
    """The task that a worker runs. Its parameters are those that `Executor.run` passes."""
    (predictor,) = held
    return _NumberedPredictions(numbered.number, predictor(numbered.chunk))


def _counted(chunks: Iterator[pa.Table], stage: terminal.Stage, output: str) -> Iterator[pa.Table]:
    n_rows = 0
    for rows in chunks:
        n_rows += len(rows)
        stage.update(f"Predicted {n_rows:,} rows")
        stage.done = f"Wrote {n_rows:,} rows to {output}"
        yield rows


def _preview(chunks: Iterator[pa.Table]) -> None:
    rows = next(chunks)
    terminal.show_table([list(row.values()) for row in rows[:PREVIEW_ROWS].to_pylist()], rows.column_names)
    if len(rows) > PREVIEW_ROWS or next(chunks, None):
        terminal.note("These are the first rows. For all of them, add -o FILE or a pipe.")
