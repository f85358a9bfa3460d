"""The cluster of `--workers` admits only the process that started it."""

import asyncio
import os
import ssl
import stat
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from distributed import Security
from distributed.comm import connect as connect_comm

from mclogit_dask.cli.cluster import connect


@pytest.fixture(scope="module")
def client():
    options = SimpleNamespace(workers=1, scheduler=None, tls_ca_file=None, tls_cert=None, tls_key=None)
    with connect(options) as client:
        yield client


def test_every_port_of_dask_asks_for_the_clusters_own_certificate(client):
    (nanny,) = client.cluster.workers.values()
    anonymous = ssl.create_default_context(cadata=client.security.tls_ca_file)
    anonymous.check_hostname = False
    anonymous.verify_flags &= ~ssl.VERIFY_X509_STRICT
    stranger = Security.temporary()
    stranger.tls_ca_file = client.security.tls_ca_file

    async def greet(address, context):
        comm = await connect_comm(address, timeout=0.2 if context is not own else 60, ssl_context=context)
        await comm.close()

    own = client.security.get_connection_args("client")["ssl_context"]
    # Not on the client's own thread, where OpenSSL's error from a refused connection can fail its next read.
    for address in (client.scheduler.address, nanny.address, nanny.worker_address):
        assert address.startswith("tls://127.0.0.1:")
        asyncio.run(greet(address, own))
        for context in (anonymous, stranger.get_connection_args("client")["ssl_context"]):
            with pytest.raises(OSError):
                asyncio.run(greet(address, context))


def test_the_http_ports_serve_nothing(client):
    (worker_port,) = client.run(lambda dask_worker: dask_worker.http_server.port).values()
    for port in (client.cluster.scheduler.http_server.port, worker_port):
        for route in ("/status", "/info/main/logs.html", "/json/identity.json", "/metrics", "/health"):
            connection = HTTPConnection("127.0.0.1", port)
            connection.request("GET", route)
            assert connection.getresponse().status == 404
            connection.close()


def test_a_worker_listens_on_loopback_only(client):
    (pid,) = client.run(os.getpid).values()
    listening = [socket.laddr.ip for socket in psutil.Process(pid).net_connections() if socket.status == "LISTEN"]
    assert set(listening) == {"127.0.0.1"}


@pytest.mark.skipif(os.name != "posix", reason="reads POSIX permissions")
def test_nobody_else_can_write_where_a_worker_imports_from(client):
    (folder,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
    assert stat.S_IMODE(Path(folder).parents[1].stat().st_mode) == 0o700
