import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve
from sklearn.pipeline import make_pipeline

from mclogit_dask import OvRClassifier, RegularizationPathCV, SoftmaxClassifier, calibrate, make_classes, plots
from tests.forms import FORMS, frame

X, y = make_classes(600, 2, 4)


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="module")
def model():
    return SoftmaxClassifier().fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_each_row_lies_in_the_region_of_its_prediction(ax, form):
    model = SoftmaxClassifier().fit(form(X), y)
    predicted = (X @ model.coef_.T + model.intercept_).argmax(axis=1)
    assert plots.decision_regions(model, form(X), predicted, ax, resolution=200) is ax
    (image,) = ax.images
    dots = ax.collections[0]
    assert len(np.unique(dots.get_facecolors(), axis=0)) == len(np.unique(predicted)) > 1
    low, high = np.reshape(image.get_extent(), (2, 2)).T
    across, up = ((np.asarray(dots.get_offsets()) - low) / (high - low) * 200).astype(int).T
    assert (image.get_array()[up, across] == dots.get_facecolors()).all(axis=1).mean() > 0.98


def test_labels_stay_text(ax):
    labels = np.array([r"$\bad{$", "_hidden", "$5 to $9", "plain"])[y]
    table = frame(X).set_axis([r"$\x$", "b"], axis=1)
    plots.decision_regions(SoftmaxClassifier().fit(table, labels), table, labels, ax, resolution=20)
    ax.figure.savefig(io.BytesIO())
    assert len(ax.get_legend().get_texts()) == 4


def test_reliability_is_scikit_learns_curve(ax, model):
    accuracy, confidence = calibration_curve(model.predict(X) == y, model.predict_proba(X).max(axis=1), n_bins=10)
    line = plots.reliability(model, X, y, ax, bins=10).lines[-1]
    np.testing.assert_allclose(line.get_data(), [confidence, accuracy], atol=1e-6)


def test_accuracy_against_coverage(ax, model):
    right = (model.predict(X) == y)[np.argsort(-model.predict_proba(X).max(axis=1))]
    coverage, accuracy = plots.accuracy_coverage(model, X, y, ax).lines[-1].get_data()
    assert coverage[-1] == 1
    np.testing.assert_allclose(accuracy, [right[: round(share * len(y))].mean() for share in coverage])


def test_convergence_finds_the_history_inside_wrappers(ax, model):
    line = plots.convergence(make_pipeline(calibrate(model, X, y)), ax).lines[0]
    history = model.fit_report_.history
    assert len(history) > 1
    assert list(line.get_xdata()) == [moment.seconds for moment in history]
    np.testing.assert_allclose(line.get_ydata(), [moment.gap for moment in history], atol=1e-20)


def test_the_path_marks_its_choice(ax):
    search = RegularizationPathCV(SoftmaxClassifier(), Cs=4).fit(X, y)
    mean, *folds, star = search.plot(ax).lines
    np.testing.assert_array_equal(mean.get_ydata(), search.cv_results_["mean_score"])
    assert (len(folds), star.get_xdata()[0]) == (3, search.C_)


def test_refusals(ax, model):
    with pytest.raises(ValueError, match="two features"):
        plots.decision_regions(model, np.hstack([X, X]), y, ax)
    with pytest.raises(ValueError, match="calibrate"):
        plots.reliability(OvRClassifier(loss="squared_hinge").fit(X, y), X, y, ax)
    with pytest.raises(ValueError, match="no fit_report_"):
        plots.convergence(model.to_sklearn(), ax)
