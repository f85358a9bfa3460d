import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    "name",
    [
        "clusters",
        pytest.param("sigmoids", marks=pytest.mark.slow),
        pytest.param("rare", marks=pytest.mark.slow),
        pytest.param("subsampling", marks=pytest.mark.slow),
    ],
)
def test_the_page_shows_what_the_example_measures(name):
    matplotlib = pytest.importorskip("matplotlib")
    matplotlib.use("agg")
    table = runpy.run_path(str(DOCS / "choosing.py"))[name](None)
    section = (DOCS / "choosing.md").read_text(encoding="utf-8")
    for label, measured in table.iterrows():
        rows = [line.split("|")[2:-1] for line in section.splitlines() if line.startswith(f"| {label} |")]
        assert any(list(map(float, cells)) == pytest.approx(list(measured), rel=0.02, abs=0.006) for cells in rows), (
            label
        )
