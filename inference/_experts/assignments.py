"""Keep each expert's sums up to date as rows are reassigned."""

import numpy as np
from numba import uint64

from bmc_ppl.inference._core import Matrix, compiled

from .arrays import Assignments, Rows


@compiled
def assign(row: int, expert: int, assignments: Assignments, rows: Rows) -> None:
    labels, sums, counts = assignments
    columns, values, entries = rows.columns, rows.values, uint64(rows.columns.shape[1])
    for label, sign in ((labels[row], -1), (expert, 1)):
        if label >= 0:
            k, i = uint64(label), uint64(row)
            for a in range(entries):
                value, column = sign * values[i, a], columns[i, a]
                counts[k, column] += sign
                for b in range(a, entries):
                    sums[k, column, columns[i, b]] += value * values[i, b]
    labels[row] = expert


@compiled
def draw_assignments(
    odds: Matrix, densities: Matrix, assignments: Assignments, rows: Rows, rng: np.random.Generator
) -> None:
    """Give each row to an expert, with a chance in proportion to ``odds * densities``."""
    experts, count = odds.shape
    left, chosen = np.zeros(count), np.zeros(count, np.int64)
    for k in range(experts):
        for i in range(count):
            left[i] += odds[k, i] * densities[k, i]
    for i in range(count):
        left[i] *= rng.random()
    for k in range(experts - 1):
        for i in range(count):
            left[i] -= odds[k, i] * densities[k, i]
            chosen[i] += left[i] > 0
    labels = assignments.labels
    for i in range(count):
        if chosen[i] != labels[i]:
            assign(i, chosen[i], assignments, rows)
