"""Every public name has a full docstring, whose example runs."""

import doctest
import inspect

import pytest

import mclogit_dask
from mclogit_dask import plots

PUBLIC = {name: getattr(module, name) for module in (mclogit_dask, plots) for name in module.__all__}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_names_every_parameter(name):
    documented = {
        parameter
        for line in inspect.getdoc(PUBLIC[name]).splitlines()
        if not line.startswith(" ")
        for parameter in line.partition(" : ")[0].split(", ")
    }
    assert {"Parameters", "Examples", *inspect.signature(PUBLIC[name]).parameters} <= documented


@pytest.mark.parametrize("name", PUBLIC)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    runner = doctest.DocTestRunner()
    for test in doctest.DocTestFinder().find(PUBLIC[name], name, globs={}):
        runner.run(test)
    assert runner.tries > 0
    assert runner.failures == 0
