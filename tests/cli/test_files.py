"""Each format through the command, and its agreement with Python."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris, load_svmlight_file
from sklearn.pipeline import make_pipeline

from mclogit_dask import SoftmaxClassifier, TableEncoder, load

OPTIONS = "--label code --strategy softmax --C 10"
WRITERS = {
    "jobs.xlsx": lambda frame, name: frame.to_excel(
        name, index=False, engine_kwargs={"options": {"strings_to_formulas": False}}
    ),
    "jobs.jsonl": lambda frame, name: frame.to_json(name, orient="records", lines=True),
    "jobs.feather": lambda frame, name: frame.to_feather(name),
    "jobs.txt": lambda frame, name: frame.to_csv(name, sep="\t", encoding="utf-16", index=False),
}


def accuracy(shell, line):
    return json.loads(shell(f"evaluate {line} --json").stdout)["accuracy"]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_model_and_predictions_of_csv(shell, jobs, in_chunks, name, lazy):
    WRITERS[name](jobs, name)
    shell(f"fit jobs.csv {OPTIONS} -o expected")
    expected = shell.table("predict expected jobs.csv")
    if lazy:
        in_chunks()
    shell(f"fit {name} {OPTIONS} -o m")
    np.testing.assert_allclose(load("m")[-1].coef_, load("expected")[-1].coef_, atol=1e-4)
    assert shell.table(f"predict m {name}")["prediction"].tolist() == expected["prediction"].tolist()


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_the_command_and_python_read_written_values_alike(shell, name):
    numbers = range(1, 25)
    frame = pd.DataFrame(
        {
            "price": [f"${number * 111.5:,.2f}" for number in numbers],
            "share": [f"{number}%" for number in numbers],
            "mass": [f"{number}.5kg" for number in numbers],
            "fee": [f"₹{number}00.25" for number in numbers],
            "sold": [f"{number:02}-Sep-23" for number in numbers],
            "made": [f"{number:02}/05/2022" for number in numbers],
            "zip": [f"0{number % 3}150" for number in numbers],
            "tags": [str(["new", "red, dark"][: number % 3]) for number in numbers],
            "code": ["a", "b"] * 12,
        }
    )
    frame.to_csv("rows.csv", index=False)
    frame.to_parquet("rows.parquet")
    shown = shell(f"fit {name} {OPTIONS} -o m").stderr
    expected = make_pipeline(TableEncoder(), SoftmaxClassifier(C=10)).fit(frame.drop(columns="code"), frame["code"])
    assert list(expected[0].kinds_.values()) == ["numeric"] * 4 + ["date"] * 2 + ["categorical"] * 2
    assert load("m")[0].kinds_ == expected[0].kinds_
    assert "mass (kg)" in shown and "made (day first)" in shown
    np.testing.assert_allclose(load("m").predict_proba(frame), expected.predict_proba(frame), atol=1e-5)
    # The one date of this file does not show its order, so that of the training rows holds.
    frame[:1].to_csv("new.csv", index=False)
    found = float(shell.table("predict m new.csv")["probability"][0])
    assert found == pytest.approx(expected.predict_proba(frame[:1]).max(), abs=1e-5)


def test_an_option_settles_the_order_of_day_and_month(shell):
    Path("rows.csv").write_text("day,code\n01/02/2024,a\n02/01/2024,b\n")
    assert "row 1 of rows.csv, may have the day or the month first" in shell.error(f"fit rows.csv {OPTIONS} -o m")
    february = pd.DataFrame({"day": ["2024-02-01"]})
    for option, code in [("--day-first", "a"), ("--month-first", "b")]:
        shell(f"fit rows.csv {OPTIONS} -o m {option}")
        assert load("m").predict(february).tolist() == [code]


def test_a_workbook_may_hold_true_numbers_beside_text_with_decimal_commas(shell):
    typed = pd.DataFrame({"rate": [0.5, 2.25, 7], "pay": [1.5, 20.5, 3], "hours": [1200, 980, 2400]})
    written = typed.assign(pay=["1,5", "20,5", "3"], hours=["1.200", "980", "2.400"], code=["a", "b", "a"])
    written.to_excel("rows.xlsx", index=False)
    line = f"fit rows.xlsx {OPTIONS} -o m"
    assert "'1.200' in column 'hours', row 1 of rows.xlsx, may have decimals or thousands" in shell.error(line)
    shell(f"{line} --decimal ,")
    np.testing.assert_allclose(load("m")[0].transform(typed), TableEncoder().fit_transform(typed), atol=1e-6)


@pytest.mark.parametrize("index_name", [None, "line"])
def test_a_stored_index_is_no_feature(shell, jobs, index_name):
    frame = jobs.rename_axis(index_name)
    dd.from_pandas(frame, 3).to_parquet("dask")
    frame.sample(frac=1, random_state=0).to_parquet("pandas.parquet")
    frame.sample(frac=1, random_state=0).to_feather("pandas.feather")
    for name in ["dask", "pandas.parquet", "pandas.feather"]:
        shell(f"fit {name} {OPTIONS} -o m")
        assert list(load("m")[0].kinds_) == ["title", "pay", "site"]


def test_a_file_without_a_header_keeps_its_first_row(shell, jobs):
    jobs.to_csv("bare.csv", index=False, header=False)
    assert "--no-header" in shell.error("fit bare.csv --label 3 -o m")
    assert "--no-header" in shell.error("fit bare.csv --label 007 -o m")
    assert "Read 120 rows" in shell("fit bare.csv --no-header --label 3 --strategy softmax --C 10 -o m").stderr
    assert len(shell.table("predict m bare.csv")) == 120
    assert accuracy(shell, "m bare.csv") == 1


@pytest.mark.parametrize(
    ("cells", "cure"), [([b"\xff", b"\xfe"], "Decode them, or ignore"), ([[[1]], [[2]]], "Flatten them into columns")]
)
def test_a_column_that_cannot_be_encoded_is_named_with_a_cure(shell, cells, cure):
    pa.table({"odd": cells, "x": [1, 2], "code": ["a", "b"]}).to_pandas().to_parquet("rows.parquet")
    message = shell.error(f"fit rows.parquet {OPTIONS} -o m")
    assert "'odd'" in message and cure in message
    shell(f"fit rows.parquet {OPTIONS} -o m --ignore odd")
    assert shell.table("predict m rows.parquet")["prediction"].tolist() == ["a", "b"]


def test_sparks_vectors_are_the_features(shell):
    X, y = load_iris(return_X_y=True)
    vectors = [{"type": 0, "size": 4, "indices": [0, 1, 2, 3], "values": row} for row in X.tolist()]
    pd.DataFrame({"features": vectors, "code": y}).to_parquet("rows.parquet")
    shell(f"fit rows.parquet {OPTIONS} -o m")
    np.testing.assert_allclose(load("m")[-1].coef_, SoftmaxClassifier(C=10).fit(X, y).coef_, atol=1e-2)
    assert accuracy(shell, "m rows.parquet") > 0.95


def test_fasttext_is_fitted_and_its_unlabelled_lines_are_predicted(shell, jobs):
    Path("jobs.train").write_text("\n".join("__label__" + jobs["code"] + " " + jobs["title"]), encoding="utf-8")
    shell("fit jobs.train --strategy softmax --C 10 -o m")
    assert accuracy(shell, "m jobs.train") == 1
    Path("new.txt").write_text("family doctor\nhead cook, grill\n")
    assert "--format fasttext" in shell.error("predict m new.txt")
    assert shell.table("predict m new.txt --format fasttext")["prediction"].tolist() == ["7", "NA"]


def test_the_extreme_classification_format_has_several_labels_and_its_declared_width(shell):
    Path("train.txt").write_text("4 6 3\n0,2 0:1 2:1\n1 1:1\n2 2:1\n0 0:1\n")
    shell("fit train.txt --strategy ovr --C 100 -o m")
    assert load("m").coef_.shape == (3, 6)
    assert json.loads(shell("evaluate m train.txt --json").stdout)["micro_f1"] == 1


@pytest.mark.parametrize("line", ["fit iris.svm -o m", "compare iris.svm"])
def test_svmlight_is_tested_on_svmlight(shell, line):
    dump_svmlight_file(*load_iris(return_X_y=True), "iris.svm")
    rows = [row.split() for row in shell(f"{line} --test iris.svm --C 10").stdout.splitlines()]
    assert next(float(row[1]) for row in rows if row[0] == "accuracy") > 0.95


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_model_from_python_reads_svmlight_as_scikit_learn_did(shell, zero_based):
    dump_svmlight_file(*load_iris(return_X_y=True), "iris.svm", zero_based=zero_based)
    X, y = load_svmlight_file("iris.svm")
    model = SoftmaxClassifier().fit(X, y)
    model.save("m")
    assert accuracy(shell, "m iris.svm") == pytest.approx(model.score(X, y))
    assert shell.table("predict m iris.svm")["prediction"].astype(float).tolist() == model.predict(X).tolist()


def test_a_first_index_that_the_file_does_not_show_is_asked_for(shell):
    SoftmaxClassifier().fit(np.eye(3), [10, 20, 30]).save("m")
    Path("new.svm").write_text("0 1:1\n0 2:1\n")
    assert "--first-index" in shell.error("predict m new.svm")
    assert shell.table("predict m new.svm --first-index 1")["prediction"].tolist() == ["10", "20"]
    assert shell.table("predict m new.svm --first-index 0")["prediction"].tolist() == ["20", "30"]
