"""A pool's log likelihood and gradient under varying weights, in one compiled pass over batches of rows."""

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import compiled, exp
from bmc_ppl.models._combination import Varying

from .gate import Gate
from .likelihood import Design, add_products, multiply
from .packing import pack, part
from .pools import LINEAR, batch_likelihood

SIZES, FEATURES, OUTCOMES, COUNTS, BASIS, RUNS, BATCH_RUNS = np.arange(7)
LOWEST_LOGIT = float(Varying.LOWEST_LOGIT)


def pack_rows(design: Design, gate: Gate) -> NDArray:
    """The pool's batches, the gate's basis in the same batches, and the runs of rows that share a group."""
    batches, sums, members, width = design.features.shape
    basis = gate.basis[np.resize(design.rows, (batches, width))].transpose(0, 2, 1)
    runs = [np.empty((0, 3), dtype=np.intp)]
    for lines in gate.groups[:, design.rows]:
        starts = np.flatnonzero((np.diff(lines, prepend=-2) != 0) | (np.arange(len(lines)) % width == 0))
        runs.append(np.c_[starts, np.diff(starts, append=len(lines)), lines[starts]][lines[starts] >= 0])
    start, length, line = np.concatenate(runs)[np.concatenate(runs)[:, 0].argsort(kind="stable")].T
    pool = LINEAR if design.pool is None else design.pool
    return pack(
        [pool, design.masked, design.unit_weights, batches, sums, members, width, basis.shape[1]],
        design.features,
        design.outcomes,
        design.row_weights,
        basis,
        np.c_[start % width, start % width + length, line],
        np.searchsorted(start, width * np.arange(batches + 1)),
    )


@compiled
def gate_likelihood(
    rows: NDArray, table: NDArray, parameters: NDArray, by_table: NDArray, slopes: NDArray, scores: NDArray
) -> float:
    """For the (members, lines) ``table``. Adds the gradients to ``by_table`` and the parameters' ``slopes``.

    Unless it is empty, the (members, rows) ``scores`` gets the derivatives by each row's logits.
    """
    sizes = part(rows, SIZES)
    pool, masked, unit_weights, batches = int(sizes[0]), sizes[1] > 0, sizes[2] > 0, int(sizes[3])
    count, members, width, columns = int(sizes[4]), int(sizes[5]), int(sizes[6]), int(sizes[7])
    # For a literal True, Numba would compile the pools a second time.
    true = pool >= 0
    options = true, unit_weights, true
    all_features = part(rows, FEATURES).reshape(batches * count, members, width)
    bases = part(rows, BASIS).reshape(batches, columns, width)
    outcomes, counts = part(rows, OUTCOMES), part(rows, COUNTS)
    all_runs, batch_runs = part(rows, RUNS), part(rows, BATCH_RUNS)
    # The odds are not normalised: the last sum, of the mask or else of ones, divides the others.
    lines = count + (not masked)
    odds, sums, scratch = np.empty((members, width)), np.empty((lines, width)), np.empty((3 * lines, width))
    total = 0.0
    for batch in range(batches):
        start = batch * width
        y, features, basis = outcomes[start : start + width], all_features[batch * count :], bases[batch]
        runs = all_runs[3 * int(batch_runs[batch]) : 3 * int(batch_runs[batch + 1])]
        multiply(table, basis, odds)
        _set_odds(table, runs, odds, scratch)
        _set_sums(odds, features, count, sums)
        total += batch_likelihood(
            pool, options, sums, y, counts[start : start + width], parameters, slopes, scratch
        )
        _to_scores(odds, features, count, sums, scratch)
        add_products(odds, basis, len(y), by_table)
        _add_runs(odds, runs, by_table)
        for j in range(len(scores)):
            for i in range(len(y)):
                scores[j, start + i] = odds[j, i]
    return total


@compiled
def _set_odds(table: NDArray, runs: NDArray, logits: NDArray, scratch: NDArray) -> None:
    """Add the groups' effects to the logits, then turn those into odds against each row's highest."""
    members, width = logits.shape
    for i in range(width):
        scratch[0, i] = -np.inf
    for j in range(members):
        for run in range(0, len(runs), 3):
            effect = table[j, np.uint64(runs[run + 2])]
            for i in range(np.uint64(runs[run]), np.uint64(runs[run + 1])):
                logits[j, i] += effect
        for i in range(width):
            scratch[0, i] = max(scratch[0, i], logits[j, i])
    for j in range(members):
        for i in range(width):
            logits[j, i] = exp(max(logits[j, i] - scratch[0, i], LOWEST_LOGIT))


@compiled
def _set_sums(odds: NDArray, features: NDArray, count: int, sums: NDArray) -> None:
    members, width = odds.shape
    for k in range(len(sums)):
        for i in range(width):
            sums[k, i] = 0.0
        for j in range(members):
            if k < count:
                for i in range(width):
                    sums[k, i] += odds[j, i] * features[k, j, i]
            else:
                for i in range(width):
                    sums[k, i] += odds[j, i]


@compiled
def _to_scores(odds: NDArray, features: NDArray, count: int, by_sums: NDArray, scratch: NDArray) -> None:
    """Turn the odds into the derivatives by the logits."""
    members, width = odds.shape
    last, unmasked = len(by_sums) - 1, float(len(by_sums) - count)
    for j in range(members):
        for i in range(width):
            scratch[0, i] = unmasked * by_sums[last, i] + by_sums[0, i] * features[0, j, i]
        for k in range(1, count):
            for i in range(width):
                scratch[0, i] += by_sums[k, i] * features[k, j, i]
        for i in range(width):
            odds[j, i] *= scratch[0, i]


@compiled
def _add_runs(scores: NDArray, runs: NDArray, by_table: NDArray) -> None:
    for j in range(len(scores)):
        for run in range(0, len(runs), 3):
            total = 0.0
            for i in range(np.uint64(runs[run]), np.uint64(runs[run + 1])):
                total += scores[j, i]
            by_table[j, np.uint64(runs[run + 2])] += total
