import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from benchmarks import contrast, suites
from benchmarks.__main__ import main
from benchmarks.harness import ROOT, Harness, Results, Run

TABLE = "other/a small table"


@pytest.fixture
def command(tmp_path):
    folders = [f"--{name}={tmp_path / name}" for name in ["results", "cache", "data"]]
    return lambda *arguments: CliRunner().invoke(main, ["run", *arguments, *folders])


@pytest.mark.thorough
def test_both_sides_are_measured_stored_and_not_measured_twice(command, tmp_path):
    assert command(TABLE, "--side", "ours").exit_code == 0
    assert command(TABLE, "--list").output.splitlines() == [f"{TABLE} peer 1", f"{TABLE} peer 2"]
    assert command(TABLE).output.count("objective") == 2
    assert command(TABLE).output == ""

    results = Results(tmp_path / "results")
    ours = results.get(TABLE)
    peer = results.get(TABLE, "peer 2")
    assert ours["objective"] == pytest.approx(ours["own_objective"], rel=1e-6)
    assert ours["objective"] == pytest.approx(peer["objective"], rel=1e-3)
    assert ours["peak_bytes"] > 0 and ours["compiles"] == 0
    text = (tmp_path / "results/other.json").read_text()
    assert str(tmp_path) not in text and str(ROOT) not in text


def test_a_fit_is_ended_at_its_cap(tmp_path):
    run = Run("main/slow", "peer", "generated-5000x50x100", "peers.scikit_learn", {"solver": "saga", "tol": 0}, 0.01)
    with closing(Harness(tmp_path, tmp_path)) as harness:
        assert harness.measure(run) == {"seconds": 0.01, "capped": True}


def test_results_of_another_machine_are_left_alone(command, tmp_path):
    stored = tmp_path / "results/other.json"
    stored.parent.mkdir()
    stored.write_text(text := json.dumps({"machine": {"processor": "another"}, "runs": {}}))
    outcome = command(TABLE)
    assert outcome.exit_code == 1 and "--results" in outcome.output
    assert stored.read_text() == text


def test_missing_data_and_unknown_cases_are_named(command):
    assert "--data" in command("main/onet-tfidf/ovr", "--side", "ours").output
    outcome = command("main/onet")
    assert outcome.exit_code == 2 and "'main/onet'" in outcome.output


def test_no_two_runs_share_a_name():
    runs = [*suites.beside_peers(), *contrast.sweep(4)]
    assert len({(run.case, run.side) for run in runs}) == len(runs)


def test_a_run_on_workers_is_metered_by_them(cluster, tmp_path):
    run = contrast.point(contrast.PER_CLASS, rows=1000, classes=10, workers=2)
    with closing(Harness(tmp_path, tmp_path, cluster.scheduler_address)) as harness:
        figures = harness.measure(run)
    assert figures["objective"] == pytest.approx(figures["own_objective"], rel=1e-4)
    assert figures["worker_tasks"] >= 10 and figures["worker_sent_bytes"] > 0
