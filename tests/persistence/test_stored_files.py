"""Files written by earlier releases still open, and predict what they predicted then.

Run as a module, this writes the files that the current format version lacks. It never replaces one.
"""

import io
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.pipeline import Pipeline, make_pipeline

import mclogit_dask as mc
from mclogit_dask.cli import main
from mclogit_dask.persistence import archive, classes

FILES = Path(__file__).parent / "files"
TABLE = pd.DataFrame(
    {
        "title": ["head nurse", "night nurse", "bus driver", "truck driver", "head chef", None],
        "city": ["Oslo", "Lima", "Oslo", None, "Lima", "Lima"],
        "salary": [61, 54, 40, None, 35, 48],
        "hired": ["2020-01-31", "2021-06-01", "2019-03-15", "2023-12-24", "2022-08-08", "2020-05-05"],
        "skills": [[1, 0], [0.5, 0], [0, 1], [0, 0.5], [1, 1], [0.5, 0.5]],
    }
)
# Cells whose features depend on the rules for words, categories, printed lists, numbers and dates.
SPELLINGS = pd.DataFrame(
    {
        "title": [
            "Type 1 Straße",
            "ΟΔΟΣ İzmir a_b",
            "दूध वाला कमल",
            "商店卖茶 ร้านชา",
            "ﬁne™ co\xadop m²",
            "cafe\u0301 B",
        ],
        "city": ["Malmö", "Malmo\u0308", "San\xa0José", "[1, 2]", "[a, b]", "7.0"],
        "tags": ["['a, b', 'c']", '["caf\\u00e9"]', "['a', None, 'c']", "[]", "['c' 'd']", "[\"it's 'x'\"]"],
        "salary": ["61.5", "1.234", "NA", "-4e1", "+35", "48."],
        "hired": ["31 Jan 2020", "June 1, 2021", "2019/3/15", "2023-12-24T10:00+01:00", "08-AUG-2022 9:30 PM", "?"],
        "skills": ["[1, 0]", "[0.5 0. ]", "[np.float64(0.0), np.float64(1.0)]", "[]", "[1, nan]", "[None, 5e-1]"],
    }
)
# Columns that version 1 could not read.
NOTATIONS = TABLE[["title"]].assign(
    mass=["1.200,5 kg", "3 kg", "4,25 kg", None, "1.000 kg", "7 kg"],
    hired=["31/01/2020", "01/06/2021", "15/03/2019", "02/12/2023", "08/09/2022", "05/04/2020"],
    features=[{"type": 0, "size": 3, "indices": [row % 3], "values": [row + 0.5]} for row in range(6)],
)
LABELS = np.array(["care/nurse", "care/nurse", "road/bus", "road/truck", "food", "food"])


def rows_for(name):
    return {"spellings": SPELLINGS, "command": SPELLINGS, "notations": NOTATIONS}.get(name, TABLE)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    return result.stdout


def fitted_by_the_command():
    with tempfile.TemporaryDirectory() as folder:
        rows, model = Path(folder, "rows.csv"), Path(folder, "model")
        SPELLINGS.assign(code=LABELS).to_csv(rows, index=False)
        run(
            "fit",
            rows,
            "--label=code",
            "--text=title",
            "--categorical=city,tags",
            "--C=1",
            "--strategy=softmax",
            "-o",
            model,
        )
        return mc.load(model)


def make_models():
    table, labels = pd.concat([TABLE] * 3), np.tile(LABELS, 3)

    def fitted(model, y=labels, table=table, **settings):
        return make_pipeline(mc.TableEncoder(text="title", **settings), model).fit(table, y)

    softmax = mc.SoftmaxClassifier(class_weight={"food": 2}, reference_class="food")
    marks = np.array([labels < "g", labels > "d"], int).T
    many_rows = pd.concat([TABLE] * 10), np.tile(LABELS, 10)
    return {
        "softmax": fitted(softmax, word_ngrams=2, char_ngrams=(3, 3)),
        "multilabel": fitted(mc.OvRClassifier(prune=0.1), marks),
        "tree": mc.calibrate(fitted(mc.HierarchicalClassifier(separator="/")), TABLE, np.roll(LABELS, 1)),
        "label_tree": mc.calibrate(fitted(mc.LabelTreeClassifier(leaf_size=2)), TABLE, np.roll(LABELS, 1)),
        "promises": mc.calibrate(fitted(mc.OvRClassifier()), *many_rows, precision=0.8, coverage=0.9),
        "tuned": mc.tune_threshold(fitted(mc.OvRClassifier(C=0.1), marks), table, np.roll(marks, 1, axis=0)),
        "path": fitted(mc.RegularizationPathCV(mc.OvRClassifier(), Cs=[0.1, 10])),
        "spellings": fitted(mc.SoftmaxClassifier(), LABELS, SPELLINGS, categorical=["city", "tags"], char_ngrams=2),
        "notations": fitted(mc.SoftmaxClassifier(), LABELS, NOTATIONS),
        "auto": mc.AutoClassifier(fixed_params={"text": "title"}).fit(*many_rows),
        "command": fitted_by_the_command(),
    }


