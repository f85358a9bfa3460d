"""Files written by earlier releases still open, and predict what they predicted then.

Run as a module, this writes the files that the current format version lacks. It never replaces one.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline

import mclogit_dask as mc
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
LABELS = np.array(["care/nurse", "care/nurse", "road/bus", "road/truck", "food", "food"])


def make_models():
    table, labels = pd.concat([TABLE] * 3), np.tile(LABELS, 3)

    def fitted(model, y=labels, **settings):
        return make_pipeline(mc.TableEncoder(text="title", **settings), model).fit(table, y)

    softmax = mc.SoftmaxClassifier(class_weight={"food": 2}, reference_class="food")
    return {
        "softmax": fitted(softmax, word_ngrams=2, char_ngrams=(3, 3)),
        "multilabel": fitted(mc.OvRClassifier(prune=0.1), np.array([labels < "g", labels > "d"], int).T),
        "tree": mc.calibrate(fitted(mc.HierarchicalClassifier(separator="/")), TABLE, np.roll(LABELS, 1)),
        "path": fitted(mc.RegularizationPathCV(mc.OvRClassifier(), Cs=[0.1, 10])),
    }


@pytest.mark.parametrize("path", sorted(FILES.glob("*/*.model")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_file_predicts_as_it_did(path):
    model, expected = mc.load(path), json.loads(path.with_suffix(".json").read_text())
    assert model.predict(TABLE).tolist() == expected["labels"]
    assert_allclose(model.predict_proba(TABLE), expected["probabilities"], atol=1e-5)


def test_the_current_version_has_files_of_every_class():
    content = b"".join(path.read_bytes() for path in FILES.glob(f"version-{archive.VERSION}/*.model"))
    assert [name for name in classes.ADDRESSES if f'"type": "{name}"'.encode() not in content] == []


if __name__ == "__main__":
    for name, model in make_models().items():
        if not (path := FILES / f"version-{archive.VERSION}" / f"{name}.model").exists():
            mc.save(model, path)
            probabilities = model.predict_proba(TABLE).astype(float).round(7).tolist()
            expected = {"labels": model.predict(TABLE).tolist(), "probabilities": probabilities}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
