"""Choose the prior and noise variances that maximise the marginal likelihood."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.lapack import dtrtri

from .kalman import update_from_sums
from .summary import Summary

# Noise-free targets need a floor under the noise variance, as a share of the largest prior variance.
# A few rows cannot show that it is tiny, and with very many rounding error would swamp the prior.
FLOOR_TIMES_ROWS, FLOOR_PER_ROW = 1e-4, 1e-14
# Bounds on a group's prior variance, in units of the variance of the targets.
LEAST_SHARE, MOST_SHARE = 1e-14, 1e3
# The variance of a group's half-normal prior, in the same units. A trend needs about fifty.
PRIOR_SHARE = 100


@dataclass(frozen=True, eq=False)
class Evidence:
    """Variances, and the log marginal likelihood and posterior mean that they give.

    ``determined`` is the effective number of each group's weights that the data determine.
    """

    variances: NDArray
    noise: float
    log_likelihood: float
    mean: NDArray
    determined: NDArray


def maximise_evidence(
    summary: Summary,
    groups: NDArray,
    variances: NDArray | None = None,
    noise: float | None = None,
    *,
    learn_variances: bool = True,
    learn_noise: bool = True,
    priors: bool = False,
    tolerance: float = 0.01,
    iterations: int = 50,
) -> Evidence:
    """Iterate MacKay's fixed-point equations, for zero-mean weights with one variance a group.

    A group's variance becomes its weights' sum of squares over the number of them that the data
    determine; the noise becomes the residual sum of squares over the rows that are left.

    On few rows that often puts a variance at 0. With ``priors``, it is the mode in the logarithms under wide
    priors that are flat in a group's standard deviation, and rise in proportion to the noise's.
    """
    count, rows = groups.max() + 1, summary.rows
    seen = np.flatnonzero(summary.gram.diagonal())
    gram, moment, group = summary.gram[np.ix_(seen, seen)], summary.moment[seen], groups[seen]
    # Constant targets have no scale of their own.
    spread = summary.squares / rows or np.finfo(float).eps ** 2
    unit = spread * rows / np.bincount(group, gram.diagonal(), count)
    variances = unit / (2 * count) if variances is None else variances
    noise = spread / 2 if noise is None else noise

    floor = spread * max(FLOOR_TIMES_ROWS / max(rows, 1), FLOOR_PER_ROW * rows)
    previous = -np.inf
    for _ in range(iterations):
        if learn_noise:
            noise = max(noise, floor * (variances / unit).max())
        # Dividing both variances by the noise leaves the posterior mean as it is.
        ratio = variances[group] / noise
        posterior = update_from_sums(np.zeros(len(seen)), np.sqrt(ratio), gram, moment)
        squares = np.bincount(group, posterior.mean**2, count)
        penalty = squares @ (noise / variances)
        residual = max(summary.squares - posterior.mean @ moment - penalty, 0.0)
        log_likelihood = -0.5 * (rows * np.log(2 * np.pi * noise) + (residual + penalty) / noise)
        log_likelihood -= np.log(posterior.factor.diagonal()).sum()
        inverse = dtrtri(posterior.factor, lower=True, overwrite_c=True)[0]
        remaining = np.einsum("ij,ij->j", inverse, inverse)
        determined = np.maximum(np.bincount(group, 1 - remaining, count), 1e-9)
        mean = np.zeros(len(groups))
        mean[seen] = posterior.mean
        evidence = Evidence(variances, noise, log_likelihood, mean, determined)
        target, left = log_likelihood, max(rows - determined.sum(), 1e-9 * rows)
        if priors:
            shares = variances / (PRIOR_SHARE * unit)
            target += 0.5 * (np.log(shares) - shares).sum() + np.log(noise) - 0.5 * noise / spread
            squares, determined = squares + variances, determined + shares
            residual, left = residual + 2 * noise, left + noise / spread
        if abs(target - previous) < tolerance:
            break
        previous = target
        if learn_variances:
            variances = np.clip(squares / determined, LEAST_SHARE * unit, MOST_SHARE * unit)
        if learn_noise:
            noise = residual / left
    return evidence
