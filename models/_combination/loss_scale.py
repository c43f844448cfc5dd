"""The scale on which a pinball loss stands for a log likelihood.

A loss is no likelihood, so the spread of its generalised posterior is arbitrary until its scale is set. With
``H`` the loss's curvature in the weights and ``J`` its gradient's variance, the best weights vary between
data sets by ``inv(H) J inv(H)``, and the posterior's covariance is ``scale inv(H)``. They agree, on average
over directions, when the scale is the mean eigenvalue of ``inv(H) J``.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

# Members x levels x rows. Beyond this, evenly spaced rows stand for the rest.
MOST_VALUES = 1_000_000
LEAST_ROWS = 1000
# The estimate is averaged with the mean loss, as if that came from this many rows. They are equal for
# calibrated Normal quantiles at evenly spaced levels.
PRIOR_ROWS = 10


def loss_scale(
    errors: NDArray, widths: NDArray, mask: NDArray, counts: NDArray, levels: NDArray
) -> tuple[float, float]:
    """The scale, and a row's mean loss near the best weights.

    A member's centre less the outcome is ``errors``, (rows, members). Its quantiles less its centre are
    ``widths``, (rows, members, levels). Both are 0 where ``mask`` is False.
    """
    rows = np.flatnonzero((counts > 0) & mask.any(axis=1))
    rows = rows[:: 1 + len(rows) // max(LEAST_ROWS, MOST_VALUES // widths[0].size)]
    errors, widths, mask, shares = errors[rows], widths[rows], mask[rows], counts[rows] / counts[rows].sum()

    def pooled(position: NDArray) -> tuple[NDArray, NDArray]:
        """The pooled quantiles less the outcome, and their derivatives by the log weights and log spread."""
        local = softmax(np.where(mask, position[:-1], -np.inf), axis=1)
        stretched = np.exp(position[-1]) * widths
        each = errors[..., None] + stretched
        excess, width = (np.einsum("rm,rml->rl", local, values) for values in (each, stretched))
        return excess, np.concatenate([local[..., None] * (each - excess[:, None]), width[:, None]], axis=1)

    def mean_loss(excess: NDArray) -> float:
        return float(shares @ (excess * ((excess > 0) - levels)).mean(axis=1))

    def gradients(excess: NDArray, slopes: NDArray) -> NDArray:
        return np.einsum("rl,rml->rm", (excess > 0) - levels, slopes) / len(levels)

    def objective(position: NDArray) -> tuple[float, NDArray]:
        excess, slopes = pooled(position)
        loss = mean_loss(excess) + 1e-300
        return np.log(loss), shares @ gradients(excess, slopes) / loss

    start = np.zeros(mask.shape[1] + 1)
    if not len(rows) or not mean_loss(pooled(start)[0]):
        return 1.0, 1.0
    bounds = [(-6, 6)] * mask.shape[1] + [(-1, 1)]
    best = minimize(objective, start, jac=True, bounds=bounds, options={"maxfun": 20, "ftol": 1e-4}).x
    excess, slopes = pooled(best)
    loss = mean_loss(excess) or mean_loss(pooled(start)[0])

    # Each level's curvature is the density of its errors at 0, here from a kernel of Silverman's width.
    bandwidth = 3 * loss * (shares @ shares) ** 0.2
    density = np.exp(-((excess / bandwidth) ** 2) / 2) / (bandwidth * np.sqrt(2 * np.pi))
    root = slopes * np.sqrt(shares[:, None] * density / len(levels))[:, None]
    curvature, by_row = np.tensordot(root, root, axes=([0, 2], [0, 2])), gradients(excess, slopes)
    by_row -= shares @ by_row
    variance = by_row.T @ (shares[:, None] * by_row)

    total, directions = _relative_trace(curvature, variance)
    if directions > 1:  # The spread's share is taken out, since the weights are what people read.
        spread, own = _relative_trace(curvature[-1:, -1:], variance[-1:, -1:])
        total, directions = total - spread, directions - own
    seen = 1 / (shares @ shares) if directions else 0.0
    return (seen * total / max(directions, 1) + PRIOR_ROWS * loss) / (seen + PRIOR_ROWS), loss


def _relative_trace(curvature: NDArray, variance: NDArray) -> tuple[float, int]:
    """The trace of ``inv(curvature) variance`` over the directions that have curvature, and their number."""
    values, vectors = np.linalg.eigh(curvature)
    kept = values > 1e-6 * values[-1]
    return float((((variance @ vectors) * vectors).sum(axis=0)[kept] / values[kept]).sum()), int(kept.sum())
