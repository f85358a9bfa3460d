"""A cluster of SLURM jobs, until Ctrl-C. The scheduler runs here; it needs `pip install dask-jobqueue`.

\b
cluster/certificates.sh ~/tls
python cluster/slurm.py --tls ~/tls --jobs 4 --cores 16 --memory 64GB
python cluster/smoke.py tls://$(hostname):8786 --tls ~/tls

The nodes must see this Python environment and the TLS folder at the same paths.
"""

import signal
import socket
from pathlib import Path

import click
import dask
from dask_jobqueue import SLURMCluster
from distributed import Security


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--tls",
    required=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder that certificates.sh made.",
)
@click.option("--host", default=socket.gethostname(), help="This machine's name, as the nodes know it.")
@click.option("--jobs", default=2, help="Jobs to submit. Each is one worker.")
@click.option("--cores", default=4, help="Cores per job.")
@click.option("--memory", default="16GB", help="Memory per job.")
@click.option("--walltime", default="01:00:00", help="Time limit per job.")
@click.option("--queue", help="The partition, if not the default one.")
def main(tls: Path, host: str, jobs: int, **job_resources: str | int | None) -> None:
    # The options for cores, memory, walltime and queue go to dask-jobqueue under the same names.
    security = Security(
        tls_ca_file=str(tls / "ca.pem"),
        tls_scheduler_cert=str(tls / "scheduler.pem"),
        tls_worker_cert=str(tls / "worker.pem"),
        tls_worker_key=str(tls / "worker.pem"),  # dask-jobqueue insists on it.
        tls_client_cert=str(tls / "client.pem"),
        require_encryption=True,
    )
    # Dask's HTTP ports ask for no certificate, so they are left without routes.
    dask.config.set({"distributed.scheduler.http.routes": []})
    site_prologue = dask.config.get("jobqueue.slurm.job-script-prologue") or []
    with SLURMCluster(
        n_workers=jobs,
        **job_resources,
        processes=1,  # The kernels release the GIL, and threads share one copy of the rows.
        security=security,
        protocol="tls",
        scheduler_options={"host": host, "port": 8786, "dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        job_script_prologue=[*site_prologue, "export DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'"],
    ) as cluster:
        click.echo(f"The scheduler is at {cluster.scheduler_address}. Ctrl-C cancels the jobs.")
        signal.pause()


if __name__ == "__main__":
    main()
