"""A quadratic approximation to a pool's log likelihood, fitted at the centre of the posterior.

It only shapes proposals: a poor fit costs speed, never exactness.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import one_blas_thread

from .likelihood import Design, log_likelihood

NEWTON_STEPS = 60


class Prior(NamedTuple):
    """Dirichlet on the weights, and independent Normals on the parameters. A scale of 0 fixes one."""

    concentration: NDArray[np.float64]
    mean: NDArray[np.float64]
    scale: NDArray[np.float64]

    def of_parameters(self, parameters: NDArray) -> NDArray:
        """The log density of (draws, parameters)."""
        free = self.scale > 0
        standard = (parameters - self.mean)[:, free] / self.scale[free]
        return -(standard**2 / 2 + np.log(self.scale[free] * np.sqrt(2 * np.pi))).sum(axis=1)


class Surrogate(NamedTuple):
    """With ``d = weights - centre``, the approximate log likelihood is ``slope.d - d.curvature.d / 2``.

    The free parameters are integrated out of it, and are ``location + coupling.d + spread.z``
    for ``z`` close to standard Normal.
    """

    centre: NDArray[np.float64]
    slope: NDArray[np.float64]
    curvature: NDArray[np.float64]
    order: NDArray[np.int64]  # members, heaviest first
    directions: NDArray[np.float64]  # one posterior sd long; the k-th moves only order[: k + 2]
    slope_changes: NDArray[np.float64]  # directions @ curvature
    location: NDArray[np.float64]
    coupling: NDArray[np.float64]
    spread: NDArray[np.float64]


@one_blas_thread()
def fit_surrogate(design: Design, prior: Prior, start: NDArray | None = None) -> Surrogate:
    """Expand at the mode in log-weight space, which is near the mean, and inside the simplex."""
    members = len(prior.concentration)
    # Below a half the mode lies at the boundary, though the weights' spread does not.
    barrier = np.maximum(prior.concentration, 0.5)
    free = np.flatnonzero(np.concatenate([np.ones(members), prior.scale]))
    precision = prior.scale[prior.scale > 0] ** -2.0
    start = _first_guess(design, prior, barrier) if start is None else start
    position = np.concatenate([start[:members], np.where(prior.scale > 0, start[members:], prior.mean)])
    position, gradient, hessian = _find_centre(design, prior, barrier, position, free)
    centre = position[:members]
    gradient[members:] -= precision * (position[members:] - prior.mean)[prior.scale > 0]

    covariance = np.linalg.inv(hessian[members:, members:] + np.diag(precision))
    cross = hessian[members:, :members]
    coupling = -covariance @ cross
    curvature = hessian[:members, :members] + cross.T @ coupling
    slope = gradient[:members] + coupling.T @ gradient[members:]

    order = np.argsort(-centre, kind="stable")
    basis = _tangent_basis(centre, order)
    metric = basis @ (curvature + np.diag(barrier / centre**2)) @ basis.T
    directions = np.tril(np.linalg.inv(np.linalg.cholesky(metric))) @ basis

    placed = np.eye(len(prior.scale))[:, prior.scale > 0]
    return Surrogate(
        centre,
        slope - slope @ centre,
        curvature,
        order,
        directions,
        directions @ curvature,
        position[members:] + placed @ covariance @ gradient[members:],
        placed @ coupling,
        placed @ np.linalg.cholesky(covariance),
    )


def _first_guess(design: Design, prior: Prior, barrier: NDArray) -> NDArray:
    """The best of some points between the prior's mean and the best member, who may be far ahead."""
    even, corners = barrier / barrier.sum(), np.eye(len(barrier))

    def objective(weights: NDArray) -> float:
        return log_likelihood(design, np.append(weights, prior.mean)) + barrier @ np.log(weights)

    best = max(corners, key=lambda corner: objective(corner + 1e-9 * (even - corner)))
    return np.append(
        max((best + 0.1**power * (even - best) for power in range(10)), key=objective), prior.mean
    )


def _find_centre(
    design: Design, prior: Prior, barrier: NDArray, position: NDArray, free: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Primal-dual Newton steps. Returns the position, and the likelihood's gradient and curvature there."""
    members = len(barrier)
    precision = prior.scale[prior.scale > 0] ** -2.0

    def objective(at: NDArray) -> float:
        distance = (at[members:] - prior.mean)[prior.scale > 0]
        penalty = barrier @ np.log(at[:members]) - 0.5 * precision @ distance**2
        return log_likelihood(design, at) + penalty

    dual, value, hessian = barrier / position[:members], objective(position), None
    for iteration in range(NEWTON_STEPS):
        weights, gradient = position[:members], _gradient(design, position, free)
        if hessian is None or iteration % 2 == 0:
            hessian = _curvature(design, position, free, gradient, prior)
        prior_gradient = np.concatenate(
            [barrier / weights, precision * (prior.mean - position[members:])[prior.scale > 0]]
        )
        basis = _scaled_basis(weights, prior)
        metric = basis @ (hessian + np.diag(np.concatenate([dual / weights, precision]))) @ basis.T
        step = np.linalg.solve(metric, basis @ (gradient + prior_gradient)) @ basis
        if step @ (gradient + prior_gradient) < 0.02:
            break
        dual_step = (barrier - dual * step[:members]) / weights - dual
        dual = dual + _feasible(dual, dual_step) * dual_step
        length = min(_feasible(weights, step[:members]), 2 / np.abs(step[members:]).max(initial=2.0))
        for _ in range(30):
            trial = position.copy()
            trial[free] += length * step
            if (trial_value := objective(trial)) > value:
                position, value = trial, trial_value
                break
            length /= 2
        else:
            break
    gradient = _gradient(design, position, free)
    return position, gradient, _curvature(design, position, free, gradient, prior)


def _feasible(values: NDArray, step: NDArray) -> float:
    """The share of a step, up to all of it, that keeps values clear of zero."""
    return 0.99 / max(0.99, (-step / values).max())


def _gradient(design: Design, position: NDArray, free: NDArray) -> NDArray:
    gradient = np.empty(len(position))
    log_likelihood(design, position, gradient)
    return gradient[free]


def _curvature(design: Design, position: NDArray, free: NDArray, gradient: NDArray, prior: Prior) -> NDArray:
    """Minus the Hessian within the simplex, by differences of gradients, with negative curvature removed."""
    members = len(prior.concentration)
    scale = np.concatenate([position[:members], np.ones(len(free) - members)])
    differences = np.empty((len(free), len(free)))
    for row, index in enumerate(free):
        nudged = position.copy()
        nudged[index] += 1e-7 * scale[row]
        differences[row] = (gradient - _gradient(design, nudged, free)) * scale * 1e7
    normal = np.concatenate([position[:members], np.zeros(len(free) - members)])
    tangent = np.eye(len(free)) - np.outer(normal, normal) / (normal @ normal)
    values, vectors = np.linalg.eigh(tangent @ (differences + differences.T) @ tangent / 2)
    root = vectors * np.sqrt(np.maximum(values, 0)) / scale[:, None]
    return root @ root.T


def _tangent_basis(weights: NDArray, order: NDArray) -> NDArray:
    """Each row doubles one member's weight at the cost of the heaviest."""
    basis = np.diag(weights)[order[1:]]
    basis[:, order[0]] = -weights[order[1:]]
    return basis


def _scaled_basis(weights: NDArray, prior: Prior) -> NDArray:
    members, free = len(weights), np.count_nonzero(prior.scale)
    basis = np.eye(members + free)[1:]
    basis[: members - 1, :members] = _tangent_basis(weights, np.argsort(-weights))
    return basis
