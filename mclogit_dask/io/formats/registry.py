"""Which format a file has, by its extension or else by how it starts."""

from contextlib import closing

from ..files import extension
from ..input_files import InputFile
from .fasttext import looks_like_fasttext
from .svmlight import looks_like_svmlight

EXTENSIONS = {
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "excel": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "json": (".jsonl", ".ndjson", ".json"),
    "svmlight": (".svm", ".svmlight", ".libsvm"),
}
SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "arrow"}
UNSUPPORTED = (".npy", ".npz")
# In these formats every cell is text, so digits may well be numbers.
UNTYPED = ("csv", "excel")


def detect_format(source: InputFile, encoding: str) -> str:
    ending = extension(source.path)
    if ending in UNSUPPORTED:
        raise ValueError(f"Cannot read {ending} files. Save {source.name} as CSV or Parquet.")
    for name, endings in EXTENSIONS.items():
        if ending in endings:
            return name
    with source.open_raw() as file:
        start = file.read(max(map(len, SIGNATURES)))
    for signature, name in SIGNATURES.items():
        if start.startswith(signature):
            return name
    with closing(source.text_blocks(encoding)) as blocks:
        sample = next(blocks)
    if sample.lstrip().startswith('{"'):
        return "json"
    if looks_like_fasttext(sample):
        return "fasttext"
    return "svmlight" if looks_like_svmlight(sample) else "csv"
