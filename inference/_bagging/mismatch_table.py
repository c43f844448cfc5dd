"""A table of the mismatch index, with its uncertainty and a reading."""

from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.base import array_stats
from numpy.typing import NDArray
from scipy.special import ndtri

from .influence import elements, influence_on, unconstrained

PROB = 0.8
# Resampling that adds less than this share of the plain variance shows nothing about the noise.
LEAST_ADDED = 0.2
# A variance that comes from fewer rows than these cannot be judged, or be called too small.
LEAST_ROWS, LEAST_ROWS_FOR_OVERCONFIDENCE = 5, 2.5
# Unless it is more than even one row adds by chance: the 95% point of a chi-square with 1 degree of freedom.
MOST_ADDED_BY_A_ROW = 3.84
# An index nearer 0 changes the standard deviation by less than an eighth.
LEAST_INDEX = 0.1
MAX_RHAT = 1.05


def mismatch_summary(trace: xr.DataTree) -> pd.DataFrame:
    """Whether the model is as sure of each parameter as the data allow.

    The index is `mismatch_index`, on the scale that PyMC samples on (a positive parameter's logarithm). It
    compares the variance that resampling adds with the plain posterior's, and is 0 where they are equal.
    Its error counts the Monte Carlo error, and the error of estimating that variance from these rows.

    Parameters
    ----------
    trace
        From `sample_bagged`, or a bagged `BNNRegressor`'s, which is summarised on its ``monitored_``.

    Returns
    -------
    pandas.DataFrame
        One line for each element of a free variable, with ``plain_sd`` and ``bagged_sd`` in its own units,
        ``index``, its standard error ``index_se``, its 80% interval ``index_lb`` to ``index_ub``, and
        ``effective_rows``, the number of equal rows or groups that would give the added variance.
        ``reading`` is "overconfident", "underconfident", "consistent", or "not applicable" and why, in
        which case the index is NaN.

    Examples
    --------
    >>> import pymc as pm
    >>> from bmc_ppl.inference import sample_bagged
    >>> with pm.Model():  # the noise is three times what the model assumes
    ...     y = pm.Normal("y", pm.Normal("mu"), 1, observed=np.random.default_rng(0).normal(0, 3, 200))
    ...     trace = sample_bagged(random_seed=0, progressbar=False)
    >>> mismatch_summary(trace).loc["mu", "reading"]
    'overconfident'
    """
    if "influence" not in trace.children:
        raise ValueError(
            "`trace` must come from `sample_bagged`, which keeps the plain draws and the rows' influence. "
            "For a trace from a `BootstrapStep`, use `mismatch_index(trace, plain)`."
        )
    names = [str(name) for name in trace["unbagged"].data_vars]
    # A network's weights mean nothing one by one, so its fit names the variables to judge it by.
    monitored = [name for name in trace["posterior"].attrs.get("monitored", "").splitlines() if name in names]
    return pd.concat([_summarise(trace, name) for name in monitored or names])


def _summarise(trace: xr.DataTree, name: str) -> pd.DataFrame:
    variable = trace["unbagged"].data_vars[name]
    plain, bagged = (unconstrained(trace, group, name) for group in ("unbagged", "posterior"))
    explained, rows = influence_on(trace, name)
    with np.errstate(all="ignore"):  # A constant has no variance, and is marked below.
        added = bagged.var(axis=(0, 1)) / plain.var(axis=(0, 1)) - 1
        monte_carlo = (_variance_error(plain) ** 2 + _variance_error(bagged) ** 2) * (1 + 1 / added) ** 2
        error = np.sqrt(monte_carlo + 1 / rows - 1 / trace["influence"].attrs["units"])
        # On few rows a resample also widens the posterior, which the share that counts explain leaves out.
        estimates = np.log([added, np.where(np.isnan(explained), added, explained / (1 - explained))])
        margin = ndtri((1 + PROB) / 2) * error
        # The index is tanh(log(added) / 2), and that logarithm's error is close to normal.
        index, low, high = np.tanh(
            np.array([estimates[0], estimates.min(0) - margin, estimates.max(0) + margin]) / 2
        )
        error = np.hypot(error, estimates[0] - estimates[1])
        mixed = array_stats.rhat(plain, chain_axis=0, draw_axis=1) if len(plain) > 1 else np.ones(len(added))
    beyond_chance = (rows >= LEAST_ROWS_FOR_OVERCONFIDENCE) | (estimates.min(0) > np.log(MOST_ADDED_BY_A_ROW))
    too_sure = (low > 0) & (index > LEAST_INDEX) & beyond_chance
    readings = {
        "not applicable: discrete": np.full(len(added), variable.dtype.kind != "f"),
        "not applicable: the chains disagree": mixed > MAX_RHAT,
        "not applicable: set by the prior, or by a noise that is far too large": ~(added > LEAST_ADDED),
        "overconfident": too_sure,
        "not applicable: set by a few rows": ~(rows >= LEAST_ROWS),
        "underconfident, or partly set by the prior": (high < -LEAST_INDEX),
    }
    reading = np.select(list(readings.values()), list(readings), "consistent")
    indices = {"index": index, "index_se": error * (1 - index**2) / 2, "index_lb": low, "index_ub": high}
    applies = ~np.strings.startswith(reading, "not applicable")
    return pd.DataFrame(
        {
            "plain_sd": elements(variable).std(axis=(0, 1)),
            "bagged_sd": elements(trace["posterior"].data_vars[name]).std(axis=(0, 1)),
            **{column: np.where(applies, values, np.nan) for column, values in indices.items()},
            "effective_rows": rows,
            "reading": reading,
        },
        _labels(variable),
    )


def _variance_error(draws: NDArray) -> NDArray:
    """The Monte Carlo error of each element's variance, as a share of it."""
    squares = (draws - draws.mean(axis=(0, 1))) ** 2
    return array_stats.mcse(squares, chain_axis=0, draw_axis=1) / squares.mean(axis=(0, 1))


def _labels(variable: xr.DataArray) -> list[str]:
    """As in ``az.summary``."""
    if variable.ndim == 2:
        return [str(variable.name)]
    labels = product(*(variable.get_index(dim) for dim in variable.dims[2:]))
    return [f"{variable.name}[{', '.join(map(str, label))}]" for label in labels]
