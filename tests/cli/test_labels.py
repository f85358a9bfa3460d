"""Labels and trees as other programs write them."""

import json
from pathlib import Path

import pandas as pd
import pytest

from mclogit_dask import load

FIT = "fit rows.csv --label y --C 100 --word-ngrams 1 --char-ngrams 0 --calibration none -o m"


def write(labels, name="rows.csv", **settings):
    """A table in which the column x tells the label."""
    frame = pd.DataFrame({"x": [f"kind{chr(97 + number)}" for number in range(len(labels))], "y": labels})
    frame.to_parquet(name) if name.endswith(".parquet") else frame.to_csv(name, index=False, **settings)


def metrics(shell, line):
    return json.loads(shell(f"{line} --json").stdout)


@pytest.mark.parametrize("blank_child", ["", ",\n"])
def test_a_tree_whose_numbers_became_floats_keeps_its_levels(shell, blank_child):
    write([531, 532, 54, 61])
    pairs = pd.DataFrame({"child": [5, 6, 53, 54, 61, 531, 532], "parent": [None, None, 5, 5, 6, 53, 53]})
    Path("tree.csv").write_text(
        pairs.astype(float if blank_child else {"child": int}).to_csv(index=False) + blank_child
    )
    shell(f"{FIT} --hierarchy tree.csv")
    tree = load("m")[-1].hierarchy
    assert (tree["531"], tree["53"], tree["5"]) == ("53", "5", None)


def test_a_root_may_be_its_own_parent(shell):
    write(["cat", "dog"])
    Path("tree.csv").write_text("child,parent\ncat,pet\npet,pet\ndog,pet\n")
    shell(f"{FIT} --hierarchy tree.csv")
    assert load("m")[-1].hierarchy == {"cat": "pet", "dog": "pet", "pet": None}


def test_nodes_that_look_alike_are_pointed_out_and_an_empty_tree_is_refused(shell):
    write(["cat", "dog", "hen", "owl"])
    Path("tree.csv").write_text("child,parent\ncat,pet\ndog,Pet\nhen,bird\nowl,bird\n")
    assert "kept apart: 'pet' and 'Pet'" in shell(f"{FIT} --hierarchy tree.csv").stderr
    Path("tree.csv").write_text("child,parent\n")
    assert "names no child" in shell.error(f"{FIT} --hierarchy tree.csv")


@pytest.mark.parametrize("test", ["test.csv", "test.parquet"])
@pytest.mark.parametrize("train", ["rows.csv", "rows.parquet"])
@pytest.mark.parametrize(("fitted", "tested"), [([3, 40], [3.0, 40.0]), ([3.0, 40.0], [3, 40])])
def test_whole_numbers_in_a_test_file_are_the_same_labels(shell, fitted, tested, train, test):
    write(fitted, train)
    write(tested, test)
    shell(f"fit {train} --label y --strategy softmax --C 100 -o m")
    assert metrics(shell, f"evaluate m {test}")["accuracy"] == 1


def test_one_number_in_two_spellings_is_refused_but_dotted_codes_stay_apart(shell):
    write(["8", "9", "8.0"])
    assert "both 8 and 8.0" in shell.error(FIT)
    write(["2.1", "2.10", "2.0"])
    shell(FIT)
    assert load("m").classes_.tolist() == ["2.0", "2.1", "2.10"]


@pytest.mark.parametrize("option", ["", "--multi-label ,", "--multi-label |"])
@pytest.mark.parametrize("printer", [repr, json.dumps, lambda names: repr(tuple(names))])
def test_printed_lists_are_several_labels(shell, printer, option):
    lists = [["Nuts, salted", "Café"], ["Café"], ["Nuts, salted"], []]
    write(list(map(printer, lists)))
    shell(f"{FIT} {option}")
    found = shell.table("predict m rows.csv")["prediction"]
    assert [set(json.loads(cell)) for cell in found] == list(map(set, lists))


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_lists_of_zeros_and_ones_are_indicators(shell, name):
    write([[1, 0, 1], [0, 1, 0], [0, 0, 1]], name)
    shell(f"fit {name} --label y --strategy ovr --C 100 -o m")
    found = shell.table(f"predict m {name}")["prediction"]
    assert [sorted(json.loads(cell)) for cell in found] == [["0", "2"], ["1"], ["2"]]
    assert metrics(shell, f"evaluate m {name}")["micro_f1"] == 1


def test_joined_labels_get_a_pointer_to_the_option(shell):
    write(["red", "round", "red|round"])
    assert "--multi-label '|'" in shell(FIT).stderr


@pytest.mark.parametrize("lazy", [False, True])
def test_unlabelled_rows_are_skipped_and_counted_on_request(shell, jobs, in_chunks, lazy):
    is_blank = jobs.index % 7 == 0
    jobs[~is_blank].to_csv("labelled.csv", index=False)
    jobs.assign(code=jobs["code"].mask(is_blank)).to_csv("jobs.csv", index=False)
    shell("fit labelled.csv --label code --strategy softmax --C 1 -o expected")
    if lazy:
        in_chunks()
    line = "fit jobs.csv --label code --strategy softmax --C 1 -o m"
    assert "--skip-unlabelled" in shell.error(line)
    assert "Skipped 18 of the 120 rows" in shell(f"{line} --skip-unlabelled").stderr
    assert load("m")[-1].objective_ == pytest.approx(load("expected")[-1].objective_, rel=1e-4)


def test_labels_in_another_encoding_are_shown_beside_the_nearest(shell):
    labels = ["boulangère", "maçon"]
    write(labels, encoding="cp1252")
    write(labels, "test.csv")
    Path("tree.csv").write_text("child,parent\nboulangère,all\nmaçon,all\n", encoding="utf-8")
    for option in ["--test test.csv", "--hierarchy tree.csv"]:
        message = shell.error(f"{FIT} --encoding cp1252 {option}")
        assert all(text in message for text in ["'maÃ§on'", "'maçon'", "nearest", "--encoding"])


def test_some_unknown_test_labels_are_a_warning(shell):
    write(["nurse", "cook"])
    write(["nurse", "cooks"], "test.csv")
    assert "count as errors: 'cooks' (nearest: 'cook')" in shell(f"{FIT} --test test.csv").stderr
