import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine

from mclogit_dask.preprocessing.giveaways import find_giveaways

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(40, size=3000)


def columns_found(table, labels):
    return [giveaway.column for giveaway in find_giveaways(table, labels)]


def test_names_codes_and_numbers_that_are_made_from_the_label_are_found():
    leaks = {
        "name": [f"makers of thing {label}" for label in LABELS],
        "finer code": [f"{label}-{row % 5}" for row, label in enumerate(LABELS)],
        "blurred": LABELS + RANDOM.random(3000) / 2,
        "nearly": pd.Categorical(np.where(np.arange(3000) % 100, LABELS, 0)),
    }
    harmless = {
        "coarser code": LABELS // 10,
        "telling": LABELS + RANDOM.normal(size=3000),
        "repeated titles": [f"maker {row % 4} of thing {label}" for row, label in enumerate(LABELS)],
        "identifier": [f"r{row}" for row in range(3000)],
        "lists": [[label] for label in LABELS],
        "nullable": pd.array([1, None, 3] * 1000),
        "empty": None,
    }
    found = find_giveaways(pd.DataFrame(harmless | leaks), LABELS)
    assert [giveaway.column for giveaway in found] == list(leaks)
    assert "'name' alone gives the label of 100.0%" in found[0].message


def test_a_constant_is_not_praised_for_guessing_the_commonest_class():
    assert columns_found(pd.DataFrame({"c": np.zeros(9000)}), np.arange(9000) < 45) == []


@pytest.mark.parametrize("n_rows", [0, 1, 12])
def test_a_few_rows_prove_nothing(n_rows):
    labels = np.arange(n_rows) % 2
    assert columns_found(pd.DataFrame({"c": labels}), labels) == []


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_measurements_raise_no_alarm(load):
    table, labels = load(return_X_y=True, as_frame=True)
    assert columns_found(table.assign(species=labels), labels) == ["species"]
    for seed in range(10):
        some = table.sample(frac=0.7, random_state=seed)
        assert columns_found(some, labels[some.index]) == []


@pytest.mark.parametrize("name", ["onet", "naics", "hs", "banking77", "mondo"])
def test_real_text_raises_no_alarm(data_folder, name):
    table = pd.read_parquet(data_folder / name / "data.parquet")
    assert columns_found(table.rename(columns={"label": "copy"}), table["label"]) == ["copy"]
