"""evaluate, compare and inspect"""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss

from mclogit_dask import load

FIT = "fit jobs.csv --label code --strategy softmax --C 10 -o m"


def as_json(result):
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize("lazy", [False, True])
def test_evaluate_matches_scikit_learn(shell, jobs, in_chunks, lazy):
    shell(FIT)
    test = jobs.assign(code=np.roll(jobs["code"], 7))
    test.rename(columns=str.title).to_csv("test.csv", index=False)
    if lazy:
        in_chunks()
    metrics = as_json(shell("evaluate m test.csv --json"))
    assert metrics["accuracy"] == pytest.approx(accuracy_score(test["code"], load("m").predict(test)))
    assert metrics["log_loss"] == pytest.approx(log_loss(test["code"], load("m").predict_proba(test)), rel=1e-4)
    assert shell(f"{FIT} --test test.csv").stdout == shell("evaluate m test.csv").stdout


def test_labels_match_between_parquet_numbers_and_csv_text(shell, jobs):
    jobs["code"] = jobs["code"].factorize()[0]
    jobs.to_csv("jobs.csv", index=False)
    jobs.to_parquet("jobs.parquet")
    for one, other in [("csv", "parquet"), ("parquet", "csv")]:
        shell(f"fit jobs.{one} --label code --strategy softmax --C 100 -o m")
        assert as_json(shell(f"evaluate m jobs.{other} --json"))["accuracy"] == 1


def test_compare_shows_every_strategy(shell, jobs):
    table = as_json(shell("compare jobs.csv --label code --json"))
    assert list(table) == ["softmax", "ovr", "ovr_hinge", "hierarchical", "label_tree"]
    assert all(row["accuracy"] > 0.9 for row in table.values())
    assert table["ovr_hinge"]["log_loss"] is None and len({row["C"] for row in table.values()}) > 1
    lines = shell("compare jobs.csv --label code --test jobs.parquet --C 3").stdout.splitlines()
    assert lines[0].split() == list(table) and ["C", "3", "3", "3", "3", "3"] in map(str.split, lines)


@pytest.mark.parametrize("strategy", ["softmax", "ovr", "hierarchical", "label-tree"])
def test_inspect_names_what_speaks_for_each_class(shell, jobs, strategy):
    shell(f"{FIT} --strategy {strategy}")
    report = as_json(shell("inspect m --json --top 3"))
    assert report["settings"]["C"] == 10 and report["convergence"]["converged"]
    assert report["columns"] == {"title": "text", "pay": "numeric", "site": "categorical"}
    for label, word in [("007", "title:nurse"), ("NA", "title:cook")]:
        weights = report["strongest_features"][label]
        assert len(weights) == 3 and max(weights, key=weights.get) == word
    text = shell("inspect m --class NA").stdout
    assert "title:cook +" in text and "title:nurse +" not in text
    assert "Did you mean '007'" in shell.error("inspect m --class 0007")


def test_the_two_classes_of_a_binary_model_have_opposite_weights(shell, jobs):
    jobs[:60].to_csv("jobs.csv", index=False)
    shell(FIT)
    strongest = as_json(shell("inspect m --json"))["strongest_features"]
    assert strongest["007"]["title:nurse"] == -strongest["7"]["title:nurse"] > 0


@pytest.mark.parametrize("line", ["evaluate m jobs.csv", "inspect m", "compare jobs.csv --label code --C 1"])
def test_plots(shell, jobs, line):
    shell(FIT)
    shell(f"{line} --plot chart.svg")
    assert 'id="axes_1"' in Path("chart.svg").read_text()


def test_text_from_files_is_never_markup_or_a_terminal_command(shell, jobs):
    label = "[bold]x[/red] :smile: \x1b[31m"
    jobs.assign(code=jobs["code"].replace("7", label)).rename(columns={"site": label}).to_parquet("odd.parquet")
    shown = label.replace("\x1b", r"\x1b")
    assert shown in shell("fit odd.parquet --label code --strategy softmax --C 1 -o m").stderr
    text = shell("inspect m").stdout
    assert shown in text and "\x1b" not in text
    assert shown in shell.error("fit odd.parquet -o m")
