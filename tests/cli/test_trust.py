"""Calibration, promises, explanations, levels, the report and inference."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from mclogit_dask import SoftmaxClassifier, explain, load, make_classes

FIT = "fit jobs.csv --label code --strategy softmax --C 10 -o m"
FIT_NOISY = "fit noisy.csv --label code --strategy softmax --C 1 -o m"


@pytest.fixture
def noisy(shell):
    """3,000 rows in noisy.csv and as many in new.parquet, which are returned. Codes have two digits."""
    X, y = make_classes(6000, 8, 12)
    frame = pd.DataFrame(X, columns=list("abcdefgh")).assign(code=10 + y // 4 * 10 + y % 4)
    frame[:3000].to_csv("noisy.csv", index=False)
    frame[3000:].to_parquet("new.parquet", row_group_size=1000)
    return frame[3000:].astype({"code": str})


@pytest.mark.parametrize(("rows", "word"), [("", "approximate"), ("--holdout 0.5", "exact")])
def test_promises_are_kept_on_new_rows(shell, noisy, rows, word):
    assert word in shell(f"{FIT_NOISY} --precision 0.97 --coverage 0.9 {rows}").stderr
    assert word in shell("inspect m").stdout
    shell("predict m new.parquet -o out.parquet")
    found = pd.read_parquet("out.parquet").astype({"code": str})
    accepted = found[found["accepted"]]
    assert found["accepted"].tolist() == load("m").accepts(noisy).tolist()
    assert 0.1 < len(accepted) / len(found) < 0.9
    # The promise is about all rows like these, of which the new ones are only a sample.
    assert binomtest(sum(accepted["prediction"] == accepted["code"]), len(accepted), 0.97, "less").pvalue > 0.01
    is_covered = [code in candidates for code, candidates in zip(found["code"], found["candidates"], strict=True)]
    assert np.mean(is_covered) == pytest.approx(0.9, abs=0.03)


def test_out_of_fold_the_model_is_that_of_all_rows_and_test_rows_are_left_alone(shell, jobs):
    shell(FIT)
    expected = load("m")[-1].coef_
    for options in ("--calibrate", "--test jobs.parquet --coverage 0.5"):
        shell(f"{FIT} {options}")
        assert not load("m").exact_
        np.testing.assert_array_equal(load("m")[-1].model.coef_, expected)


def test_a_promise_that_the_rows_cannot_support_is_said_so(shell, jobs):
    assert "Warning" in shell(f"{FIT} --precision 0.999").stderr
    assert set(shell.table("predict m jobs.csv")["accepted"]) == {"false"}


def test_a_row_without_a_known_word_is_not_accepted(shell, jobs):
    shell(f"{FIT} --ignore pay,site --precision 0.5 --coverage 0.5")
    Path("new.csv").write_text("title\nnurse\nzzz\n")
    assert shell.table("predict m new.csv")["accepted"].tolist() == ["true", "false"]
    Path("new.csv").write_text("title\n")
    assert list(shell.table("predict m new.csv --explain"))[-3:] == ["accepted", "candidates", "explanation"]


def test_a_withheld_answer_keeps_its_shortlist(shell, jobs):
    shell(f"{FIT} --ignore pay,site")
    Path("new.csv").write_text("title\nward\n")
    (row,) = shell.table("predict m new.csv --top-k 2 --min-confidence 0.9").to_dict("records")
    assert row["prediction"] == "" and {row["prediction_1"], row["prediction_2"]} == {"007", "7"}


def test_the_threshold_for_several_labels_is_tuned_and_used(shell, jobs):
    tags = [[word for word in ("night", "nurse", "ward") if word in title] for title in jobs["title"]]
    jobs[["title"]].assign(tags=tags).to_parquet("tags.parquet")
    timid = "fit tags.parquet --label tags --strategy ovr --C 0.3 -o m"
    shell(timid)
    before = json.loads(shell("evaluate m tags.parquet --json").stdout)["micro_f1"]
    assert "is predicted above" in shell(f"{timid} --calibrate").stderr
    assert json.loads(shell("evaluate m tags.parquet --json").stdout)["micro_f1"] > before + 0.1
    rows = shell.table("predict m tags.parquet --explain")
    assert [len(json.loads(cell)) for cell in rows["prediction"]] == load("m").predict(jobs).sum(axis=1).tolist()
    assert any(cell.startswith('["nurse: title:nurse +') for cell in rows["explanation"])


def test_explanations_are_those_of_the_library(shell, jobs, in_chunks):
    shell(FIT)
    in_chunks()
    cells = map(json.loads, shell.table("predict m jobs.csv --explain")["explanation"])
    found = [[item.rpartition(" ")[0] for item in cell] for cell in cells]
    assert found == explain(load("m"), jobs).groupby("row")["feature"].agg(list).tolist()


@pytest.mark.parametrize("strategy", ["softmax", "hierarchical --prefixes 1"])
def test_accuracy_by_the_prefixes_of_codes(shell, noisy, in_chunks, strategy):
    shell(f"{FIT_NOISY} --strategy {strategy}")
    in_chunks()
    option = "--prefixes 1" if strategy == "softmax" else ""
    metrics = json.loads(shell(f"evaluate m new.parquet --json {option}").stdout)
    same_group = pd.Series(load("m").predict(noisy)).str[0].to_numpy() == noisy["code"].str[0].to_numpy()
    assert metrics["accuracy_level_1"] == pytest.approx(same_group.mean())
    assert metrics["accuracy_level_2"] == pytest.approx(metrics["accuracy"])


@pytest.mark.parametrize("lazy", [False, True])
def test_the_report_shows_a_suspect_row_as_text(shell, jobs, in_chunks, lazy):
    shell(FIT)
    jobs.loc[100, ["title", "code"]] = "<b>ward nurse</b>", "NA"
    jobs.to_csv("test.csv", index=False)
    if lazy:
        in_chunks()
    assert shell("evaluate m test.csv --report r.html").stdout == shell("evaluate m test.csv").stdout
    page = Path("r.html").read_text()
    assert "ward nurse" in page and "<b>ward" not in page
    assert ".html" in shell.error("evaluate m test.csv --report test.csv")


@pytest.mark.parametrize("lazy", [False, True])
def test_a_column_that_gives_the_label_away_is_pointed_out(shell, jobs, in_chunks, lazy):
    if lazy:
        in_chunks()
    assert "alone gives" not in shell(FIT).stderr
    jobs.assign(**{"job name": "is " + jobs["code"]}).to_csv("jobs.csv", index=False)
    assert "Give --ignore 'job name'" in shell(FIT).stderr


def test_inspect_is_short_unless_all_is_asked_for(shell):
    SoftmaxClassifier().fit(*make_classes(600, 5, 60)).save("m")
    assert len(shell("inspect m --all").stdout.splitlines()) - len(shell("inspect m").stdout.splitlines()) == 40


def test_without_a_penalty_inspect_gives_the_logits_estimates(shell, noisy):
    table = noisy[["a"]].assign(site=np.where(noisy["b"] > 0, "north", "south"), code=noisy["code"].str[0])
    table.to_csv("rows.csv", index=False)
    shell("fit rows.csv --label code --C inf -o m")
    design = table[["a"]].assign(south=table["site"] == "south").astype(float)
    expected = SoftmaxClassifier(C=np.inf).fit(design, table["code"]).summary()
    report = json.loads(shell("inspect m --json").stdout)
    found = pd.DataFrame(report["estimates"])
    assert found["term"].tolist() == ["a", "site=south", "intercept"] * 2
    np.testing.assert_allclose(found[["coef", "std_err"]], expected[["coef", "std_err"]], rtol=1e-3)
    assert report["baselines"] == {"site": "north"} and report["likelihood"]["lr_df"] == 4
    assert all(word in shell("inspect m").stdout for word in ("odds_ratio", "aic", "site=south"))
