"""Residuals of one shape, whose scale depends on the row."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.tree import DecisionTreeRegressor

from .quantile_forest import QuantileForest, Sample, sample_quantiles

TREES, LEAST_LEAF, MOST_LEAVES = 16, 15, 50
# A row's size is the mean of these quantiles of its neighbours' absolute residuals.
SIZE_LEVELS = np.array([0.3, 0.5, 0.7, 0.85])
# Added to every size, as a share of the mean absolute residual, so that none is 0.
LEAST_SIZE = 0.02
POWERS = np.linspace(0, 1.2, 13)


@dataclass(frozen=True)
class ScaledResiduals:
    """A row's scale is its size in a forest, to a ``power`` that is near 0 if the sizes predict nothing.

    ``scaled`` has the training rows' residuals over the scales that they get from other rows.
    """

    sizes: QuantileForest
    power: float
    scaled: NDArray[np.float64]
    counts: NDArray[np.float64]

    @classmethod
    def fit(
        cls, inputs: NDArray[np.float32], residuals: Sample, tried: int, rng: np.random.Generator
    ) -> Self:
        """Each split tries ``tried`` columns."""
        absolute, counts = np.abs(residuals.values), residuals.counts
        # Random cuts would blur an edge between quiet and noisy rows, so these trees seek the best cut.
        leaf = max(LEAST_LEAF, len(inputs) // (2 * MOST_LEAVES))
        learner = DecisionTreeRegressor(min_samples_leaf=leaf, max_features=tried)
        sample = residuals._replace(values=absolute)
        forest = QuantileForest.grow(learner, inputs, rankdata(absolute), sample, TREES, rng)
        sizes = _relative_sizes(forest, inputs, residuals.units)

        # The likeliest power under Laplace noise, with the largest residuals clipped.
        scales = sizes ** POWERS[:, None]
        relative = absolute / scales
        relative = np.minimum(relative, np.quantile(relative, 0.98, axis=1, keepdims=True))
        losses = (relative @ counts) * np.exp(np.log(scales) @ counts / counts.sum())
        best = losses.argmin()
        return cls(forest, float(POWERS[best]), residuals.values / scales[best], counts)

    def quantiles(self, inputs: NDArray[np.float32], levels: NDArray, own: NDArray | None) -> NDArray:
        """As in `QuantileForest.quantiles`."""
        scales = _relative_sizes(self.sizes, inputs, own) ** self.power
        return scales[:, None] * sample_quantiles(self.scaled, self.counts, levels)


def _relative_sizes(forest: QuantileForest, inputs: NDArray, own: NDArray | None) -> NDArray[np.float64]:
    typical = np.minimum(forest.values, np.quantile(forest.values, 0.98)).mean()
    sizes = forest.quantiles(inputs, SIZE_LEVELS, own).mean(axis=1)
    return sizes / (typical or forest.values.mean() or 1) + LEAST_SIZE
