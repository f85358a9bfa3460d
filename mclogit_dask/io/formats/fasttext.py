"""fastText's training files: a line of text per row, in which words such as `__label__cook` are its labels."""

import re
from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ..cells import filter_items

LABEL, TEXT = "label", "text"
PREFIX = "__label__"


def looks_like_fasttext(sample: str) -> bool:
    first_line = sample.lstrip().partition("\n")[0]
    return re.search(rf"(^|\s){PREFIX}\S", first_line) is not None


def read_fasttext(blocks: Iterable[str]) -> Iterator[pa.Table]:
    """For each line that is not blank, the list of its labels and the rest of its words."""
    for block in blocks:
        lines = pc.utf8_trim_whitespace(pa.array(block.split("\n"), pa.string()))
        words = pc.utf8_split_whitespace(lines.filter(pc.not_equal(lines, "")))
        is_label = pc.starts_with(words.flatten(), PREFIX)
        marked = filter_items(words, is_label)
        labels = pa.ListArray.from_arrays(marked.offsets, pc.utf8_slice_codeunits(marked.values, len(PREFIX)))
        yield pa.table({LABEL: labels, TEXT: pc.binary_join(filter_items(words, pc.invert(is_label)), " ")})
