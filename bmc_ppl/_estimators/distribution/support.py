"""The outcome's bounds, and the values at which it piles up."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

# Fewer rows than this at a value, or pressing on zero, may be chance.
LEAST_ROWS = 3
LEAST_SHARE = 0.05


@dataclass(frozen=True)
class Support:
    """``masses`` are those of zero and the outcome's two ends that many rows hold. Such ends are ``bounds``.

    An outcome that was never negative has a ``floor`` of 0. It is lifted for a row beyond the data whose
    trend falls below ``floor_holds_above``, which is minus infinity if the outcome presses against zero.
    """

    masses: NDArray[np.float64]
    bounds: NDArray[np.float64]
    floor: float
    floor_holds_above: float

    @classmethod
    def fit(cls, y: NDArray, mean: NDArray, noise: float) -> Self:
        """``mean`` is NaN in rows without a held-out prediction, and ``noise`` is its typical error."""
        ends, values = np.array([y.min(), y.max()]), np.unique([y.min(), 0.0, y.max()])
        rows = (y == values[:, None]).sum(axis=1)
        common = (rows >= LEAST_SHARE * len(y)) | ((values == 0) & (y.min() == 0))
        masses, held = values[common & (rows >= LEAST_ROWS)], np.isfinite(mean)
        presses = 0 in masses or _presses_on_zero(y[held], mean[held])
        return cls(
            masses,
            np.where(np.isin(ends, masses), ends, [-np.inf, np.inf]),
            0.0 if y.min() >= 0 else -np.inf,
            -np.inf if presses else float(mean[held].min() - 2 * noise),
        )

    def floors(self, beyond: NDArray[np.bool_], trend: NDArray) -> NDArray[np.float64]:
        """For rows that are ``beyond`` the data or not."""
        return np.where(beyond & (trend < self.floor_holds_above), -np.inf, self.floor)

    def with_masses(self, quantiles: NDArray, guide: NDArray) -> NDArray[np.float64]:
        """Put ``quantiles`` at each mass where the quantiles ``guide`` are at it, and else on their side."""
        for mass in self.masses:
            low, high = np.where(guide >= mass, mass, -np.inf), np.where(guide <= mass, mass, np.inf)
            quantiles = np.clip(quantiles, low, high)
        return quantiles


def _presses_on_zero(y: NDArray, mean: NDArray) -> bool:
    """Whether zero is a bound of the outcome, which has not merely happened to stay above it."""
    residuals, count = y - mean, len(y)
    would_be_negative = np.searchsorted(np.sort(residuals), -mean).mean()
    sizes, places = ((rankdata(values) - (count + 1) / 2) / count for values in (np.abs(residuals), mean))
    # Spearman's correlation, in standard errors.
    noise_shrinks_with_mean = 12 * (sizes @ places) / np.sqrt(count) > 3
    return bool(would_be_negative >= LEAST_ROWS or noise_shrinks_with_mean)
