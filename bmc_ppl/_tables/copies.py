"""Tell copies of an observation from independent observations."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .columns import MANY_LEVELS

LEAST_REPEATS = 3


def discount_copies(
    X: NDArray, y: NDArray, row_weights: NDArray, categorical: tuple[int, ...]
) -> tuple[NDArray[np.float64], float]:
    """Row weights under which no observation counts more than once, and an observation's mean weight.

    Row weights and bootstrap samples repeat both ``X`` and ``y``. A marginal likelihood takes that as
    proof that there is no noise, and interpolates. So rows with the same inputs are one observation if
    their targets all agree. The exception is discrete inputs repeated several times, where a target
    that never varies is what it seems.
    """
    place, places = pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(X), index=False))
    weights, observations = np.bincount(place, row_weights), np.ones(len(places))
    if weights.mean() >= LEAST_REPEATS:
        numeric = (column for i, column in enumerate(X.T) if i not in categorical)
        if all(len(pd.unique(column)) <= MANY_LEVELS for column in numeric):
            return row_weights, 1.0
    if len(places) < len(y):
        targets = pd.Series(y).groupby(place).nunique().to_numpy()
        observations = np.where(targets > 1, np.maximum(weights, targets), 1)
    copies = float(weights.sum() / observations.sum())
    return row_weights * np.minimum(1 / copies, observations / weights)[place], copies
