"""The benchmarks' commands."""

import signal
from contextlib import closing
from pathlib import Path

import click
from joblib import cpu_count

from benchmarks import contrast, suites
from benchmarks.harness import ROOT, Harness, Results, describe_machine, is_within
from benchmarks.wording import columns, progress

FOLDER = click.Path(file_okay=False, path_type=Path)
results_option = click.option(
    "--results", type=FOLDER, default=ROOT / "benchmarks/results", help="Folder of JSON results."
)
cache_option = click.option(
    "--cache",
    type=FOLDER,
    default=Path.home() / ".cache/mclogit-dask-benchmarks",
    envvar="BENCHMARK_CACHE",
    help="Folder for prepared inputs.",
)
workers_option = click.option(
    "--workers", type=click.IntRange(1), default=min(cpu_count(), 8), help="Size of the contrast's local cluster."
)


@click.group()
def main():
    """Benchmarks of mclogit-dask. docs/performance.md gives the method."""


@main.command()
@click.argument("cases", nargs=-1)
@click.option(
    "--side", "sides", multiple=True, type=click.Choice(["ours", "peer", "minimum"]), help="Only this side; repeatable."
)
@click.option("--again", is_flag=True, help="Measure anew what already has a result.")
@click.option("--list", "only_list", is_flag=True, help="Name the runs and stop.")
@click.option("--data", type=FOLDER, default=Path("data"), envvar="BENCHMARK_DATA", help="Folder of real data sets.")
@click.option("--scheduler", metavar="URL", help="Run the contrast on this cluster.")
@workers_option
@cache_option
@results_option
def run(cases, sides, again, only_list, data, scheduler, workers, cache, results):
    """Measure the cases whose names start with any of CASES, or all of them.

    The suites are main, contrast, parallel, other, trees and minimum.
    """
    if scheduler:
        from distributed import Client

        with Client(scheduler) as client:
            workers = len(client.nthreads())
        catalogue = list(contrast.sweep(workers))
    else:
        catalogue = [*suites.beside_peers(), *contrast.sweep(workers)]
    runs = select(catalogue, cases, sides)
    stored = Results(results)
    machine = describe_machine()
    runs = [run for run in runs if again or not stored.has(run)]
    if only_list:
        for run in runs:
            click.echo(f"{run.case} {run.side}")
        return
    for suite in {run.suite for run in runs} & stored.suites.keys():
        if stored.suites[suite]["machine"] != machine:
            raise click.ClickException(
                f"{results / suite}.json was measured on another machine or with other versions. "
                "Name a new folder with --results, or delete the file."
            )
    failed = False
    with closing(Harness(data, cache, scheduler)) as harness:
        for run in runs:
            obstacle = harness.obstacle(run)
            if obstacle:
                click.echo(f"{run.case} {run.side}: skipped, as {obstacle}")
                continue
            figures = harness.measure(run)
            stored.add(run, figures, machine)
            click.echo(f"{run.case} {run.side}: {progress(figures)}")
            failed |= "error" in figures
    raise SystemExit(failed)


def select(catalogue, cases, sides):
    for case in cases:
        if not any(is_within(run.case, case) for run in catalogue):
            raise click.UsageError(f"No case is named {case!r}. `run --again --list` names them all.")
    return [
        run
        for run in catalogue
        if (not cases or any(is_within(run.case, case) for case in cases))
        and (not sides or run.side.split()[0] in sides)
    ]


@main.command()
@click.option("--rows", type=click.IntRange(1000), default=contrast.ROWS)
@workers_option
@cache_option
def demo(rows, workers, cache):
    """Fit 10, 100 and 1,000 classes by each strategy, on a local cluster."""
    click.echo(f"{rows:,} generated rows of {contrast.FEATURES} features, on {workers} worker processes.")
    click.echo("The first run after installing also compiles the kernels, which is not timed.\n")
    line = "{:>5}  {:<22}{:>9}{:>8}{:>7}{:>13}{:>10}{:>10}"
    click.secho(line.format("K", "strategy", *columns({})), bold=True)
    with closing(Harness(Path(), cache)) as harness:
        for run in contrast.demo(workers, rows):
            figures = harness.measure(run)
            if "error" in figures:
                raise click.ClickException(f"{run.case} failed.")
            name = run.case.split("/")[1:]
            if "refused" in figures:
                click.echo("{:>5}  {:<22}refuses: {}".format(*name, figures["refused"]))
            else:
                click.echo(line.format(*name, *columns(figures).values()))


@main.command()
@click.option(
    "--page", type=click.Path(exists=True, dir_okay=False, path_type=Path), default=ROOT / "docs/performance.md"
)
@results_option
def report(page, results):
    """Rewrite the tables of the performance page, and the figure beside it, from the results."""
    from benchmarks.report import write

    write(page, Results(results))


@main.command()
@results_option
def targets(results):
    """Set the results against their targets."""
    from benchmarks import many_class_tables, tables
    from benchmarks.report import markdown

    for module in (tables, many_class_tables):
        click.echo(markdown(list(module.targets(Results(results)))))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the cluster and the fit end too
    main()
