"""What `load` gives for the command's models, and `calibrate` for a pipeline."""

import doctest

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline

from mclogit_dask import SoftmaxClassifier, TableEncoder, calibrate, load, save
from mclogit_dask.estimators import pipeline
from mclogit_dask.estimators.inference import pipeline_summary
from mclogit_dask.model_selection import calibrated_classifier

TITLES = pd.DataFrame({"title": ["head nurse", "bus driver", "pastry chef"] * 40})
JOBS = ["care", "road", "food"] * 40


def test_a_model_of_one_column_takes_strings(tmp_path):
    fitted = make_pipeline(TableEncoder(text="title"), SoftmaxClassifier()).fit(TITLES, JOBS)
    calibrate(fitted, TITLES, JOBS, precision=0.9, coverage=0.9).save(tmp_path / "a.model")
    model = load(tmp_path / "a.model")
    assert isinstance(model, Pipeline)
    assert model.predict(["night nurse"]).tolist() == ["care"]
    assert model.predict_top_k(["taxi driver"], 1)[0].tolist() == [["road"]]
    assert model.accepts(["chef", "xyzzy"]).tolist() == [True, False]
    assert model.predict(["chef", "xyzzy"], min_confidence=0.5).tolist() == ["food", None]
    assert model.predict_set(["chef"]).tolist() == [["food"]]


def test_only_the_commands_pipelines_change_their_class(tmp_path):
    fitted = make_pipeline(TableEncoder(text="title"), SoftmaxClassifier()).fit(TITLES, JOBS)
    save(fitted, tmp_path / "a.model")
    assert type(load(tmp_path / "a.model")) is Pipeline
    fitted.command_ = {"label": "job"}
    save(fitted, tmp_path / "a.model")
    model = load(tmp_path / "a.model")
    assert model.command_ == calibrate(model, TITLES, JOBS).command_ == {"label": "job"}
    assert not hasattr(model, "accepts")
    assert_array_equal(clone(model).fit(TITLES, JOBS).predict_top_k(TITLES)[1], model.predict_top_k(TITLES)[1])


def test_a_calibrated_pipeline_keeps_its_summary():
    table = pd.DataFrame({"age": range(20, 80), "city": ["Lima", "Oslo"] * 30})
    labels = ["bus", "car", "car"] * 20
    fitted = make_pipeline(TableEncoder(), SoftmaxClassifier(C=np.inf)).fit(table, labels)
    pd.testing.assert_frame_equal(calibrate(fitted, table, labels).summary(), pipeline_summary(fitted))


@pytest.mark.parametrize("module", [pipeline, calibrated_classifier])
def test_the_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
