"""The shape and length of a Hamiltonian step, learnt from draws and their gradients."""

from dataclasses import dataclass, replace

import numpy as np

from .jit import Matrix, Vector

MAX_DENSE_SIZE = 100


@dataclass(frozen=True)
class Metric:
    """A step moves the position by ``step_size * scale * (mixing @ momentum)``. Empty mixing is the identity.

    The covariance that it stands for is the geometric mean of the draws' and the inverse of their
    gradients'. For a Gaussian each is right and their errors cancel, so few draws are needed.
    """

    step_size: float
    scale: Vector
    mixing: Matrix

    def log_density_gap(self, gradients: Matrix) -> Vector:
        """For each gradient, how far below its peak a Gaussian of this shape would have that slope."""
        force = gradients * self.scale
        return ((force @ self.mixing if len(self.mixing) else force) ** 2).sum(axis=1) / 2

    def rescaled(self, positions: Matrix, gradients: Matrix) -> "Metric":
        """Learn each element's scale, if the chain moved."""
        if not np.ptp(positions, axis=0).all():
            return self
        spread, force = positions.std(axis=0), gradients.std(axis=0)
        # A flat direction has no gradient to learn from.
        return replace(self, scale=np.sqrt(np.divide(spread, force, out=spread**2, where=force > 0)))

    def refitted(self, positions: Matrix, gradients: Matrix) -> "Metric":
        """Learn the scales and, given enough draws of few elements, the correlations."""
        metric, (draws, size) = self.rescaled(positions, gradients), positions.shape
        if metric is self or not 1 < size <= min(MAX_DENSE_SIZE, draws / 4):
            return metric
        spread, force = (
            np.cov(x, rowvar=False) + 1e-5 * np.eye(size)
            for x in (positions / metric.scale, gradients * metric.scale)
        )
        root, inverse_root = _power(force, 0.5), _power(force, -0.5)
        covariance = inverse_root @ _power(root @ spread @ root, 0.5) @ inverse_root
        return replace(metric, mixing=_power(covariance, 0.5))


def _power(symmetric: Matrix, exponent: float) -> Matrix:
    values, vectors = np.linalg.eigh(symmetric)
    return (vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T
