"""Labels that are one class in two spellings, or that a model or tree does not know."""

import bisect
import difflib
import warnings
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..preprocessing.strings import matches

# pandas writes 11 as 11.0 in a column that has blanks.
WHOLE_NUMBER = r"(-?(?:0|[1-9]\d*))(?:\.0)?"
DOTTED_CODE = r"-?\d+\.(?:[1-9]|\d\d+)"
SHOWN_LABELS = 5
# A label is compared with this many known ones on either side of it in the alphabet, which bounds the time.
NEIGHBOURS = 1000


def has_dotted_codes(names: pa.Array) -> bool:
    return bool(pc.any(matches(names, DOTTED_CODE)).as_py())


def whole_ending(names: pa.Array) -> str | None:
    """How these names end a whole number: in "" or ".0". None if they do not say, or if 4.0 may be a code like 4.1."""
    if has_dotted_codes(names):
        return None
    whole_numbers = names.filter(matches(names, WHOLE_NUMBER))
    have_point = pc.ends_with(whole_numbers, ".0").unique().to_pylist()
    if len(have_point) != 1:
        return None
    return ".0" if have_point[0] else ""


def respell_whole_numbers(names: pa.Array, ending: str | None) -> pa.Array:
    """The names with every whole number ending in "" or ".0"; or as they are, for None."""
    return names if ending is None else pc.replace_substring_regex(names, f"^{WHOLE_NUMBER}$", rf"\1{ending}")


def check_whole_numbers(names: pa.Array) -> None:
    """Refuse 1 and 1.0 as two classes. Among codes such as 1.5 they may be meant, so there it is a warning."""
    with_point = names.filter(pc.ends_with(names, ".0"))
    without_point = pc.utf8_slice_codeunits(with_point.filter(matches(with_point, WHOLE_NUMBER)), 0, -2)
    twins = without_point.filter(pc.is_in(without_point, names))
    if not len(twins):
        return
    number = twins[0].as_py()
    cause = f"The labels have both {number} and {number}.0, as when a table that had blanks is joined to another"
    if not has_dotted_codes(names):
        raise ValueError(f"{cause}. Write them in one way, or give them other names if they are two classes.")
    warnings.warn(f"{cause}. They are kept apart, since other labels have decimals.", stacklevel=2)


def report_unknown(found: Iterable[object], known: Sequence[object], source: str, consequence: str) -> None:
    """Warn of test labels that the model lacks, or raise if it lacks them all."""
    labels = set(found)
    unknown = labels.difference(known)
    if not unknown:
        return
    examples = beside_nearest(unknown, known)
    if unknown == labels:
        raise ValueError(f"The model knows none of the labels in {source}: {examples}")
    warnings.warn(f"The model does not know these labels in {source}, which {consequence}: {examples}", stacklevel=2)


def beside_nearest(unknown: Iterable[object], known: Iterable[object]) -> str:
    """A sentence's end that shows some unknown labels, each with the known one that is most like it."""
    labels = sorted(map(str, unknown))
    names = sorted(map(str, known))
    pairs = [(label, _nearest(label, names)) for label in labels[:SHOWN_LABELS]]
    text = ", ".join(f"{label!r:.60} (nearest: {nearest!r:.60})" for label, nearest in pairs)
    if len(labels) > SHOWN_LABELS:
        text += f" and {len(labels) - SHOWN_LABELS:,} more"
    if all(f"{label}{nearest}".isascii() for label, nearest in pairs):
        return f"{text}."
    return f"{text}. If accents look garbled, the files differ in their --encoding; save them all as UTF-8."


def _nearest(label: str, names: list[str]) -> str | None:
    """The one of the sorted `names` that is most like `label`."""
    place = bisect.bisect(names, label)
    neighbours = names[max(place - NEIGHBOURS, 0) : place + NEIGHBOURS]
    closest = difflib.get_close_matches(label, neighbours, n=1, cutoff=0)
    return closest[0] if closest else None
