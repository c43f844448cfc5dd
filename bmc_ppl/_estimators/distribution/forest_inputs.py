"""The columns on which a regressor's distribution depends, as numbers and as ranks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.feature_selection import r_regression

# Of a wider table, these many that follow the prediction best, and these many that follow its error's size.
COLUMNS_FOR_MEAN, COLUMNS_FOR_NOISE = 40, 8
KNOTS, TOP_RANK, RANK_OF_GAP = 128, 1000, -200


@dataclass(frozen=True)
class ForestInputs:
    """``level_means`` has, by place among the ``columns``, the mean prediction at each code of a category."""

    columns: NDArray[np.intp]
    level_means: dict[int, NDArray[np.float64]]

    @classmethod
    def fit(cls, features: Any, categorical: NDArray, mean: NDArray, error_sizes: NDArray) -> Self:
        """``features`` is `read_features`' matrix."""
        columns = np.arange(features.shape[1])
        if len(columns) > COLUMNS_FOR_MEAN + COLUMNS_FOR_NOISE:
            filled = features
            if not sparse.issparse(features):
                filled = np.nan_to_num(features - pd.DataFrame(features).mean().to_numpy())
            with np.errstate(invalid="ignore"):
                by_mean, by_noise = (
                    np.argsort(-np.abs(r_regression(filled, target - target.mean())))
                    for target in (mean, error_sizes)
                )
            columns = np.union1d(by_mean[:COLUMNS_FOR_MEAN], by_noise[:COLUMNS_FOR_NOISE])
        level_means = {}
        for place in np.flatnonzero(categorical[columns]):
            codes = features[:, columns[place]]
            means = pd.Series(mean).groupby(np.where(codes >= 0, codes, -1).astype(np.intp)).mean()
            # Levels of one mean may differ in their noise, so ties are broken.
            means += 1e-9 * (np.abs(mean).max() or 1) * np.linspace(0, 1, len(means))
            level_means[int(place)] = means.reindex(range(means.index.max() + 1)).to_numpy()
        return cls(columns, level_means)

    def table(self, features: Any) -> NDArray[np.float64]:
        """The chosen columns, dense. A category that training did not have is a gap."""
        chosen = features[:, self.columns]
        table = np.array(chosen.toarray() if sparse.issparse(chosen) else chosen, dtype=float)
        for place, means in self.level_means.items():
            known = (table[:, place] >= 0) & (table[:, place] < len(means))
            table[:, place] = np.append(means, np.nan)[np.where(known, table[:, place], -1).astype(np.intp)]
        return table


def rank_knots(table: NDArray) -> list[NDArray[np.float64]]:
    """Each column's distinct quantiles."""
    present = (column[~np.isnan(column)] for column in table.T)
    return [np.unique(np.quantile(x, np.linspace(0, 1, KNOTS))) if len(x) else np.zeros(1) for x in present]


def ranks(table: NDArray, knots: list[NDArray]) -> NDArray[np.float32]:
    """Whole numbers, on which a random cut is as likely anywhere in a skewed column."""
    ranked = np.empty(table.shape, np.float32)
    for place, own in enumerate(knots):
        ranked[:, place] = np.interp(table[:, place], own, np.linspace(0, TOP_RANK, len(own))).round()
    return np.nan_to_num(ranked, nan=RANK_OF_GAP)
