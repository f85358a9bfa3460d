"""A scheduler, two workers and a client on separate hosts (network namespaces), over TLS."""

import ssl
import sys
from pathlib import Path

import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, Security

from cluster import namespaces
from cluster.smoke import connect
from tests.cluster.support import ROOT, STRATEGIES, Tripwire, assert_undisturbed, rows

pytestmark = pytest.mark.slow
WORKERS = ["worker1", "worker2"]


def on_client(network, function, *arguments):
    """Run one of this file's functions on the client's host."""
    call = f"from tests.cluster.test_hosts import *; {function.__name__}(*sys.argv[1:])"
    return network.start("client", sys.executable, "-c", call, *arguments)


def fit_from_files(address, folder):
    folder = Path(folder)
    with connect(address, folder / "tls") as client:
        client.wait_for_workers(2, timeout=120)
        table = dd.read_parquet(folder / "rows")
        X = table.drop(columns="label").values
        y = table["label"]
        for strategy, make in STRATEGIES.items():
            assert_undisturbed(make().fit(X, y), strategy)

        client.register_plugin(Tripwire(folder, "mclogit-map", [12]))
        assert_undisturbed(STRATEGIES["softmax"]().fit(X, y), "softmax")
        assert len(client.nthreads()) == 1


def connect_without_a_certificate(address, folder):
    class Anonymous(Security):
        def get_connection_args(self, role):
            context = ssl.create_default_context(cafile=f"{folder}/tls/ca.pem")
            context.check_hostname = False
            return {"ssl_context": context}

    connect(address, Path(folder, "tls")).close()  # The scheduler is up, and takes a certificate.
    with pytest.raises(OSError):
        Client(address, security=Anonymous(), timeout=3)
    with pytest.raises(OSError):
        Client(address.replace("tls://", "tcp://"), timeout=3)


@pytest.fixture
def network(monkeypatch):
    if not namespaces.available():
        pytest.skip("network namespaces cannot be made here")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP", "15s")
    with namespaces.Network("scheduler", *WORKERS, "client") as network:
        yield network


def test_a_client_without_a_certificate_is_refused(network, tmp_path, capfd):
    address = network.start_dask(tmp_path / "tls", "scheduler", [])
    assert on_client(network, connect_without_a_certificate, address, tmp_path).wait(timeout=120) == 0
    assert "peer did not return a certificate" in capfd.readouterr().err


def test_fits_over_tls_survive_a_cut_link(network, tmp_path):
    X, y = rows()
    table = pd.DataFrame(X).rename(columns=str).assign(label=y)
    (tmp_path / "rows").mkdir()
    for start in range(0, len(table), 2000):
        table[start : start + 2000].to_parquet(tmp_path / "rows" / f"{start:05}.parquet")
    address = network.start_dask(tmp_path / "tls", "scheduler", WORKERS)

    def cut_off(pid):
        network.cut = {host for host in WORKERS if pid in network.processes(host)}

    with Tripwire(tmp_path, "mclogit-map", [12]).calling(cut_off):
        assert on_client(network, fit_from_files, address, tmp_path).wait(timeout=280) == 0
    assert len(network.cut) == 1
