"""Pareto-smoothed importance weights that leave one row out of a posterior (Vehtari et al. 2017)."""

from collections.abc import Iterator

import numpy as np
import xarray as xr
from arviz_stats import ess
from arviz_stats.base import array_stats
from numpy.typing import NDArray

CHUNK_VALUES = 1 << 18
# ArviZ fits the tail to a fifth of few draws, and needs five there.
FEWEST_DRAWS = 25
# With more of its groups than this beyond PSIS, a member's score is no longer a held-out one.
MOST_UNRELIABLE = 0.05


def good_k(draws: int) -> float:
    return min(1 - 1 / np.log10(draws), 0.7)


def relative_efficiency(trace: xr.DataTree) -> float:
    """The mean effective sample size as a share of the draws, as ``az.loo`` takes it."""
    posterior = trace.children["posterior"].to_dataset()
    if posterior.sizes.get("chain", 1) == 1:
        return 1.0
    sizes = np.hstack([size.to_numpy().ravel() for size in ess(posterior, method="mean").data_vars.values()])
    return float(sizes.mean() / (posterior.sizes["chain"] * posterior.sizes["draw"]))


def left_out_weights(
    log_likelihood: NDArray, efficiency: float = 1.0
) -> Iterator[tuple[slice, NDArray, NDArray]]:
    """For (draws, rows) values: chunks of rows, with their (rows, draws) log weights and Pareto k values.

    Where the largest weights are all equal, as for a likelihood that no draw changes, there is no tail to
    smooth and k is 0. A row of NaN or -inf gets equal weights too.
    """
    draws, rows = log_likelihood.shape
    tail = int(3 * np.sqrt(draws / efficiency) if draws * efficiency > 225 else draws / 5)
    step = max(1, CHUNK_VALUES // draws)
    for start in range(0, rows, step):
        chunk = slice(start, min(start + step, rows))
        values = np.nan_to_num(np.ascontiguousarray(log_likelihood[:, chunk].T), neginf=0.0)
        values -= values.min(axis=1, keepdims=True)
        smooth = (values < 1e-12).sum(axis=1) < tail
        log_weights, k = np.empty_like(values), np.zeros(len(values))
        log_weights[~smooth] = -values[~smooth] - log_sum_exp(-values[~smooth])[:, None]
        if smooth.any():
            with np.errstate(all="ignore"):
                log_weights[smooth], k[smooth] = array_stats.psislw(values[smooth], r_eff=efficiency, axis=-1)
        yield chunk, log_weights, k


@np.errstate(divide="ignore")
def log_sum_exp(values: NDArray, axis: int = -1) -> NDArray:
    """SciPy's, in a third of the passes."""
    top = values.max(axis=axis, keepdims=True, initial=-np.inf)
    top[~np.isfinite(top)] = 0
    shifted = values - top
    return np.log(np.exp(shifted, out=shifted).sum(axis=axis)) + top.squeeze(axis)
