"""Reading from and writing to an S3 server on loopback."""

import gzip
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import fsspec
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
import pytest
from moto.server import ThreadedMotoServer

from mclogit_dask import TableEncoder, load, save
from mclogit_dask.io import tables
from mclogit_dask.io.files import check_writable, replacing
from mclogit_dask.io.tables import Table
from mclogit_dask.io.writing import write_table

ROWS = {"title": ["nurse", "cook"], "code": ["007", "7"]}
CSV = b"title,code\nnurse,007\ncook,7\n"


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def s3(endpoint, monkeypatch):
    """The server, which every s3:// URL now leads to."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = {"key": "dummy", "secret": "dummy", "endpoint_url": endpoint, "use_listings_cache": False}
    monkeypatch.setitem(fsspec.config.conf, "s3", settings | {"client_kwargs": {"region_name": "eu-west-1"}})
    return fsspec.filesystem("s3")


@pytest.fixture
def bucket(s3):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    return name


def read(url):
    with Table(url) as table:
        return pa.concat_tables(chunk.rows for chunk in table.stream()).to_pydict()


@pytest.mark.parametrize("pattern", ["", "/", "/**"])
def test_a_folder_with_directory_markers_is_read(s3, bucket, endpoint, pattern):
    store = pa.fs.S3FileSystem(access_key="dummy", secret_key="dummy", region="eu-west-1", endpoint_override=endpoint)
    layout = {"partitioning": ["code"], "partitioning_flavor": "hive"}
    ds.write_dataset(pa.table(ROWS), f"{bucket}/rows", format="parquet", filesystem=store, **layout)
    assert f"{bucket}/rows/" in s3.find(f"{bucket}/rows")
    s3.touch(f"{bucket}/rows/code=7_$folder$")
    found = read(f"s3://{bucket}/rows{pattern}")
    assert dict(zip(found["code"], found["title"], strict=True)) == {"007": "nurse", "7": "cook"}


@pytest.mark.parametrize("name", ["rows[1].csv", "run [a]/rows.parquet", "rows*.csv.gz"])
def test_a_name_is_never_a_glob(s3, bucket, name):
    s3.pipe_file(f"{bucket}/rows1.csv", b"kept")
    for _ in range(2):
        write_table(iter([pa.table(ROWS)]), f"s3://{bucket}/{name}")
    assert read(f"s3://{bucket}/{name}") == ROWS
    assert set(s3.find(bucket)) == {f"{bucket}/rows1.csv", f"{bucket}/{name}"}


def test_a_model_is_saved_under_a_name_with_brackets(bucket):
    encoder = TableEncoder().fit(ROWS)
    save(encoder, f"s3://{bucket}/models[2]/C=[1].model")
    assert (load(f"s3://{bucket}/models[2]/C=[1].model").transform(ROWS) == encoder.transform(ROWS)).all()


def test_a_mistyped_bucket_is_an_error_and_is_not_created(s3, bucket, monkeypatch):
    monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 1)
    s3.pipe_file(f"{bucket}/rows.csv", CSV)
    with Table(f"s3://{bucket}/rows.csv") as table:
        attempts = [
            lambda: save(TableEncoder().fit(ROWS), "s3://mistyped/models/m"),
            lambda: write_table(iter([pa.table(ROWS)]), "s3://mistyped/rows.csv"),
            lambda: check_writable("s3://mistyped/m"),
            lambda: table.store("s3://mistyped/scratch"),
        ]
        for attempt in attempts:
            with pytest.raises(FileNotFoundError, match="no bucket 'mistyped'"):
                attempt()
    with pytest.raises(OSError, match="name of a file"):
        check_writable("s3://mistyped")
    assert "mistyped" not in s3.ls("")


def test_a_scratch_folder_with_brackets_is_cleared(s3, bucket, monkeypatch):
    monkeypatch.setattr(tables, "IN_MEMORY_BYTES", 1)
    s3.pipe_file(f"{bucket}/rows.csv", CSV)
    with Table(f"s3://{bucket}/rows.csv") as table:
        (chunk,) = table.store(f"s3://{bucket}/scratch[1]").chunks
        assert len(s3.find(bucket)) == 2
        assert chunk.select(["title", "code"]).rows.to_pydict() == ROWS
    assert s3.find(bucket) == [f"{bucket}/rows.csv"]


def test_a_failure_leaves_the_old_object_and_nothing_else(s3, bucket):
    s3.pipe_file(f"{bucket}/m", b"old")
    with pytest.raises(KeyboardInterrupt), replacing(f"s3://{bucket}/m") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert s3.cat(s3.find(bucket)) == {f"{bucket}/m": b"old"}


def test_a_presigned_address_is_read_and_its_signature_is_not_shown(s3, bucket):
    s3.pipe_file(f"{bucket}/rows.csv.gz", gzip.compress(CSV))
    address = s3.sign(f"{bucket}/rows.csv.gz")
    assert read(address) == ROWS
    with Table(address) as table, pytest.raises(ValueError, match=r"rows\.csv\.gz has no column"):
        table.find("absent")


def test_a_signature_is_sent_as_it_was_typed():
    signed = "/rows.csv?Credential=a%2Fb%3Ac&Signature=d%2Be%3D"

    class Strict(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path == signed else 403)
            self.end_headers()
            self.wfile.write(CSV)

    with HTTPServer(("127.0.0.1", 0), Strict) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert read(f"http://127.0.0.1:{server.server_port}{signed}") == ROWS
            with pytest.raises(FileNotFoundError, match=r"rows\.csv\. Check the address"):
                read(f"http://127.0.0.1:{server.server_port}{signed}x")
        finally:
            server.shutdown()
