"""A scheduler, two workers and a client on separate hosts (network namespaces), over TLS."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from cluster import namespaces
from tests.cluster.support import ROOT, STRATEGIES, Tripwire, assert_undisturbed, rows

pytestmark = pytest.mark.slow


def on_client(network, function, *arguments, **options):
    """Run one of this file's functions on the client's host."""
    call = f"from tests.cluster.test_hosts import *; {function.__name__}(*sys.argv[1:])"
    return network.start("client", sys.executable, "-c", call, *arguments, **options)


def fit_from_files(address, folder):
    import dask.dataframe as dd

    from cluster.smoke import connect

    folder = Path(folder)
    with connect(address, folder / "tls") as client:
        client.wait_for_workers(2, timeout=120)
        table = dd.read_parquet(folder / "rows")
        X, y = table.drop(columns="label").values, table["label"]
        for strategy, make in STRATEGIES.items():
            assert_undisturbed(make().fit(X, y), strategy)

        client.register_plugin(Tripwire(folder, "mclogit-map", [12]))
        assert_undisturbed(STRATEGIES["softmax"]().fit(X, y), "softmax")
        assert len(client.nthreads()) == 1


def connect_without_a_certificate(address, folder):
    from distributed import Client, Security

    trusting = Security(tls_ca_file=f"{folder}/tls/ca.pem", require_encryption=True)
    with pytest.raises((OSError, ValueError), match="(?i)certificate.required|closed"):
        Client(address, security=trusting, timeout=5)
    with pytest.raises(OSError):
        Client(address.replace("tls://", "tcp://"), timeout=5)


def test_fits_survive_a_cut_link_and_strangers_are_refused(tmp_path, monkeypatch, capfd):
    if not namespaces.available():
        pytest.skip("network namespaces cannot be made here")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP", "15s")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "15s")
    X, y = rows()
    table = pd.DataFrame(X).rename(columns=str).assign(label=y)
    (tmp_path / "rows").mkdir()
    for start in range(0, len(table), 2000):
        table[start : start + 2000].to_parquet(tmp_path / "rows" / f"{start:05}.parquet")

    workers = ["worker1", "worker2"]
    with namespaces.Network("scheduler", *workers, "client") as network:
        address = network.start_dask(tmp_path / "tls", "scheduler", workers)

        def cut_off(pid):
            network.cut = {host for host in workers if pid in network.processes(host)}

        with Tripwire(tmp_path, "mclogit-map", [12]).calling(cut_off):
            assert on_client(network, fit_from_files, address, tmp_path).wait(timeout=240) == 0
        assert len(network.cut) == 1

        assert on_client(network, connect_without_a_certificate, address, tmp_path).wait(timeout=60) == 0
    assert "peer did not return a certificate" in capfd.readouterr().err
