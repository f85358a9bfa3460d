"""Check a running cluster: fit all three strategies on it, and compare each with the same fit made here.

python cluster/smoke.py tls://head:8786 --tls ~/tls
"""

import time
from pathlib import Path

import click
import dask
from distributed import Client, Security

from mclogit_dask import HierarchicalClassifier, OvRClassifier, SoftmaxClassifier, make_classes

ROWS = 20_000
FEATURES = 20
CLASSES = 100


def connect(address: str, tls: Path | None) -> Client:
    """A client that proves who it is with the files that certificates.sh or local.sh wrote in the folder `tls`."""
    if tls is None:
        return Client(address)
    security = Security(
        tls_ca_file=str(tls / "ca.pem"), tls_client_cert=str(tls / "client.pem"), require_encryption=True
    )
    return Client(address, security=security)


@click.command(help=__doc__)
@click.argument("address")
@click.option(
    "--tls",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with ca.pem and client.pem.",
)
@click.option("--workers", default=1, show_default=True, help="Wait for this many workers.")
@click.option("--wait", default=300, show_default=True, help="Seconds to wait for them.")
def main(address: str, tls: Path | None, workers: int, wait: int) -> None:
    if address.startswith("tls://") != bool(tls):
        raise click.UsageError("A tls:// address and --tls FOLDER go together: give both or neither.")
    try:
        with connect(address, tls) as client:
            client.wait_for_workers(workers, timeout=wait)
            click.echo(f"{address}: {len(client.nthreads())} workers")
            for strategy in (SoftmaxClassifier, OvRClassifier, HierarchicalClassifier):
                check(strategy)
    except (OSError, RuntimeError) as error:
        raise click.ClickException(f"{address}: {error}") from error
    click.echo("The cluster works.")


def check(strategy: type) -> None:
    X, y = make_classes(ROWS, FEATURES, CLASSES, chunks=ROWS // 8)
    start = time.perf_counter()
    model = strategy().fit(X, y)
    seconds = time.perf_counter() - start
    accuracy = model.score(X, y)
    with dask.config.set(scheduler="threads"):
        expected = strategy().fit(X, y).objective_
    click.echo(
        f"{strategy.__name__:<23}{seconds:6.1f} s  accuracy {accuracy:.3f}  "
        f"objective {model.objective_:.1f} (here: {expected:.1f})"
    )
    if not abs(model.objective_ - expected) <= model.tol * expected:
        raise click.ClickException("The cluster's model differs from the one fitted here.")


if __name__ == "__main__":
    main()
