"""A notation holds for all partitions, and for rows that come later."""

import dask.dataframe as dd
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mclogit_dask import TableEncoder
from tests.preprocessing.support import DAYS


def test_new_rows_are_read_in_the_notation_of_the_training_rows():
    train = pd.DataFrame({"mass": ["1,5 kg", "2.000,5 kg"], "day": ["28/11/2023", "02/01/1999"]})
    encoder = TableEncoder().fit(train)
    written = encoder.transform(pd.DataFrame({"mass": ["1.200 kg"], "day": ["04/03/2024"]}))
    assert_array_equal(written, encoder.transform(pd.DataFrame({"mass": [1200], "day": [DAYS[1]]})))
    with pytest.raises(ValueError, match="'3 g' is not in 'kg'"):
        encoder.transform(train.assign(mass="3 g"))


def test_one_partition_settles_the_notation_of_all():
    frame = pd.DataFrame({"pay": ["1,200", "2,400", "3,100", "7,5"], "day": ["01/02/2024"] * 3 + ["13/02/2024"]})
    lazy = TableEncoder().fit_transform(dd.from_pandas(frame, 4))
    typed = pd.DataFrame({"pay": [1.2, 2.4, 3.1, 7.5], "day": pd.to_datetime(frame["day"], dayfirst=True)})
    assert_allclose(lazy.compute(), TableEncoder().fit_transform(typed), atol=1e-6)
