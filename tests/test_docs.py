"""Every example in the manual runs, and every link between its pages leads somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from mclogit_dask.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """The language and the text of each Python example and each transcript of the command, in order."""
    return re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_commands(transcript):
    """Only lines after a prompt are commands. The output beneath them varies with the machine and with Python."""
    for line in re.findall(r"^\$ (.*)", transcript, re.MULTILINE):
        program, *arguments = shlex.split(line)
        assert program == "mclogit-dask"
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert "Warning" not in result.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
@pytest.mark.thorough
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    for language, example in examples(page):
        if language == "console":
            run_commands(example)
        else:
            exec(compile(example, page.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
