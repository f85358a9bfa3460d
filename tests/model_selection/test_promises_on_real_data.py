"""Both promises, over many random splits of real rows. Run with `-s` to see the figures."""

import numpy as np
import pandas as pd
import pytest

from mclogit_dask import (
    HierarchicalClassifier,
    LabelTreeClassifier,
    OvRClassifier,
    SoftmaxClassifier,
    TableEncoder,
    calibrate,
)
from mclogit_dask.dataset.reading import LabelledRows
from mclogit_dask.model_selection.out_of_fold import calibrate_out_of_fold
from mclogit_dask.model_selection.promises import Promises

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:The calibration rows cannot support a precision")]


def halves(data_folder, name, seed):
    """The encoder of a random half of the rows, and both halves as features and labels."""
    table = pd.read_parquet(data_folder / name / "data.parquet").sample(frac=1, random_state=seed)
    training, rest = table[::2], table[1::2]
    encoder = TableEncoder(text="text").fit(training[["text"]])
    return encoder, *(LabelledRows(encoder.transform(half), half["label"].to_numpy()) for half in (training, rest))


def measure(calibrated, rows):
    accepted = calibrated.accepts(rows.X)
    sets = calibrated.predict_set(rows.X)
    is_right = np.array([candidates[0] for candidates in sets], object) == rows.y
    return {
        "precision": is_right[accepted].mean() if accepted.any() else np.nan,
        "accepted": accepted.mean(),
        "expected": calibrated.accepted_share_,
        "coverage": np.mean([label in candidates for label, candidates in zip(rows.y, sets, strict=True)]),
        "size": np.mean(list(map(len, sets))),
    }


def summarised(measures, promises):
    table = pd.DataFrame(measures)
    summary = table.assign(broken=table["precision"] < promises.precision).mean()
    print(summary.round(3).to_dict())
    return summary


@pytest.mark.parametrize(
    ("name", "model", "promises"),
    [
        ("banking77", SoftmaxClassifier(C=10), Promises(0.95, 0.95)),
        ("banking77", OvRClassifier(loss="squared_hinge"), Promises(0.95, 0.95)),
        ("banking77", HierarchicalClassifier(C=10), Promises(0.95, 0.95)),
        ("naics", LabelTreeClassifier(), Promises(0.9, 0.8)),
    ],
    ids=["softmax", "hinge", "hierarchy", "label tree"],
)
def test_on_held_out_rows(data_folder, name, model, promises):
    _, training, rest = halves(data_folder, name, seed=0)
    model.fit(*training)
    # Calibration rows are drawn with replacement, so `rest` is their whole population, and its figures are the truth.
    population = LabelledRows(rest.X[:4000], rest.y[:4000])
    random = np.random.default_rng(0)
    measures = []
    for _ in range(100):
        drawn = random.integers(4000, size=1000)
        measures.append(measure(calibrate(model, rest.X[drawn], rest.y[drawn], **vars(promises)), population))
    summary = summarised(measures, promises)
    assert summary["broken"] <= 1 - promises.confidence
    assert summary["accepted"] > 0.1
    assert summary["expected"] == pytest.approx(summary["accepted"], abs=0.02)
    standard_error = pd.DataFrame(measures)["coverage"].sem()
    assert -3 * standard_error < summary["coverage"] - promises.coverage < 0.01


@pytest.mark.parametrize(
    ("name", "model", "promises"),
    [
        ("banking77", OvRClassifier(loss="squared_hinge"), Promises(0.95, 0.95)),
        ("naics", LabelTreeClassifier(n_trees=1), Promises(0.9, 0.8)),
        ("hs", LabelTreeClassifier(n_trees=1), Promises(0.8, 0.7)),
    ],
    ids=["banking77", "naics", "hs"],
)
def test_out_of_fold(data_folder, name, model, promises):
    measures = []
    for seed in range(10):
        encoder, training, rest = halves(data_folder, name, seed)
        measures.append(measure(calibrate_out_of_fold(model.fit(*training), training, promises, encoder), rest))
    summary = summarised(measures, promises)
    assert summary["broken"] <= 0.2
    assert summary["expected"] == pytest.approx(summary["accepted"], abs=0.06)
    assert -0.005 < summary["coverage"] - promises.coverage < 0.05
