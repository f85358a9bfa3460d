"""A saved model together with what the command must know to read tables for it."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import pyarrow as pa
from sklearn.pipeline import Pipeline, make_pipeline

from mclogit_dask.cli.features import Columns, Pairs
from mclogit_dask.cli.labels import ManyLabels, OneLabel
from mclogit_dask.cli.terminal import note
from mclogit_dask.data.tables import Reading, Table
from mclogit_dask.persistence import load, save


@dataclass
class Model:
    """Models saved from Python know neither their label column nor the names of several labels per row."""

    classifier: Any
    encoder: Any = None
    label: str | None = None
    label_separator: str | None = None
    label_names: list[str] | None = None

    @classmethod
    def load(cls, url: str) -> "Model":
        saved = load(url)
        *encoders, classifier = [step for _, step in saved.steps] if isinstance(saved, Pipeline) else [saved]
        if len(encoders) > 1 or not hasattr(classifier, "predict"):
            raise ValueError(f"{url} holds neither a model nor a pipeline of one encoder and a model.")
        model = cls(classifier, *encoders, **getattr(saved, "command_", {}))
        if model.label_names is None and getattr(model.core, "multilabel_", False):
            model.label_names = [str(label) for label in classifier.classes_]
        return model

    def save(self, url: str) -> None:
        saved = make_pipeline(self.encoder, self.classifier) if self.encoder else self.classifier
        saved.command_ = {name: getattr(self, name) for name in ("label", "label_separator", "label_names")}
        save(saved, url)

    @property
    def core(self) -> Any:
        """The classifier inside any calibration or search for C."""
        core = self.classifier
        while inner := next((vars(core)[name] for name in ("best_estimator_", "model") if name in vars(core)), None):
            core = inner
        return core

    @property
    def kinds(self) -> dict[Any, str]:
        """The columns that the model needs, and how it reads each."""
        if self.encoder:
            return {name: kind for name, kind in self.encoder.kinds_.items() if kind != "ignored"}
        return dict.fromkeys(getattr(self.core, "feature_names_in_", []), "numeric")

    def features(self, table: Table) -> Columns | Pairs:
        if (table.format == "svmlight") == bool(self.kinds):
            fitted_on = "named columns" if self.kinds else "a matrix without column names"
            needed = "CSV or Parquet" if self.kinds else "an svmlight file"
            raise ValueError(f"The model was fitted on {fitted_on}, so {table.url} must be {needed}.")
        if not self.kinds:
            return Pairs(self.core.n_features_in_)
        return Columns.of(table, self.kinds, [name for name, kind in self.kinds.items() if kind == "numeric"])

    def labels(self, column: str) -> OneLabel | ManyLabels:
        if self.label_names is not None:
            return ManyLabels(column, self.label_separator or ",", self.label_names)
        return OneLabel(column, pa.array(self.classifier.classes_.tolist()).type)

    def encode(self, features: Any) -> Any:
        return self.encoder.transform(features) if self.encoder else features


def open_table(url: str, options: SimpleNamespace, wanted: list[Any]) -> Table:
    reading = Reading(options.format, options.encoding, options.delimiter, options.decimal)
    table = Table(url, reading, [str(name) for name in wanted if name is not None])
    if table.title_lines:
        note(f"The header of {url} is on line {table.title_lines + 1}; what is above it was skipped.")
    return table
