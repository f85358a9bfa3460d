"""A saved model together with what the command must know to read tables for it."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import click
import pyarrow as pa
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline

from ..estimators.prediction import Predictor
from ..estimators.wrappers import unwrapped
from ..io.stored import ConvertedTable, StoredTable
from ..io.tables import Table
from ..persistence import load, save
from ..preprocessing import TableEncoder
from .features import FrameConverter, MatrixConverter
from .inputs import given_notation
from .labels import ManyLabels, OneLabel

# What the command adds to a model, under the attribute `command_`.
STORED = ("label", "label_separator", "label_names", "has_header", "reading")


@dataclass
class SavedModel:
    """Models saved from Python know neither their label column nor the names of several labels per row."""

    classifier: BaseEstimator
    encoder: TableEncoder | None = None
    label: str | None = None
    label_separator: str | None = None
    label_names: list[str] | None = None
    has_header: bool | None = None
    reading: dict[str, Any] = field(default_factory=dict)  # The options that shaped the rows, for --like.

    @classmethod
    def load(cls, url: str) -> SavedModel:
        saved = load(url)
        # What `AutoClassifier` has chosen holds its encoder.
        best = saved.best_estimator_ if hasattr(saved, "best_strategy_") else saved
        steps = [step for _, step in best.steps] if isinstance(best, Pipeline) else [best]
        *encoders, classifier = steps
        if len(encoders) > 1 or not hasattr(classifier, "predict"):
            raise ValueError(f"{url} holds neither a model nor a pipeline of one encoder and a model.")
        encoder = encoders[0] if encoders else None
        model = cls(classifier, encoder, **getattr(saved, "command_", {}))
        if model.label_names is None and getattr(model.core, "multilabel_", False):
            model.label_names = [str(label) for label in classifier.classes_]
        return model

    def save(self, url: str) -> None:
        saved = self.whole
        saved.command_ = {name: getattr(self, name) for name in STORED}
        save(saved, url)

    @property
    def core(self) -> BaseEstimator:
        """The classifier inside any calibration or search for C."""
        return unwrapped(self.classifier).classifier

    @property
    def whole(self) -> BaseEstimator:
        """The encoder and the classifier as one model."""
        return make_pipeline(self.encoder, self.classifier) if self.encoder else self.classifier

    @property
    def predictor(self) -> Predictor:
        """What predicts: the classifier, or the best one of a search."""
        return getattr(self.classifier, "best_estimator_", self.classifier)

    @property
    def has_taxonomy(self) -> bool:
        """Whether the model can answer with an inner node that the user named."""
        core = self.core
        return hasattr(core, "tree_") and (core.hierarchy is not None or core.separator is not None)

    @property
    def kinds(self) -> dict[Hashable, str]:
        """The columns that the model needs, and how it reads each."""
        if self.encoder:
            return {name: kind for name, kind in self.encoder.kinds_.items() if kind != "ignored"}
        if self.classifier is None:
            return {}
        return dict.fromkeys(getattr(self.core, "feature_names_in_", []), "numeric")

    @property
    def classes(self) -> list[object]:
        return list(self.label_names or self.classifier.classes_.tolist())

    def features(
        self, table: Table, rows: StoredTable, n_features: int, options: SimpleNamespace
    ) -> FrameConverter | MatrixConverter:
        """How the table is read for this model, judging by `rows` of it."""
        model_needs_names = bool(self.kinds)
        table_has_names = table.format != "svmlight"
        if model_needs_names != table_has_names:
            fitted_on = "named columns" if self.kinds else "a matrix without column names"
            needed = "CSV or Parquet, or another table" if self.kinds else "an svmlight file"
            raise ValueError(f"The model was fitted on {fitted_on}, so {table.name} must be {needed}.")
        first_index = getattr(options, "first_index", None)
        is_from_python = self.label is None
        if first_index is not None and (self.kinds or not is_from_python):
            raise click.UsageError("--first-index is only for svmlight files and a model that was fitted in Python.")
        if self.kinds:
            fitted = getattr(self.encoder, "notations_", {})
            return FrameConverter.of_kinds(table, rows, self.kinds, given_notation(options), fitted)
        if is_from_python and first_index is None:
            return MatrixConverter.for_python_model(table, rows, n_features)
        return MatrixConverter(n_features, first_index or 0)

    def labels(self, column: str) -> OneLabel | ManyLabels:
        if self.label_names is not None:
            return ManyLabels(column, self.label_separator or ",", self.label_names)
        return OneLabel(column, pa.array(self.classifier.classes_.tolist()).type)

    def encode(self, features: ConvertedTable) -> ConvertedTable:
        return self.encoder.transform(features) if self.encoder else features
