"""The cluster that the options ask for, if any."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def connect(options: SimpleNamespace) -> Iterator[Client | None]:
    """The ambient `Client` for the block, or `None` to run in this process."""
    if options.workers and options.scheduler:
        raise click.UsageError("Give --workers to start a cluster or --scheduler to join one, not both.")
    secure = options.tls_ca_file or options.tls_cert or options.tls_key
    if secure and not (options.tls_ca_file and options.tls_cert and options.scheduler):
        raise click.UsageError("TLS needs --scheduler, --tls-ca-file and --tls-cert together.")
    if not (options.workers or options.scheduler):
        yield None
        return
    from distributed import Client, Security

    from ..execution.private_cluster import private_cluster

    address = options.scheduler
    security = None
    if secure:
        security = Security(
            require_encryption=True,
            tls_ca_file=options.tls_ca_file,
            tls_client_cert=options.tls_cert,
            tls_client_key=options.tls_key,
        )
        address = address if "://" in address else f"tls://{address}"
    elif str(address).startswith("tls://"):
        # Dask's own configuration may name the certificates.
        configured_tls = Security().get_connection_args("client")["ssl_context"]
        if not configured_tls:
            raise click.UsageError(f"{address} uses TLS. Give --tls-ca-file, --tls-cert and --tls-key.")
    with ExitStack() as stack:
        if options.workers:
            address = stack.enter_context(private_cluster(options.workers))
        yield stack.enter_context(Client(address, security=security))
