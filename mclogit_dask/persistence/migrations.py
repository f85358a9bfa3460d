"""Bringing the description in an older model file up to the current format, before anything is built from it.

A step only edits data. It spells out the old values, so that it stays right when the code's defaults move on.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# An object as model.json holds it: a "type", with "arguments" and "attributes" for an instance of a class.
Description = dict[str, Any]


@dataclass(frozen=True)
class Migration:
    """`change` edits, in place, each object of one of the `types` in a file that is older than `version`."""

    version: int
    types: tuple[str, ...]
    change: Callable[[Description], None]


def _keep_the_first_rules_for_terms(tokeniser: Description) -> None:
    """Words were two or more letters or digits in lower case, and only quoted names in square brackets a list."""
    words = _instance(
        "word_rules",
        invisible=_tuple(),
        symbols=_tuple(),
        normal_form="NFC",
        case="lower",
        merged=_tuple(),
        marks=_tuple(),
        shortest=2,
        unspaced=_tuple(),
    )
    lists = _instance(
        "list_syntax",
        cell=r"""\[(?:['"][\s\S]*['"])?\]""",
        rewrites=_tuple(_tuple(r"""^\[['"]?|['"]?\]$""", ""), _tuple(r"""['"],?\s*['"]""", "\x1f")),
        has_escapes=False,
    )
    tokeniser["arguments"] |= {"words": words, "lists": lists, "tidies": False}


def _add_notations(encoder: Description) -> None:
    """Only plain numbers and dates that can be read in one way were accepted, and they need no notation."""
    if "parts_" in encoder["attributes"]:
        encoder["attributes"]["notations_"] = {"type": "dict", "items": []}


def _add_gaps(report: Description) -> None:
    """Fits did not bound their distance from the minimum, so none is known."""
    report["arguments"]["gaps"] = {"type": "dict", "items": []}


def _separate_the_reason_for_no_errors(softmax: Description) -> None:
    """`std_err_` held either the standard errors or the reason why there were none."""
    attributes = softmax["attributes"]
    if "std_err_" not in attributes:
        return
    attributes["std_err_obstacle_"] = None
    if isinstance(attributes["std_err_"], str):
        attributes["std_err_obstacle_"] = attributes["std_err_"]
        attributes["std_err_"] = None


def _add_calibration_terms(calibrated: Description) -> None:
    """Only models that score all classes and give one label could be calibrated, and they need only a temperature."""
    calibrated["attributes"] |= {"offset_": 0.0, "floor_": 0.0, "multilabel_": False}


def _add_promises(calibrated: Description) -> None:
    """Calibration was always on held-out rows. It promised nothing, and changed no prediction."""
    no_shortfalls = {"type": "dict", "items": []}
    calibrated["attributes"] |= {"exact_": True, "shortfalls_": no_shortfalls, "label_threshold_": None}


# In order of version.
MIGRATIONS = [
    Migration(2, ("tokeniser",), _keep_the_first_rules_for_terms),
    Migration(2, ("table_encoder",), _add_notations),
    Migration(2, ("fit_report",), _add_gaps),
    Migration(3, ("softmax",), _separate_the_reason_for_no_errors),
    Migration(3, ("calibrated",), _add_calibration_terms),
    Migration(3, ("calibrated",), _add_promises),
]
VERSION = MIGRATIONS[-1].version


def migrate(description: Any, version: int) -> None:
    """Update, in place, what a file of this format version holds. Inner objects come before outer ones."""
    for migration in MIGRATIONS:
        if version < migration.version:
            _apply(migration, description)


def _apply(migration: Migration, value: Any) -> None:
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if isinstance(inner, dict | list):
            _apply(migration, inner)
    if isinstance(value, dict) and value.get("type") in migration.types:
        migration.change(value)


def _instance(name: str, **arguments: Any) -> Description:
    return {"type": name, "arguments": arguments, "attributes": {}}


def _tuple(*items: Any) -> Description:
    return {"type": "tuple", "items": list(items)}
