"""The table of a softmax's `summary`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

CONFIDENCE = 0.95


def wald_table(estimates: np.ndarray, errors: np.ndarray, classes: np.ndarray, terms: Sequence[str]) -> pd.DataFrame:
    """A row for each (class, term) that has a standard error, with its Wald test and interval."""
    from scipy.stats import norm  # Importing it takes longer than a small fit.

    rows, columns = np.nonzero(errors > 0)
    estimate = estimates[rows, columns]
    error = errors[rows, columns]
    z = estimate / error
    half_width = norm.ppf((1 + CONFIDENCE) / 2) * error
    return pd.DataFrame(
        {
            "class": classes[rows],
            "term": np.array(terms, object)[columns],
            "coef": estimate,
            "std_err": error,
            "z": z,
            "p_value": 2 * norm.sf(abs(z)),
            "ci_low": estimate - half_width,
            "ci_high": estimate + half_width,
        }
    )
