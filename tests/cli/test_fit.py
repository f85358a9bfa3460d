from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import dump_svmlight_file, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline

from mclogit_dask import SoftmaxClassifier, TableEncoder, load

ANY_FIT = "fit jobs.csv --label code --C 10 -o m"
FIT = f"{ANY_FIT} --strategy softmax"


def coefficients(path="m"):
    return load(path)[-1].coef_


def test_the_saved_pipeline_is_the_one_that_python_gives(shell, jobs):
    result = shell(FIT)
    expected = make_pipeline(TableEncoder(), SoftmaxClassifier(C=10)).fit(jobs.drop(columns="code"), jobs["code"])
    assert load("m").classes_.tolist() == ["007", "7", "=1+1", "NA"]
    np.testing.assert_allclose(load("m").predict_proba(jobs), expected.predict_proba(jobs), atol=1e-5)
    lines = [line.split() for line in result.stderr.splitlines()]
    assert all(line in lines for line in (["text", "title"], ["numeric", "pay"], ["categorical", "site"]))
    assert result.stdout == "" and "\x1b" not in result.stderr


def test_a_spreadsheet_export_gives_the_clean_model(shell, jobs):
    shell(FIT)
    body = jobs.rename(columns=lambda name: f" {name.upper()} ").to_csv(sep=";", decimal=",", lineterminator="\r\n")
    Path("export.csv").write_bytes(f"\ufeffStaff list;;;;\r\n\r\n{body};;;;\r\n".encode())
    assert "line 3" in shell("fit export.csv --label code --strategy softmax --C 10 -o other").stderr
    np.testing.assert_allclose(coefficients("other"), coefficients(), atol=1e-5)


@pytest.mark.parametrize("data", ["jobs.csv", "jobs.parquet"])
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.thorough
def test_chunks_and_a_cluster_give_the_same_model(shell, jobs, in_chunks, request, data, remote):
    jobs.assign(weight=np.arange(len(jobs)) % 3).to_csv("jobs.csv", index=False)
    pd.read_csv("jobs.csv", na_filter=False).to_parquet("jobs.parquet", row_group_size=50)
    line = f"fit {data} --label code --weight weight --holdout 0.3 --strategy softmax --C 10"
    expected = shell(f"{line} -o m").stdout
    in_chunks()
    where = f"--scheduler {request.getfixturevalue('cluster').scheduler_address}" if remote else ""
    assert shell(f"{line} -o other {where}").stdout.splitlines()[0] == expected.splitlines()[0]
    np.testing.assert_allclose(coefficients("other"), coefficients(), atol=1e-4)


def test_columns_can_be_named(shell, jobs):
    shell(f"{FIT} --categorical Title,pay --ignore site")
    assert load("m")[0].kinds_ == {"title": "categorical", "pay": "categorical"}


def test_weights_count_as_repeated_rows(shell, jobs):
    weights = np.arange(len(jobs)) % 3 + 1
    jobs[["site", "code"]].assign(n=weights).to_csv("weighted.csv", index=False)
    jobs.loc[jobs.index.repeat(weights), ["site", "code"]].to_parquet("repeated.parquet")
    shell("fit weighted.csv --label code --weight n --strategy softmax --C 1 -o m")
    shell("fit repeated.parquet --label code --strategy softmax --C 1 -o other")
    np.testing.assert_allclose(coefficients("other"), coefficients(), atol=1e-5)


def test_options_reach_the_estimator_and_choose_its_strategy(shell, jobs):
    shell(f"{ANY_FIT} --loss squared_hinge --l1-ratio 0.5 --prune 0.01 --no-intercept --seed 3 --checkpoint kept")
    settings = {"loss": "squared_hinge", "l1_ratio": 0.5, "prune": 0.01, "fit_intercept": False, "random_state": 3}
    assert settings.items() <= load("m")[-1].model.get_params().items()
    assert load("m")[-1].model.coef_.format == "csr"


@pytest.mark.parametrize("one_split_rows", [100, 1000])
def test_C_is_chosen_by_default(shell, jobs, monkeypatch, one_split_rows):
    monkeypatch.setattr("mclogit_dask.cli.settings.ONE_SPLIT_ROWS", one_split_rows)
    splits = []

    def recording_split(*arguments, **settings):
        splits.append(ShuffleSplit(*arguments, **settings))
        return splits[-1]

    monkeypatch.setattr("mclogit_dask.cli.settings.ShuffleSplit", recording_split)
    result = shell("fit jobs.csv --label code --strategy softmax -o m --plot search.png")
    # The 120 rows are cut once only if that is at least ONE_SPLIT_ROWS.
    assert len(splits) == (1 if one_split_rows == 100 else 0)
    assert load("m")[-1].C > 10  # the titles separate the classes
    assert f"C = {load('m')[-1].C:g}" in result.stderr
    assert Path("search.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("lazy", [False, True])
def test_svmlight_matches_scikit_learn(shell, in_chunks, lazy):
    X, y = load_iris(return_X_y=True)
    dump_svmlight_file(X, y - 1, "iris", zero_based=False)
    if lazy:
        in_chunks()
    shell("fit iris --strategy softmax --C 1 --reference-class -1 -o m")
    oracle = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y - 1)
    np.testing.assert_allclose(load("m").coef_[:, 1:], oracle.coef_ - oracle.coef_[0], atol=1e-3)
    assert shell.table("predict m iris")["prediction"].tolist() == list(map(str, oracle.predict(X)))


