"""The table of a softmax's `summary`, and the figures for the model as a whole."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr, ndtri, xlogy

CONFIDENCE = 0.95


def wald_table(estimates: np.ndarray, errors: np.ndarray, classes: np.ndarray, terms: Sequence[str]) -> pd.DataFrame:
    """A row for each (class, term) that has a standard error, with its Wald test, interval and odds ratio."""
    rows, columns = np.nonzero(errors > 0)
    estimate = estimates[rows, columns]
    error = errors[rows, columns]
    z = estimate / error
    half_width = ndtri((1 + CONFIDENCE) / 2) * error
    low = estimate - half_width
    high = estimate + half_width
    with np.errstate(over="ignore"):  # An intercept far from the data may have odds beyond any float.
        odds = {"odds_ratio": np.exp(estimate), "odds_ratio_low": np.exp(low), "odds_ratio_high": np.exp(high)}
    return pd.DataFrame(
        {
            "class": classes[rows],
            "term": np.array(terms, object)[columns],
            "coef": estimate,
            "std_err": error,
            "z": z,
            "p_value": 2 * ndtr(-abs(z)),
            "ci_low": low,
            "ci_high": high,
            **odds,
        }
    )


def likelihood_figures(
    log_likelihood: float, n_parameters: int, class_weights: np.ndarray, has_intercept: bool
) -> dict[str, float]:
    """Information criteria, and the likelihood-ratio test against the model that has only intercepts.

    A model without intercepts does not contain that one, so its test is NaN.
    """
    weight = class_weights.sum()
    null_log_likelihood = float(xlogy(class_weights, class_weights / weight).sum())
    n_intercepts = int(np.count_nonzero(class_weights)) - 1
    statistic = max(2 * (log_likelihood - null_log_likelihood), 0.0) if has_intercept else math.nan
    degrees_of_freedom = n_parameters - n_intercepts if has_intercept else math.nan
    return {
        "log_likelihood": log_likelihood,
        "null_log_likelihood": null_log_likelihood,
        "n_parameters": n_parameters,
        "aic": 2 * n_parameters - 2 * log_likelihood,
        "bic": math.log(weight) * n_parameters - 2 * log_likelihood,
        "lr_statistic": statistic,
        "lr_df": degrees_of_freedom,
        "lr_p_value": float(chdtrc(degrees_of_freedom, statistic)),
    }