@pytest.mark.parametrize("path", sorted(FILES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_file_predicts_as_it_did(path):
    model, expected = mc.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.predict(rows_for(path.stem)).tolist() == expected["labels"]
    assert_allclose(model.predict_proba(rows_for(path.stem)), expected["probabilities"], atol=1e-5)


@pytest.mark.parametrize("path", sorted(FILES.glob("*/command.model")), ids=lambda path: path.parent.name)
def test_the_command_predicts_with_its_stored_file_as_it_did(path, tmp_path):
    expected = json.loads(path.with_suffix(".json").read_text())
    SPELLINGS.to_csv(tmp_path / "rows.csv", index=False)
    found = pd.read_csv(io.StringIO(run("predict", path, tmp_path / "rows.csv")))
    assert found["prediction"].tolist() == expected["labels"]
    assert_allclose(found["probability"], np.max(expected["probabilities"], axis=1), atol=1e-5)


@pytest.mark.parametrize("path", sorted(FILES.glob("*/spellings.model")), ids=lambda path: path.parent.name)
def test_a_stored_file_keeps_its_rules_when_it_is_saved_again(path, tmp_path):
    mc.save(mc.load(path), tmp_path / "again.model")
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_allclose(mc.load(tmp_path / "again.model").predict_proba(SPELLINGS), expected["probabilities"], atol=1e-5)


@pytest.mark.parametrize("path", sorted(FILES.glob("*/command.model")), ids=lambda path: path.parent.name)
def test_the_commands_stored_file_ranks_the_labels_of_a_frame(path):
    model, expected = mc.load(path), json.loads(path.with_suffix(".json").read_text())
    labels, probabilities = model.predict_top_k(SPELLINGS, k=2)
    assert isinstance(model, Pipeline)
    assert labels[:, 0].tolist() == expected["labels"]
    assert_allclose(probabilities, np.sort(expected["probabilities"])[:, :-3:-1], atol=1e-5)


@pytest.mark.parametrize("path", sorted(FILES.glob("*/promises.model")), ids=lambda path: path.parent.name)
def test_a_stored_file_keeps_its_promises(path):
    model = mc.load(path)
    rows = pd.concat([TABLE, pd.DataFrame({"title": ["unheard of"]})])
    assert model.accepts(rows).tolist() == [True] * 6 + [False]
    assert model.predict_set(TABLE).tolist() == [[label] for label in LABELS]
    assert "is exact" in model.describe_promises()[-1]


@pytest.mark.parametrize("path", sorted(FILES.glob("*/tree.model")), ids=lambda path: path.parent.name)
def test_a_stored_calibrated_hierarchy_stops_where_it_is_unsure(path):
    model = mc.load(path)[-1]
    rows = mc.load(path)[0].transform(TABLE)
    assert set(model.predict(rows, min_confidence=0)) <= set(LABELS)
    assert set(model.predict(rows, min_confidence=1)) == {None}
    assert model.describe_promises() == []


def test_the_current_version_has_files_of_every_class():
    content = b"".join(path.read_bytes() for path in FILES.glob(f"version-{archive.VERSION}/*.model"))
    assert [name for name in classes.ADDRESSES if f'"type": "{name}"'.encode() not in content] == []


if __name__ == "__main__":
    for name, model in make_models().items():
        if not (path := FILES / f"version-{archive.VERSION}" / f"{name}.model").exists():
            mc.save(model, path)
            probabilities = model.predict_proba(rows_for(name)).astype(float).round(7).tolist()
            expected = {"labels": model.predict(rows_for(name)).tolist(), "probabilities": probabilities}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
