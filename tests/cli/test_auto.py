"""`--strategy auto` and `--like`"""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mclogit_dask import AutoClassifier, HierarchicalClassifier, OvRClassifier, load
from tests.model_selection.test_auto import misspelt_titles

FIT = "fit jobs.csv --label code -o m"


@pytest.fixture
def typos(shell):
    titles, codes = misspelt_titles()
    frame = titles.assign(code=codes)
    frame.to_csv("jobs.csv", index=False)
    return frame


def test_the_default_is_pythons_choice_and_the_printed_options_repeat_it(shell, typos):
    result = shell(f"{FIT} --test jobs.csv --plot tried.svg")
    expected = AutoClassifier().fit(typos[["title"]], typos["code"])
    np.testing.assert_allclose(load("m").predict_proba(typos), expected.predict_proba(typos), atol=1e-5)
    assert result.stdout == shell("evaluate m jobs.csv").stdout
    tried = [line.split() for line in result.stderr.splitlines() if line.startswith("  label-tree")]
    assert [line[1:3] for line in tried[:2]] == [["1", "-"], ["1", "5"]]
    assert "characters 5" in Path("tried.svg").read_text()

    printed = result.stderr.partition("without the search, add: ")[2].splitlines()[0]
    assert "--char-ngrams 5" in printed
    for options in (printed, "--like m"):
        assert "Tried" not in shell(f"fit jobs.csv --label code -o again {options}").stderr
        np.testing.assert_allclose(load("again").predict_proba(typos), load("m").predict_proba(typos), atol=1e-5)


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.thorough
def test_a_large_file_gives_the_same_choice(shell, typos, in_chunks, request, remote):
    line = f"{FIT} --loss squared_hinge --C 1"
    shell(line)
    expected = load("m").predict_proba(typos)
    in_chunks()
    where = f"--scheduler {request.getfixturevalue('cluster').scheduler_address}" if remote else ""
    shell(f"{line} {where}")
    assert load("m")[0].char_ngrams == 5
    np.testing.assert_allclose(load("m").predict_proba(typos), expected, atol=0.02)


def test_what_the_user_gives_is_kept_and_the_result_has_probabilities(shell, typos):
    shell(f"{FIT} --loss hinge --char-ngrams 0 --word-ngrams 1 --C 0.7")
    encoder, calibrated = load("m")
    assert (encoder.char_ngrams, encoder.word_ngrams) == (0, 1)
    assert calibrated.model.get_params() == OvRClassifier(0.7, loss="hinge").get_params()
    assert list(shell.table("predict m jobs.csv"))[-1] == "probability"


def test_a_taxonomy_alone_asks_for_a_hierarchy(shell, jobs):
    pd.DataFrame({"child": ["007", "7", "NA", "=1+1"], "parent": ["care"] * 2 + ["trade"] * 2}).to_csv("tree.csv")
    shell("fit jobs.csv --label code --ignore pay,site --hierarchy tree.csv --C 10 -o m")
    assert isinstance(load("m")[-1].model, HierarchicalClassifier)
    Path("new.csv").write_text("title\nnurse doctor\n")
    assert shell.table("predict m new.csv --min-confidence 0.9")["prediction"].tolist() == ["care"]
    Path("tree.csv").unlink()
    shell("fit jobs.csv --like m -o again")
    assert load("again")[-1].model.hierarchy == load("m")[-1].model.hierarchy


def test_like_reads_the_same_columns_and_yields_to_options(shell, jobs):
    jobs.assign(n=2).to_csv("jobs.csv", index=False)
    shell(f"{FIT} --strategy ovr --loss hinge --C 3 --char-ngrams 3 --categorical pay --ignore site --weight n")
    jobs.assign(n=2, added="a").rename(columns=str.upper).to_csv("next.csv", index=False)
    shell("fit next.csv --like m -o again")
    assert load("again")[0].kinds_ == {"TITLE": "text", "PAY": "categorical"}
    np.testing.assert_allclose(load("again")[-1].coef_, load("m")[-1].coef_, atol=1e-6)
    shell("fit next.csv --like m -o again --strategy softmax --C 5 --ignore pay --categorical site")
    assert load("again")[0].kinds_ == {"TITLE": "text", "SITE": "categorical"}
    assert (load("again")[0].char_ngrams, load("again")[-1].C) == (3, 5)
    jobs.drop(columns="title").assign(n=1).to_csv("next.csv", index=False)
    assert "'title'" in shell.error("fit next.csv --like m -o again")


def test_a_model_that_python_chose_works_in_the_command(shell, jobs):
    AutoClassifier("softmax", {"C": 10}).fit(jobs[["title"]], jobs["code"]).save("m")
    assert json.loads(shell("evaluate m jobs.csv --label code --json").stdout)["accuracy"] == 1


def test_a_label_in_printed_options_stays_one_word(shell, jobs):
    label = "x; $(echo y) 'z'"
    jobs.assign(code=jobs["code"].replace("7", label)).to_csv("jobs.csv", index=False)
    result = shell(f"{FIT} --C 1 --reference-class {shlex.quote(label)}")
    words = shlex.split(result.stderr.partition("add: ")[2].splitlines()[0])
    assert words[words.index("--reference-class") + 1] == label
