"""A cluster of WORKERS processes on this machine, until Ctrl-C. Nothing listens beyond loopback.

\b
cluster/local.sh 4 ~/local-tls
python cluster/smoke.py tls://127.0.0.1:8786 --tls ~/local-tls

Clients need the certificate in TLS_FOLDER. That folder is made now, for you alone, and goes when the cluster does.
Without the argument it is a temporary folder, whose name is printed.
"""

import logging
import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from mclogit_dask.execution.private_cluster import private_cluster

PORT = 8786


@contextmanager
def private_folder(path: Path | None) -> Iterator[Path]:
    """A new folder that only its owner can enter, and that is removed afterwards."""
    if path is None:
        path = Path(tempfile.mkdtemp(prefix="mclogit-tls-"))
    else:
        try:
            path.mkdir(mode=0o700)
        except OSError as error:
            raise click.ClickException(f"Cannot make {path}: {error.strerror}. Name a new folder.") from None
    try:
        yield path
    finally:
        shutil.rmtree(path)


@click.command(help=__doc__)
@click.argument("workers", type=click.IntRange(1), default=2)
@click.argument("tls_folder", type=click.Path(path_type=Path), required=False)
def main(workers: int, tls_folder: Path | None) -> None:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # So that the workers and the key go too.
    with private_folder(tls_folder) as tls, private_cluster(workers, port=PORT, log_level=logging.WARNING) as cluster:
        security = cluster.security
        (tls / "ca.pem").write_text(security.tls_ca_file)
        (tls / "client.pem").write_text(security.tls_client_key + security.tls_client_cert)
        click.echo(f"Ready. To check it: python cluster/smoke.py {cluster.scheduler_address} --tls {tls}")
        with suppress(KeyboardInterrupt):
            signal.pause()


if __name__ == "__main__":
    main()
