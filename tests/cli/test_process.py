"""What only a process of its own can show."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

COMMAND = [sys.executable, "-m", "mclogit_dask.cli"]


def test_help_imports_no_heavy_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "fit", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--label" in result.stdout and "click" in imported
    assert not imported & {"numpy", "pyarrow", "dask", "rich", "fsspec"}


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_a_terminal_gets_progress_and_a_small_file_needs_no_dask_frame(shell, jobs):
    import pty

    screen, stream = pty.openpty()
    script = "import sys; from mclogit_dask.cli import main; main(standalone_mode=False); print(*sys.modules)"
    arguments = ["fit", "jobs.csv", "--label", "code", "--C", "1", "-o", "m"]
    with Path("modules").open("w") as modules:
        process = subprocess.Popen(
            [sys.executable, "-c", script, *arguments],
            stdout=modules,
            stderr=stream,
            env=os.environ | {"TERM": "xterm"},
        )
    os.close(stream)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while chunk := reader.read(4096):
            shown += chunk
    assert process.wait() == 0 and b"\x1b[" in shown and b"Saved m" in shown
    assert not {"dask.dataframe", "distributed", "matplotlib"} & set(Path("modules").read_text().split())


@pytest.mark.slow
def test_workers_are_started_and_stopped_quietly(shell, jobs):
    for line in ["fit jobs.csv --label code --C 10 -o m", "predict m jobs.csv -o out.parquet"]:
        result = subprocess.run([*COMMAND, *line.split(), "--workers", "2"], capture_output=True, text=True)
        assert result.returncode == 0 and "distributed" not in result.stderr, result.stderr
    assert pd.read_parquet("out.parquet")["prediction"].tolist() == jobs["code"].tolist()


def test_a_cluster_with_tls(shell, jobs):
    pytest.importorskip("cryptography")
    from distributed import LocalCluster, Security

    security = Security.temporary()
    Path("cert.pem").write_text(security.tls_ca_file)
    Path("key.pem").write_text(security.tls_client_key)
    with LocalCluster(
        n_workers=1,
        processes=False,
        protocol="tls",
        security=security,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        line = f"fit jobs.csv --label code --C 10 -o m --scheduler {cluster.scheduler_address}"
        assert "Saved m" in shell(f"{line} --tls-ca-file cert.pem --tls-cert cert.pem --tls-key key.pem").stderr
        assert "TLS" in shell.error(line)
