"""Objects to JSON and arrays, and back.

JSON's own values stand for themselves. Anything else is an object with a "type".
"""

import datetime
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse

from .archive import Json
from .checks import check_weights, checked_sparse
from .classes import class_described, is_stored_attribute, name_of, stored_arguments
from .migrations import Description


@dataclass(frozen=True)
class TextForm[Value]:
    """How the instances of `cls` are stored as text."""

    cls: type[Value]
    to_text: Callable[[Value], str]
    from_text: Callable[[str], Value]


# Labels and settings that are stored as text, by their type's name in the file. Subclasses come first.
TEXT_FORMS: dict[str, TextForm] = {
    "float": TextForm(float, repr, float),
    "bytes": TextForm(bytes, bytes.hex, bytes.fromhex),
    "decimal": TextForm(Decimal, str, Decimal),
    "uuid": TextForm(UUID, str, UUID),
    "timestamp": TextForm(pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "timedelta": TextForm(datetime.timedelta, lambda span: str(pd.Timedelta(span)), pd.Timedelta),
    "datetime": TextForm(datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": TextForm(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": TextForm(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
SPARSE = {name: getattr(sparse, name) for name in ("csr_array", "csr_matrix", "csc_array", "csc_matrix")}


class Writer:
    """Describes objects as JSON, and collects the `arrays` that the descriptions refer to by number."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers_by_id: dict[int, int] = {}

    def describe(self, value: Any) -> Json:
        """The value as model.json holds it. Raises TypeError for what a model file cannot hold."""
        # Exact types are compared since NumPy's float64 and str_ are subclasses, and must come back as they were.
        if value is None or type(value) in (str, int, bool):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if isinstance(value, np.generic):
            scalar = np.asarray(value)
            return {"type": "scalar", "dtype": scalar.dtype.str, "bytes": scalar.tobytes().hex()}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, list | range | pd.Index):
            return self._items(value)
        if isinstance(value, Mapping | pd.Series):
            return {"type": "dict", "items": [self._items(pair) for pair in value.items()]}
        name = type(value).__name__
        if name in COLLECTIONS:
            return {"type": name, "items": self._items(value)}
        if name in SPARSE:
            arrays = self._items([value.data, value.indices, value.indptr])
            return {"type": name, "shape": [int(length) for length in value.shape], "arrays": arrays}
        if isinstance(value, pd.Interval):
            return {"type": "interval", "items": self._items([value.left, value.right, value.closed])}
        if isinstance(value, np.random.RandomState):
            return {"type": "random_state", "items": self._items(value.get_state())}
        for name, form in TEXT_FORMS.items():
            if isinstance(value, form.cls):
                return {"type": name, "text": form.to_text(value)}
        return self._instance(value)

    def _items(self, values: Iterable[object]) -> list[Json]:
        return [self.describe(value) for value in values]

    def _array(self, array: np.ndarray) -> Json:
        if array.dtype.hasobject:
            return {"type": "objects", "shape": list(array.shape), "items": self._items(array.flat)}
        # An array is stored once, however often it is met. A calibrated model shares some with the model inside it.
        if id(array) not in self._numbers_by_id:
            self._numbers_by_id[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return {"type": "array", "number": self._numbers_by_id[id(array)]}

    def _instance(self, obj: object) -> Json:
        name = name_of(type(obj))
        if name is None:
            raise TypeError(
                f"A model file cannot hold a {type(obj).__name__}. It holds this package's models, "
                "TableEncoder and pipelines of them, with plain values as labels and settings. "
                "Replace that object, or use pickle."
            )
        arguments = stored_arguments(obj)
        attributes = {key: value for key, value in vars(obj).items() if is_stored_attribute(key)}
        return {
            "type": name,
            "arguments": {key: self.describe(value) for key, value in arguments.items()},
            "attributes": {key: self.describe(value) for key, value in attributes.items()},
        }


class Reader:
    """Builds objects from their descriptions and the `arrays` that those refer to."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays

    def build(self, description: Json) -> Any:
        """The inverse of `Writer.describe`."""
        if isinstance(description, list):
            return [self.build(item) for item in description]
        if not isinstance(description, dict):
            return description
        return self._typed_value(description)

    def _typed_value(self, description: Description) -> object:
        name = description["type"]
        items = self.build(description.get("items"))
        match name:
            case "array":
                return self.arrays[description["number"]]
            case "objects":
                return np.fromiter(items, object).reshape(description["shape"])
            case "scalar":
                return np.frombuffer(bytes.fromhex(description["bytes"]), description["dtype"])[0]
            case "dict":
                return dict(items)
            case "interval":
                return pd.Interval(*items)
            case "random_state":
                random = np.random.RandomState()
                random.set_state(tuple(items))
                return random
        if name in COLLECTIONS:
            return COLLECTIONS[name](items)
        if name in TEXT_FORMS:
            return TEXT_FORMS[name].from_text(description["text"])
        if name in SPARSE:
            data_indices_indptr = tuple(self.build(description["arrays"]))
            matrix = SPARSE[name](data_indices_indptr, shape=tuple(description["shape"]))
            return checked_sparse(matrix)
        return self._instance(description)

    def _instance(self, description: Description) -> object:
        cls = class_described(description)
        # The constructor gives a parameter added in a later release its default.
        arguments = {key: self.build(value) for key, value in description["arguments"].items()}
        obj = cls(**arguments)
        for key, value in description["attributes"].items():
            if not is_stored_attribute(key):
                raise ValueError(f"{key!r} is not a fitted attribute")
            vars(obj)[key] = self.build(value)
        if "coef_" in vars(obj):
            check_weights(obj)
        return obj
