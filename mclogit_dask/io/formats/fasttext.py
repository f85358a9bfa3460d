"""fastText's training files: a line of text per row, in which words such as `__label__cook` are its labels."""

import re
from collections.abc import Iterator
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from ..cells import filter_items
from ..input_files import FileRows, TableFiles

LABEL = "label"
TEXT = "text"
PREFIX = "__label__"


def recognises(sample: str) -> bool:
    first_line = sample.lstrip().partition("\n")[0]
    return re.search(rf"(^|\s){PREFIX}\S", first_line) is not None


def read(files: TableFiles) -> Iterator[FileRows]:
    for source in files.sources:
        with closing(source.text_blocks(files.settings.encoding)) as blocks:
            for block in blocks:
                yield FileRows(source, _parse(block))


def _parse(block: str) -> pa.Table:
    """For each line that is not blank, the list of its labels and the rest of its words."""
    lines = pc.utf8_trim_whitespace(pa.array(block.split("\n"), pa.string()))
    lines = lines.filter(pc.not_equal(lines, ""))
    words = pc.utf8_split_whitespace(lines)
    is_label = pc.starts_with(words.flatten(), PREFIX)
    prefixed = filter_items(words, is_label)
    labels = pa.ListArray.from_arrays(prefixed.offsets, pc.utf8_slice_codeunits(prefixed.values, len(PREFIX)))
    other_words = filter_items(words, pc.invert(is_label))
    return pa.table({LABEL: labels, TEXT: pc.binary_join(other_words, " ")})
