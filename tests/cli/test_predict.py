import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mclogit_dask import SoftmaxClassifier, load

FIT = "fit jobs.csv --label code --strategy softmax --C 10 -o m"


def test_rows_and_cells_are_kept_and_columns_found_by_name(shell, jobs):
    shell(FIT)
    Path("new.csv").write_text("Ref;SITE;Pay;Title \n001;north;1.200,5;bus driver\n-2;east;;ward nurse\n")
    rows = shell.table("predict m new.csv --top-k 2")
    assert rows.iloc[:, :5].to_numpy().tolist() == [
        ["001", "north", "1.200,5", "bus driver", "'=1+1"],
        ["-2", "east", "", "ward nurse", "007"],
    ]
    assert list(rows)[4:] == ["prediction", "probability", "prediction_2", "probability_2"]
    clean = pd.DataFrame({"title": ["bus driver", "ward nurse"], "pay": [1200.5, None], "site": ["north", "east"]})
    expected = np.sort(load("m").predict_proba(clean))[:, :-3:-1]
    np.testing.assert_allclose(rows[["probability", "probability_2"]].astype(float), expected, atol=1e-6)


@pytest.mark.parametrize("remote", [False, True])
def test_chunks_come_out_in_order(shell, jobs, in_chunks, request, remote):
    shell(FIT)
    in_chunks()
    where = f"--scheduler {request.getfixturevalue('cluster').scheduler_address}" if remote else ""
    shell(f"predict m jobs.parquet -o out.parquet {where}")
    rows = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(rows[list(jobs)], jobs)
    assert rows["prediction"].tolist() == jobs["code"].tolist()


def test_a_file_without_rows_gives_a_header(shell, jobs):
    shell(FIT)
    jobs[:0].to_csv("new.csv", index=False)
    assert list(shell.table("predict m new.csv")) == [*jobs, "prediction", "probability"]


def test_doubtful_predictions_are_left_empty_or_made_coarser(shell, jobs):
    jobs["path"] = jobs["code"].map({"007": "care", "7": "care"}).fillna("trade")
    jobs[["title", "code", "path"]].to_csv("jobs.csv", index=False)
    Path("new.csv").write_text("title\nnurse\nward\nunheard of\n")
    shell(f"{FIT} --ignore path")
    assert shell.table("predict m new.csv --min-confidence 0.75")["prediction"].tolist() == ["007", "", ""]
    shell(f"{FIT} --strategy hierarchical --path path --separator /")
    rows = shell.table("predict m new.csv --min-confidence 0.75")
    assert rows["prediction"].tolist() == ["007", "care", ""]
    assert rows["probability"][:2].astype(float).min() >= 0.75


def test_a_hinge_model_gives_scores_until_it_is_calibrated(shell, jobs):
    shell(f"{FIT} --strategy ovr --loss hinge")
    assert list(shell.table("predict m jobs.csv"))[-1] == "score"
    assert "--calibrate" in shell.error("predict m jobs.csv --min-confidence 0.5")
    shell(f"{FIT} --strategy ovr --loss hinge --holdout 0.3 --calibrate")
    found = shell.table("predict m jobs.csv")["probability"].astype(float)
    np.testing.assert_allclose(found, load("m").predict_proba(jobs).max(axis=1), atol=1e-6)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("source", ["tags.parquet", "tags.csv --multi-label |", "printed.csv --multi-label ,"])
def test_several_labels_per_row_keep_their_names(shell, jobs, in_chunks, source, lazy):
    tags = [[word for word in ("night", "nurse", "ward") if word in title] for title in jobs["title"]]
    jobs[["title"]].assign(tags=tags).to_parquet("tags.parquet", row_group_size=50)
    jobs[["title"]].assign(tags=tags).to_csv("printed.csv", index=False)
    jobs[["title"]].assign(tags=list(map("|".join, tags))).to_csv("tags.csv", index=False)
    if lazy:
        in_chunks()
    shell(f"fit {source} --label tags --strategy ovr --C 100 -o m")
    rows = shell.table("predict m jobs.csv")
    assert [sorted(json.loads(cell)) for cell in rows["prediction"]] == tags
    assert all(values == sorted(values, reverse=True) for values in map(json.loads, rows["probability"]))
    best = shell.table("predict m jobs.csv --top-k 1")["prediction"]
    assert all(label in own for label, own in zip(best, tags, strict=True) if own)
    assert json.loads(shell(f"evaluate m {source.split()[0]} --json").stdout)["micro_f1"] == 1


def test_a_model_fitted_on_a_frame_in_python_needs_no_encoder(shell):
    frame = pd.DataFrame({"a": [0.0, 1, 2, 3], "b": [1.0, 0, 1, 0]})
    SoftmaxClassifier(C=100).fit(frame, [10, 10, 20, 20]).save("m")
    frame[["b", "a"]].assign(y=[10, 10, 20, 10]).to_csv("new.csv", index=False)
    assert shell.table("predict m new.csv")["prediction"].tolist() == ["10", "10", "20", "20"]
    assert json.loads(shell("evaluate m new.csv --label y --json").stdout)["accuracy"] == 0.75


def test_mistakes_leave_every_file_as_it_was(shell, jobs):
    shell(FIT)
    shell("predict m jobs.csv -o out.csv")
    jobs.rename(columns={"title": "titles"}).to_csv("renamed.csv", index=False)
    Path("broken.csv").write_text(Path("jobs.csv").read_text() + "one,cell,too,many,here\n")
    Path("pairs.svm").write_text("1 1:2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "also an input" in shell.error("predict m jobs.csv -o ./jobs.csv")
    assert "Did you mean 'titles'" in shell.error("predict m renamed.csv -o out.csv")
    assert "Line 122" in shell.error("predict m broken.csv -o out.csv")
    assert ".parquet" in shell.error("predict m jobs.csv -o out.xlsx")
    assert "must be CSV or Parquet" in shell.error("predict m pairs.svm")
    assert "not an mclogit-dask model" in shell.error("predict jobs.csv m")
    assert "--prefix" in shell.error("predict m out.csv")
    assert list(shell.table("predict m out.csv --prefix new_"))[-2:] == ["new_prediction", "new_probability"]
    assert before == {path: path.read_bytes() for path in Path().iterdir()}
