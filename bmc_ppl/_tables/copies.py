"""Tell copies of an observation from independent observations."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from .columns import MANY_LEVELS

LEAST_REPEATS = 3
# Copies share their outcome, so inputs repeat by chance if more than this share of the repeated ones differ.
MOST_DISAGREEING = 0.2
MOST_MIXED_ROWS = 10
# A row that chance would repeat this often is not taken for a copy.
MOST_CHANCE = 0.5
LEAST_MULTIPLES = 12


def discount_copies(
    X: NDArray, y: NDArray, row_weights: NDArray, categorical: tuple[int, ...]
) -> tuple[NDArray[np.float64], float]:
    """Row weights under which no observation counts more than once, and an observation's mean weight.

    Row weights and bootstrap samples repeat both ``X`` and ``y``. A marginal likelihood takes that as
    proof that there is no noise, and interpolates. So rows with the same inputs are one observation if
    their targets all agree. The exception is discrete inputs repeated several times, where a target
    that never varies is what it seems.
    """
    place = pd.factorize(_hashes(X))[0]
    weights = np.bincount(place, row_weights)
    observations = np.ones(len(weights))
    if weights.mean() >= LEAST_REPEATS:
        numeric = (column for i, column in enumerate(X.T) if i not in categorical)
        if all(len(pd.unique(column)) <= MANY_LEVELS for column in numeric):
            return row_weights, 1.0
    if len(weights) < len(y):
        targets = pd.Series(y).groupby(place).nunique().to_numpy()
        observations = np.where(targets > 1, np.maximum(weights, targets), 1)
    copies = float(weights.sum() / observations.sum())
    return row_weights * np.minimum(1 / copies, observations / weights)[place], copies


def copy_groups(X: Any, y: NDArray, categorical: NDArray[np.bool_] | None = None) -> NDArray[np.intp] | None:
    """A number for each row, which its copies share; or None if no row has a copy.

    ``X`` is `read_features`' matrix. Rows that are equal by chance are real repeats, which a new row is as
    likely to have, and get different numbers. So equal rows are copies only where chance cannot explain them.
    """
    if sparse.issparse(X):
        X, categorical = (X @ np.random.default_rng(0).random(X.shape[1]))[:, None], None
    hashes = _hashes(X)
    if len(pd.unique(hashes)) == len(y):
        return None
    # Numbered by their values, so that the order of the rows does not matter.
    place = pd.factorize(hashes, sort=True)[0]
    outcome = pd.factorize(y)[0]
    cell = pd.factorize(place * len(y) + outcome)[0]
    if cell.max() + 1 == len(y):
        return None
    first = np.unique(cell, return_index=True)[1]
    sizes, outcomes = np.bincount(place), np.bincount(place[first])
    groups = len(y) + np.arange(len(y))
    if np.mean(outcomes[sizes > 1] > 1) <= MOST_DISAGREEING:
        # By inputs alone: without the rows that share its label, a row would be taught the opposite one.
        rare = _chance_repeats(X, place, categorical) < MOST_CHANCE
        copied = rare & ((outcomes == 1) | (sizes <= MOST_MIXED_ROWS))
        groups = np.where(copied[place], place, groups)
    if outcomes.max() > 1:
        same = _copies_among_repeats(cell, outcome[first], outcomes[place[first]])
        groups = np.where(groups < len(y), groups, len(y) + same)
    groups = pd.factorize(groups, sort=True)[0]
    return groups if groups.max() + 1 < len(y) else None


def _hashes(X: NDArray) -> NDArray[np.uint64]:
    return pd.util.hash_pandas_object(pd.DataFrame(X, copy=False), index=False).to_numpy()


def _chance_repeats(X: NDArray, place: NDArray, categorical: NDArray | None) -> NDArray[np.float64]:
    """How many of the distinct rows would equal each one, if the columns were independent."""
    distinct = X[np.unique(place, return_index=True)[1]]
    expected = np.full(len(distinct), float(len(distinct)))
    for position, column in enumerate(distinct.T):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        levels = categorical is not None and categorical[position] and len(X) >= LEAST_REPEATS * len(values)
        # A measurement that no other row has would not come up again. A category would.
        measured = len(values) > MANY_LEVELS and not levels
        shares = (np.bincount(codes) - measured) / len(distinct)
        # Gaps and zeros stand for "none", and are as common as they seem.
        for none in np.flatnonzero(np.isnan(values) | (values == 0)):
            shares[none] = np.mean(codes[place] == none)
        expected *= shares[codes]
    return expected


def _copies_among_repeats(cell: NDArray, outcome: NDArray, outcomes: NDArray) -> NDArray[np.intp]:
    """Groups within each ``cell``, of equal inputs and outcome, in a table whose inputs really repeat.

    Each cell has an ``outcome``, which is one of ``outcomes`` at its inputs.
    """
    counts, shared = np.bincount(cell), np.bincount(outcome)
    if len(shared) > MANY_LEVELS:
        by_chance = outcomes * (shared[outcome] - 1) / len(outcome) > MOST_CHANCE / 10
        measured = len(shared) > len(outcome) / 2
        size = np.where(measured & ~by_chance, counts, np.gcd.reduce(counts))
    else:
        # A class whose every row appears a multiple of k times was copied k times.
        common = np.zeros(len(shared), dtype=np.intp)
        np.gcd.at(common, outcome, counts)
        size = np.where(shared >= LEAST_MULTIPLES, common, 1)[outcome]
    turn = pd.Series(cell).groupby(cell).cumcount().to_numpy()
    return cell * len(cell) + turn // size[cell]
