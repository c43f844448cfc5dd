"""Each row's weights over the members that are present in it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._combination import PoolDraws

from .importance import log_sum_exp


def with_floor(weights: NDArray) -> NDArray:
    """Members whose weights are all 0 share equally the rows in which only they are present."""
    return np.maximum(weights, 1e-280)


def among(weights: NDArray, present: NDArray) -> NDArray:
    """Weights renormalised over the members present."""
    if present.all():
        weights = weights / weights.sum(axis=-1, keepdims=True)
        return np.broadcast_to(weights, np.broadcast_shapes(weights.shape, present.shape))
    weights = with_floor(weights) * present
    return weights / weights.sum(axis=-1, keepdims=True)


def pooled(local: NDArray, values: NDArray) -> NDArray:
    """(draws, rows or 1, members) weights times (rows, members) values, summed to (draws, rows)."""
    values = np.asarray(values, dtype=float)
    return local[:, 0] @ values.T if local.shape[1] == 1 else np.einsum("drm,rm->dr", local, values)


def averaged(local: NDArray, present: NDArray, shares: NDArray | float) -> NDArray:
    """The (rows, members) mean of renormalised weights, where draws have (draws, rows) ``shares``."""
    shares = shares / pooled(local, present)
    return present * (
        shares.T @ local[:, 0] if local.shape[1] == 1 else np.einsum("drm,dr->rm", local, shares)
    )


def mean_weights(draws: PoolDraws, covariates: Any, present: NDArray) -> NDArray:
    """Each row's posterior mean weights: NaN where no member is present."""
    if present.all():
        return draws.mean_weights(covariates, len(present))
    if draws.varying:
        draws, patterns, pattern = draws.thinned(), present, np.arange(len(present))
    else:
        packed = np.ascontiguousarray(np.packbits(present, axis=1))
        _, first, pattern = np.unique(
            packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        patterns = present[first]
    with np.errstate(divide="ignore", invalid="ignore"):
        chunks = draws.local_weights(covariates, len(patterns))
        means = [averaged(with_floor(local), patterns[chunk], 1 / len(local)) for chunk, local in chunks]
    return np.concatenate(means)[pattern]


@np.errstate(divide="ignore")
def log_score(log_density: NDArray, weights: NDArray) -> NDArray:
    """Each row's log density under the pool."""
    return log_sum_exp(np.where(np.isnan(log_density), -np.inf, log_density) + np.log(weights))