def test_every_way_to_give_a_tree_gives_the_same_model(shell, jobs):
    parents = {"007": "care", "7": "care", "NA": "trade", "=1+1": "trade"}
    groups = jobs["code"].map(parents)
    pd.DataFrame({"Parent": parents.values(), "Child": parents.keys()}).to_csv("tree.csv", index=False)
    jobs.assign(path="all > " + groups).to_csv("text.csv", index=False)
    jobs.assign(path=list(map(list, zip(groups, jobs["code"], strict=True)))).to_parquet("lists.parquet")
    jobs.assign(code=groups + "/" + jobs["code"]).to_csv("labels.csv", index=False)
    objectives = []
    for source in [
        "jobs.csv --hierarchy tree.csv",
        "text.csv --path path --separator >",
        "lists.parquet --path path",
        "labels.csv --separator /",
    ]:
        shell(f"fit {source} --label code --strategy hierarchical --C 1 -o m")
        assert {"care", "trade"} < set(load("m")[-1].nodes_)
        objectives.append(load("m")[-1].objective_)
    assert objectives == pytest.approx([objectives[0]] * 4)


def test_one_inner_name_may_occur_under_two_parents(shell, jobs):
    paths = jobs["code"].map({"007": "a/other", "7": "a/other", "NA": "b/other", "=1+1": "b"})
    jobs.assign(path=paths).to_csv("jobs.csv", index=False)
    shell(f"{FIT} --strategy hierarchical --path path --separator /")
    tree = load("m")[-1].hierarchy
    assert (tree[tree["007"]], tree[tree["NA"]]) == ("a", "b")


def test_labels_and_categories_that_look_alike_are_pointed_out(shell, jobs):
    jobs.loc[0, ["code", "site"]] = "na", "north."
    jobs.to_csv("jobs.csv", index=False)
    assert "kept apart: 'NA' and 'na', 'site=north' and 'site=north.'" in shell(FIT).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit jobs.csv -o m", "--label: title, pay, site, code"),
        ("fit jobs.csv --label cdoe -o m", "Did you mean 'code'?"),
        (f"{FIT} --text titel", "Did you mean 'title'?"),
        (f"{FIT} --text code", "'code' is named as a feature and"),
        (f"{FIT} --ignore title,pay,site", "no column to learn from"),
        (f"{FIT} --weight site", "in column 'site', row 1 of jobs.csv, is not a number"),
        (f"{FIT} --C 0", "not a positive number"),
        (f"{FIT} --strategy softmax --loss hinge", "--loss is for --strategy ovr"),
        (f"{FIT} --strategy label-tree --l1-ratio 1", "--l1-ratio is for --strategy softmax or ovr or hierarchical"),
        (f"{ANY_FIT} --loss hinge --n-trees 2", "--n-trees is for --strategy label-tree, so it cannot go with --loss"),
        (f"{FIT} --calibration held-out", "Add --holdout or --test"),
        (f"{FIT} --calibration none --precision 0.9", "cannot go with"),
        (f"{FIT} --confidence 0.9", "is that of --precision"),
        (f"{ANY_FIT} --multi-label , --coverage 0.9", "about one label per row"),
        (f"{ANY_FIT} --prefixes 1 --separator /", "not both"),
        (f"{ANY_FIT} --prefixes 9", "shorter --prefixes"),
        (f"{ANY_FIT} --prefixes 1,x", "not a list of lengths"),
        (f"{ANY_FIT} --reference-class cook", "is not a label"),
        (f"{FIT} --holdout 0.000001", "too few"),
        (f"{FIT} --workers 1 --scheduler x", "not both"),
        (f"{FIT} --tls-cert jobs.csv", "TLS needs"),
        (f"{FIT} --plot chart.txt", "--plot needs"),
        (f"{FIT} --encoding klingon", "unknown encoding"),
        (f"{FIT} -o jobs.csv", "also an input"),
        (f"{FIT} -o .", "is a folder"),
        ("fit absent.csv --label code -o m", "no file at absent.csv"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(shell, jobs, line, message):
    assert message in shell.error(line)
    assert sorted(path.name for path in Path().iterdir()) == ["jobs.csv", "jobs.parquet"]


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(("column", "cell"), [("code", " "), ("pay", "see note")])
def test_a_bad_cell_is_located(shell, jobs, in_chunks, lazy, column, cell):
    jobs.astype(str).assign(**{column: lambda rows: rows[column].mask(rows.index == 110, cell)}).to_csv("jobs.csv")
    if lazy:
        in_chunks()
    assert f"column {column!r}, row 111 of jobs.csv" in shell.error(FIT)


@pytest.mark.parametrize(
    ("name", "options", "n_classes"),
    [
        ("penguins.csv", "--label species", 3),
        ("penguins_raw.csv", "--label Species", 3),
        ("heart_scale", "", 2),
        ("sample_multiclass_classification_data.txt", "", 3),
        ("svmlight_classification.txt", "", 4),
        ("svmlight_multilabel.txt", "", 3),
    ],
)
def test_published_files_are_fitted_and_predicted(shell, data_folder, name, options, n_classes):
    path = data_folder / "real_files" / name
    shell(f"fit {path} {options} --C 100 --calibration none -o m")
    assert len(load("m").classes_) == n_classes
    shell(f"predict m {path} -o out.parquet")
    rows = pd.read_parquet("out.parquet")
    if options:
        assert (rows["prediction"] == rows[options.split()[1]]).mean() > 0.95
    else:
        right = [
            set(a) == set(np.array(b, float, ndmin=1)) for a, b in zip(rows["label"], rows["prediction"], strict=True)
        ]
        assert np.mean(right) > 0.65
