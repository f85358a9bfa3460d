import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from mclogit_dask import LabelTreeClassifier, evaluate, load

FIT = "fit jobs.csv --label code --strategy label-tree --C 10 -o m"
WORDS = ("cook", "night", "nurse", "ward")


@pytest.fixture
def tags(jobs):
    tags = [[word for word in WORDS if word in title] for title in jobs["title"]]
    jobs[["title"]].assign(tags=tags).to_parquet("tags.parquet", row_group_size=50)
    return tags


def test_its_options_reach_the_label_tree(shell, jobs):
    shell(f"{FIT} --n-trees 2 --leaf-size 2 --branching 2 --beam-width 3 --prune 0.05")
    settings = {"n_trees": 2, "leaf_size": 2, "branching": 2, "beam_width": 3, "prune": 0.05}
    assert load("m")[-1].get_params() == LabelTreeClassifier(C=10, **settings).get_params()
    assert json.loads(shell("inspect m --json").stdout)["model"]["trees"] == 2
    rows = shell.table("predict m jobs.csv")
    assert rows["prediction"].str.lstrip("'").tolist() == jobs["code"].tolist()


@pytest.mark.parametrize("lazy", [False, True])
def test_several_labels_stay_sparse(shell, jobs, tags, in_chunks, lazy):
    if lazy:
        in_chunks()
    result = shell("fit tags.parquet --label tags --strategy label-tree --leaf-size 2 --C 100 -o m")
    assert "Warning" not in result.stderr
    assert sp.issparse(load("m").predict(jobs))
    assert [sorted(json.loads(cell)) for cell in shell.table("predict m jobs.csv")["prediction"]] == tags
    marks = np.array([[word in own for word in WORDS] for own in tags], int)
    metrics = json.loads(shell("evaluate m tags.parquet --json").stdout)
    expected = evaluate(load("m"), jobs, marks)
    assert (metrics["recall_at_1"], metrics["ndcg_at_3"]) == pytest.approx(
        (expected["recall_at_1"], expected["ndcg_at_3"])
    )


def test_several_labels_may_have_a_given_tree(shell, tags):
    pd.DataFrame({"child": WORDS, "parent": ["job", "place", "job", "place"]}).to_csv("tree.csv", index=False)
    shell("fit tags.parquet --label tags --strategy label-tree --hierarchy tree.csv --C 100 -o m")
    assert load("m")[-1].forest_.widths.tolist() == [2, 2, 2]
    assert json.loads(shell("evaluate m tags.parquet --json").stdout)["micro_f1"] == 1


@pytest.mark.parametrize("strategy", ["softmax", "ovr", "hierarchical", "label-tree"])
def test_every_strategy_can_be_pruned(shell, jobs, strategy):
    shell(f"{FIT} --strategy {strategy} --prune 0.5")
    assert abs(load("m")[-1].coef_.data).min() >= 0.5


def test_a_learned_hierarchy_gives_a_label_or_nothing(shell, jobs):
    jobs[["title", "code"]].to_csv("jobs.csv", index=False)
    Path("new.csv").write_text("title\nnurse\nward\n")
    shell(f"{FIT} --strategy hierarchical --branching 2")
    assert shell.table("predict m new.csv --min-confidence 0.75")["prediction"].tolist() == ["007", ""]
