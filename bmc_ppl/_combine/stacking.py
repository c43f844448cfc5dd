"""Stacking weights (Yao et al. 2018), and what they would be without each row.

ArviZ's take neither gaps nor row weights. Here Newton's method maximises the pool's log score under a
vanishing barrier, as if each member alone explained a millionth of a row. Steps are relative: w(1 + step).
"""

import numpy as np
from numpy.typing import NDArray

from .model import Scored
from .weighting import among

BARRIERS = (1.0, 1e-2, 1e-4, 1e-6)
# One Newton step is off by about the square of a row's leverage.
SMALL_LEVERAGE, LARGE_LEVERAGE = 0.02, 0.2
# Rows x members² x refits that are spent on rows between those two.
REFIT_WORK = 2e7


def stacking_weights(rows: Scored, counts: NDArray | None = None) -> NDArray:
    counts, members = rows.counts if counts is None else counts, rows.density.shape[1]
    weights, present = np.full(members, 1 / members), _present(rows)

    def objective(weights: NDArray, barrier: float) -> float:
        return counts @ np.log(rows.density @ weights / (present @ weights)) + barrier * np.log(weights).sum()

    for barrier in BARRIERS:
        value = objective(weights, barrier)
        for _ in range(100):
            slopes = _slopes(rows.density, present, weights)
            gradient = counts @ slopes + barrier * (1 - members * weights)
            step = np.linalg.solve(_curvature(slopes, counts, weights, barrier), gradient)
            if gradient @ step < 1e-2 * barrier:
                break
            length = 0.99 / max(0.99, -step.min())
            for _ in range(30):
                trial = weights * (1 + length * step)
                trial /= trial.sum()
                if (better := objective(trial, barrier)) > value:
                    break
                length /= 2
            else:
                break
            weights, value = trial, better
    return weights


def left_out_stacking_weights(rows: Scored) -> NDArray:
    """(rows, members). Rows of high leverage are refitted, and the rest take one Newton step."""
    weights = stacking_weights(rows)
    slopes = _slopes(rows.density, _present(rows), weights)
    steps = -rows.removed[:, None] * (
        slopes @ np.linalg.inv(_curvature(slopes, rows.counts, weights, BARRIERS[-1]))
    )
    leverage = -(steps * slopes).sum(axis=1)
    steps /= 1 - np.minimum(leverage, LARGE_LEVERAGE)[:, None]
    overshoot = np.maximum(1, -steps[:, weights > 1e-4].min(axis=1))
    moved = weights * np.maximum(1 + steps / overshoot[:, None], 1e-6)
    moved /= moved.sum(axis=1, keepdims=True)

    # Leaving a row out may also bring in a member of weight 0, so count those members' leverage too.
    free = slopes / np.maximum(np.sqrt(rows.counts @ slopes**2), 1e-300)
    inverse = np.linalg.pinv((free.T * rows.counts) @ free, rcond=1e-9, hermitian=True)
    reach = rows.removed * ((free @ inverse) * free).sum(axis=1)
    doubtful = np.flatnonzero(reach > SMALL_LEVERAGE)
    affordable = int(min(300, REFIT_WORK / (slopes.size * len(weights))))
    refitted = np.union1d(
        doubtful[np.argsort(-reach[doubtful])[:affordable]], np.flatnonzero(leverage > LARGE_LEVERAGE)
    )
    for row in refitted:
        counts = rows.counts.copy()
        counts[row] -= rows.removed[row]
        moved[row] = stacking_weights(rows, counts)
    return among(moved, rows.present)


def _present(rows: Scored) -> NDArray:
    """One row stands for all where there are no gaps."""
    return (rows.present[:1] if rows.present.all() else rows.present).astype(float)


def _slopes(density: NDArray, present: NDArray, weights: NDArray) -> NDArray:
    """Each row's gradient: the members' shares of its density, less their weights in it."""
    slopes = density / (density @ weights)[:, None]
    slopes -= present / (present @ weights)[:, None]
    slopes *= weights
    return slopes


def _curvature(slopes: NDArray, counts: NDArray, weights: NDArray, barrier: float) -> NDArray:
    """Minus the Hessian, or with gaps an estimate of it. The last term keeps the weights' sum."""
    centring = np.eye(len(weights)) - weights
    return (slopes.T * counts) @ slopes + barrier * centring.T @ centring + np.outer(weights, weights)
