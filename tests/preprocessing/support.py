"""Small tables and short cuts that the tests of preprocessing share."""

import datetime

import pandas as pd
import pyarrow as pa
from scipy import sparse

from mclogit_dask import TableEncoder
from mclogit_dask.preprocessing.kinds import kind_from_notation
from mclogit_dask.preprocessing.notation import Conventions, Notation, settle_notations

N = 60
DAYS = [datetime.datetime(2023, 11, 28), datetime.datetime(2024, 3, 4), datetime.datetime(1999, 1, 2)]


def column(values, name="c"):
    return pd.DataFrame({name: values})


def cycle(*values):
    return [values[i % len(values)] for i in range(N)]


def features(encoder, frame):
    X = encoder.transform(frame)
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=encoder.get_feature_names_out())


def kind_of(cells):
    return kind_from_notation("c", pa.array(cells, pa.string()), is_typed=False)


def parsed(cells, kind="numeric", likely_mark=".", **said):
    cells = pa.array(cells, pa.string())
    notations = settle_notations({"c": cells}, {"c": kind}, Conventions(Notation(**said), likely_mark))
    return notations.get("c", Notation()).parse(cells, kind).to_pylist()


def encoded(values, **settings):
    return TableEncoder(**settings).fit_transform(pd.DataFrame({"c": values}))
