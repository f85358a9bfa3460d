import shutil

import pytest

from benchmarks import report, suites, verdicts
from benchmarks.harness import ROOT, Results

CASE = "other/squared hinge, overlapping classes"
PAGE = ROOT / "docs/performance.md"


def race(folder, ours, primal, dual):
    """The minimum is 100."""
    runs = [run for run in suites.other() if run.case == CASE]
    results = Results(folder)
    for run, figures in zip([*runs, *suites.minima(runs)], [ours, primal, dual, fit(9, 100)], strict=True):
        results.add(run, figures, {})
    return verdicts.Race.of(Results(folder), CASE)


def fit(seconds, objective):
    return {"seconds": seconds, "objective": objective}


def capped(seconds):
    return {"seconds": seconds, "capped": True}


@pytest.mark.parametrize(
    ("ours", "primal", "dual", "speedup", "target"),
    [
        (fit(1, 100), fit(8, 100.05), fit(4, 100.05), "4.0x", "**missed**"),
        (fit(1, 100), fit(8, 100.05), fit(4, 101), "8.0x", "met"),
        (fit(1, 100.02), fit(8, 100), fit(8, 100), "8.0x", "**missed**: not converged"),
        (fit(1, 100), capped(6), capped(6), "> 6.0x", "met"),
        (fit(2, 100), capped(6), capped(6), "> 3.0x", "not shown"),
        (capped(1), fit(8, 100), fit(8, 100), "–", "**missed**: not converged"),
    ],
)
def test_a_time_counts_only_with_its_objective(tmp_path, ours, primal, dual, speedup, target):
    outcome = race(tmp_path, ours, primal, dual)
    assert (outcome.columns()["speed-up"], outcome.verdict(5)) == (speedup, target)


def test_the_exponent_of_a_power_law():
    assert verdicts.exponent([10, 30, 100], [2e3, 54e3, 2e6]) == pytest.approx(3)


@pytest.mark.parametrize(
    "published", [PAGE, ROOT / "docs/many-classes.md", ROOT / "docs/workers.md"], ids=lambda page: page.name
)
def test_the_page_shows_the_stored_results(tmp_path, published):
    page = shutil.copy(published, tmp_path / "page.md")
    report.write(page, Results(ROOT / "benchmarks/results"))
    assert page.read_bytes() == published.read_bytes(), "run `python -m benchmarks report`"


def test_without_results_no_figure_is_shown_and_the_prose_stays(tmp_path):
    page = shutil.copy(PAGE, tmp_path / "page.md")
    report.write(page, Results(tmp_path))
    before, after = (path.read_text(encoding="utf-8") for path in [PAGE, page])
    assert " s |" in before and " s |" not in after
    assert report.MARKED.sub("", after) == report.MARKED.sub("", before)
