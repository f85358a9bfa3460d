"""Objects to JSON and arrays, and back.

JSON's own values stand for themselves. Anything else is an object with a "type".
"""

import dataclasses
import datetime
import math
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse

from .checks import check_weights, checked_sparse
from .classes import class_named, name_of, stored_parameters

# Labels and settings that are stored as text: name -> (class, to text, from text). Subclasses come first.
TEXTUAL: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "timedelta": (datetime.timedelta, lambda span: str(pd.Timedelta(span)), pd.Timedelta),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}
COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
SPARSE = {name: getattr(sparse, name) for name in ("csr_array", "csr_matrix", "csc_array", "csc_matrix")}


class Writer:
    """Describes objects as JSON, and collects the `arrays` that the descriptions refer to by number."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[int, int] = {}

    def describe(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
            return value
        if isinstance(value, np.generic):
            scalar = np.asarray(value)
            return {"type": "scalar", "dtype": scalar.dtype.str, "bytes": scalar.tobytes().hex()}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, list | range | pd.Index):
            return [self.describe(item) for item in value]
        if isinstance(value, Mapping | pd.Series):
            return {"type": "dict", "items": [self.describe(list(pair)) for pair in value.items()]}
        name = type(value).__name__
        if name in COLLECTIONS:
            return {"type": name, "items": self.describe(list(value))}
        if name in SPARSE:
            arrays = self.describe([value.data, value.indices, value.indptr])
            return {"type": name, "shape": list(map(int, value.shape)), "arrays": arrays}
        if isinstance(value, pd.Interval):
            return {"type": "interval", "items": self.describe([value.left, value.right, value.closed])}
        if isinstance(value, np.random.RandomState):
            return {"type": "random_state", "items": self.describe(list(value.get_state()))}
        for name, (cls, to_text, _) in TEXTUAL.items():
            if isinstance(value, cls):
                return {"type": name, "text": to_text(value)}
        return self._instance(value)

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        if array.dtype.hasobject:
            return {"type": "objects", "shape": list(array.shape), "items": self.describe(list(array.flat))}
        # A calibrated model, for one, shares arrays with the model inside it.
        number = self._numbers.setdefault(id(array), len(self.arrays))
        if number == len(self.arrays):
            self.arrays.append(array)
        return {"type": "array", "number": number}

    def _instance(self, obj: Any) -> dict[str, Any]:
        name = name_of(type(obj))
        if name is None:
            raise TypeError(
                f"A model file cannot hold a {type(obj).__name__}. It holds this package's models, "
                "TableEncoder and pipelines of them, with plain values as labels and settings. "
                "Replace that object, or use pickle."
            )
        if dataclasses.is_dataclass(obj):
            arguments = {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
        else:
            arguments = stored_parameters(obj)
        attributes = {key: value for key, value in vars(obj).items() if _is_fitted_attribute(key)}
        return {
            "type": name,
            "arguments": {key: self.describe(value) for key, value in arguments.items()},
            "attributes": {key: self.describe(value) for key, value in attributes.items()},
        }


class Reader:
    """Builds objects from their descriptions and the `arrays` that those refer to."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays

    def build(self, description: Any) -> Any:
        if isinstance(description, list):
            return [self.build(item) for item in description]
        if not isinstance(description, dict):
            return description
        name, items = description["type"], self.build(description.get("items"))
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
            case _ if name in COLLECTIONS:
                return COLLECTIONS[name](items)
            case _ if name in TEXTUAL:
                return TEXTUAL[name][2](description["text"])
            case _ if name in SPARSE:
                return checked_sparse(
                    SPARSE[name](tuple(self.build(description["arrays"])), tuple(description["shape"]))
                )
        return self._instance(description)

    def _instance(self, description: dict[str, Any]) -> Any:
        cls = class_named(description["type"])
        # The constructor gives a parameter added in a later release its default.
        obj = cls(**{key: self.build(value) for key, value in description["arguments"].items()})
        for key, value in description["attributes"].items():
            if not _is_fitted_attribute(key):
                raise ValueError(f"{key!r} is not a fitted attribute")
            vars(obj)[key] = self.build(value)
        if "coef_" in vars(obj):
            check_weights(obj)
        return obj


def _is_fitted_attribute(name: str) -> bool:
    # set_output decides whether the next step of a pipeline sees the column names that it was fitted with.
    return (name.endswith("_") and not name.startswith("__")) or name == "_sklearn_output_config"
