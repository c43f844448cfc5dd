"""Gradient boosting of oblivious trees, for as many rounds as the signal bears."""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bmc_ppl.inference._core import exp

from .boosting import add_trees, bin_edges, compact, to_bins
from .stopping import Steps, Stopped

TREES_PER_STEP = 20
# A tree's splits are chosen on half of the rows, but at most this many. Its leaves use them all.
MOST_SEARCHED = 20_000
# Each search sees a column on a grid of about this many bins, placed at random among its 255.
COARSE_BINS = 32
# Bounds the time on long tables.
MOST_ROW_VISITS = 400_000_000
# Bound a run's size where classes are many: its leaves hold this many values a row, within these limits.
VALUES_PER_ROW, LEAF_VALUES = 120, (100_000, 500_000)


class StoppedBoosting(Stopped):
    """A member of the default library.

    A node's Newton step is shrunk towards its parent's by ``penalty`` rows, so that depth costs little where
    rows are few. With many classes, a tree's splits follow one random contrast of them.
    """

    def __init__(
        self,
        rounds: int = 1000,
        depth: int = 6,
        rate: float = 0.08,
        penalty: float = 10.0,
        classify: bool = False,
        codes: int = 0,
        random_state: int | None = None,
    ) -> None:
        self.rounds = rounds
        self.depth = depth
        self.rate = rate
        self.penalty = penalty
        self.classify = classify
        self.codes = codes
        self.random_state = random_state

    def _steps(
        self,
        inputs: NDArray,
        line: NDArray,
        targets: NDArray,
        weights: NDArray,
        aside: tuple[NDArray, NDArray],
        rng: np.random.Generator,
    ) -> Steps:
        X, new = inputs, aside[0]
        (rows, width), outputs = X.shape, targets.shape[1]
        edges = bin_edges(X, bins=255)
        binned, bins = to_bins(X, edges), np.isfinite(edges).sum(axis=1) + 1
        start = self._start(targets, weights)
        scores, new_scores = np.tile(start[:, None], rows), np.tile(start, (len(new), 1))
        values = int(np.clip(VALUES_PER_ROW * rows, *LEAF_VALUES))
        rounds = min(self.rounds, MOST_ROW_VISITS // rows, values // (outputs << self.depth))
        # A short, wide table can afford to try more of its columns, and its signal may lie in few.
        tried = math.ceil(min(0.6 * width, max(2.5 * math.sqrt(width), min(0.3 * width, 40_000 / rows))))
        sizes = (TREES_PER_STEP, self.depth, tried, min((rows + 1) // 2, MOST_SEARCHED))
        by_output = targets.T.copy()
        trees: list[tuple[NDArray, NDArray, NDArray]] = []
        for _ in range(max(rounds // TREES_PER_STEP, 1)):
            columns, cuts, leaves = _grow(
                binned, bins, by_output, weights, scores, self.classify, sizes, self.rate, self.penalty, rng
            )
            trees = [*trees, (columns, edges[columns, cuts].astype(np.float32), compact(leaves))]
            add_trees(new, *trees[-1], scores=new_scores)
            yield new_scores, (start, trees)

    def _kept(self, state: Any) -> Any:
        start, trees = state
        return start, *map(np.concatenate, zip(*trees, strict=True))

    def _scores(self, state: Any, inputs: NDArray, line: NDArray) -> NDArray:
        start, columns, thresholds, leaves = state
        return add_trees(inputs, columns, thresholds, leaves, np.tile(start, (len(inputs), 1)))


@njit(nogil=True, cache=True, error_model="numpy")
def _grow(
    binned: NDArray,
    bins: NDArray,
    targets: NDArray,
    weights: NDArray,
    scores: NDArray,
    classify: bool,
    sizes: tuple[int, int, int, int],
    rate: float,
    penalty: float,
    rng: Any,
) -> tuple[NDArray, NDArray, NDArray]:
    """Add trees to the (outputs, rows) scores. Return their columns, cuts and leaves."""
    trees, depth, tried, searched = sizes
    outputs, rows = scores.shape
    columns, cuts = np.zeros((trees, depth), np.intp), np.zeros((trees, depth), np.intp)
    leaves = np.zeros((trees, 2**depth, outputs))
    gradient, curvature = np.empty((outputs, rows)), np.empty((outputs, rows))
    chosen, node = np.empty(searched, np.uint32), np.empty(searched, np.uint32)
    moments, leaf = np.empty(searched, np.complex64), np.empty(rows, np.uint8)
    histogram = np.empty((COARSE_BINS + 2) << (depth - 1), np.complex64)
    order, contrast = np.arange(len(binned)), np.ones(outputs)
    for tree in range(trees):
        unit = _differentiate(scores, targets, weights, classify, gradient, curvature)
        for k in range(outputs if outputs > 1 else 0):
            contrast[k] = rng.random() - 0.5
        for i in range(searched):
            row = min(int((i + rng.random()) * (rows / searched)), rows - 1)
            slope, mass = 0.0, 0.0
            for k in range(outputs):
                slope += contrast[k] * gradient[k, row]
                mass += curvature[k, row]
            chosen[i], moments[i] = row, complex(slope, mass / outputs)
        leaf[:] = 0
        for level in range(depth):
            for i in range(searched):
                node[i] = leaf[chosen[i]]
            best = -1.0
            for place in range(tried):
                other = place + int(rng.random() * (len(order) - place))
                order[place], order[other] = order[other], order[place]
                column, chance = order[place], rng.random()
                gain, cut = _best_cut(
                    binned[column],
                    bins[column],
                    chance,
                    chosen,
                    node,
                    level,
                    moments,
                    penalty * unit,
                    histogram,
                )
                if gain > best:
                    best, columns[tree, level], cuts[tree, level] = gain, column, cut
            values, last = binned[columns[tree, level]], np.uint8(cuts[tree, level])
            for row in range(rows):
                leaf[row] = 2 * leaf[row] + (values[row] > last)
        for k in range(outputs):
            steps = _leaf_steps(leaf, depth, gradient[k], curvature[k], penalty * unit)
            for place in range(2**depth):
                leaves[tree, place, k] = rate * (
                    min(max(steps[place], -8.0), 8.0) if classify else steps[place]
                )
            for row in range(rows):
                scores[k, row] += leaves[tree, leaf[row], k]
    return columns, cuts, leaves


@njit(nogil=True, cache=True, error_model="numpy")
def _differentiate(
    scores: NDArray, targets: NDArray, weights: NDArray, classify: bool, gradient: NDArray, curvature: NDArray
) -> float:
    """Fill in the log likelihood's derivatives. Return the curvature of an uncertain row."""
    outputs, rows = scores.shape
    total = np.full(rows, 1.0 if outputs == 1 else 0.0)
    for k in range(outputs if classify else 0):
        for row in range(rows):
            gradient[k, row] = exp(scores[k, row])
            total[row] += gradient[k, row]
    for k in range(outputs):
        for row in range(rows):
            mean = gradient[k, row] / total[row] if classify else scores[k, row]
            gradient[k, row] = weights[row] * (targets[k, row] - mean)
            curvature[k, row] = weights[row] * (mean * (1 - mean) if classify else 1.0)
    return 0.25 / outputs if classify else 1.0


@njit(nogil=True, cache=True, error_model="numpy", fastmath=True)
def _best_cut(
    column: NDArray,
    bins: int,
    chance: float,
    rows: NDArray,
    node: NDArray,
    level: int,
    moments: NDArray,
    penalty: float,
    histogram: NDArray,
) -> tuple[float, int]:
    """The best score of a cut on a coarse grid, summed over a level's nodes, and the last bin to its left.

    A row's gradient and curvature are the parts of one complex number, so that one addition counts both.
    """
    shift = 0
    while bins > COARSE_BINS << shift:
        shift += 1
    offset, nodes = int(chance * (1 << shift)), 1 << level
    last = (bins - 1 + offset) >> shift
    histogram[: (last + 1) * nodes] = 0
    for i in range(len(rows)):
        histogram[np.uint32((((column[rows[i]] + offset) >> shift) << level) + node[i])] += moments[i]
    for cell in range(nodes, (last + 1) * nodes):
        histogram[np.uint32(cell)] += histogram[np.uint32(cell - nodes)]
    best, best_cut, prior = 0.0, bins - 1, np.float32(penalty)
    for cut in range(last):
        gain = np.float32(0.0)
        for place in range(nodes):
            left = histogram[np.uint32(cut * nodes + place)]
            right = histogram[np.uint32(last * nodes + place)] - left
            gain += left.real * left.real / (left.imag + prior) + right.real * right.real / (
                right.imag + prior
            )
        if gain > best:
            best, best_cut = float(gain), ((cut + 1) << shift) - offset - 1
    return best, best_cut


@njit(nogil=True, cache=True, error_model="numpy")
def _leaf_steps(leaf: NDArray, depth: int, gradient: NDArray, curvature: NDArray, penalty: float) -> NDArray:
    """Newton steps, each shrunk towards its parent's. Node n has the children 2n and 2n + 1."""
    first = 2**depth
    slope, mass, step = np.zeros(2 * first), np.zeros(2 * first), np.zeros(2 * first)
    for row in range(len(leaf)):
        slope[first + leaf[row]] += gradient[row]
        mass[first + leaf[row]] += curvature[row]
    for node in range(2 * first - 1, 1, -1):
        slope[node // 2] += slope[node]
        mass[node // 2] += mass[node]
    for node in range(1, 2 * first):
        step[node] = (slope[node] + penalty * step[node // 2]) / (mass[node] + penalty)
    return step[first:]
