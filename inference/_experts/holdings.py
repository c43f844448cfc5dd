"""Keep each expert's sums up to date as rows change hands."""

import numpy as np
from numba import uint64

from bmc_ppl.inference._core import Matrix, compiled

from .arrays import Holdings, Rows


@compiled
def hand_over(row: int, expert: int, holdings: Holdings, rows: Rows) -> None:
    holders, sums, touches = holdings
    columns, values, entries = rows.columns, rows.values, uint64(rows.columns.shape[1])
    for holder, sign in ((holders[row], -1), (expert, 1)):
        if holder >= 0:
            k, i = uint64(holder), uint64(row)
            for a in range(entries):
                value, column = sign * values[i, a], columns[i, a]
                touches[k, column] += sign
                for b in range(a, entries):
                    sums[k, column, columns[i, b]] += value * values[i, b]
    holders[row] = expert


@compiled
def draw_holders(
    odds: Matrix, fits: Matrix, holdings: Holdings, rows: Rows, rng: np.random.Generator
) -> None:
    """Give each row to an expert, with a chance in proportion to ``odds * fits``."""
    experts, count = odds.shape
    left, chosen = np.zeros(count), np.zeros(count, np.int64)
    for k in range(experts):
        for i in range(count):
            left[i] += odds[k, i] * fits[k, i]
    for i in range(count):
        left[i] *= rng.random()
    for k in range(experts - 1):
        for i in range(count):
            left[i] -= odds[k, i] * fits[k, i]
            chosen[i] += left[i] > 0
    holders = holdings.holders
    for i in range(count):
        if chosen[i] != holders[i]:
            hand_over(i, chosen[i], holdings, rows)
