"""A quantile regression forest (Meinshausen 2006) of extremely randomised trees, kept as plain arrays."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

TREES = 48
SHARE_GROWN_ON = 0.5


class Sample(NamedTuple):
    """Rows' ``values``, how many times each ``counts``, and ``units``: groups that are left out together."""

    values: NDArray[np.float64]
    counts: NDArray[np.float64]
    units: NDArray[np.intp]


def grow(
    inputs: NDArray[np.float32], targets: NDArray, sample: Sample, leaf: int, rng: np.random.Generator
) -> tuple[dict[str, NDArray], NDArray[np.bool_]]:
    """A forest that splits on (rows, outputs) ``targets``, and the (rows, trees) that it did not grow on.

    Each tree grows on half of the units. Its leaves then hold all the rows, in the order of their values.
    """
    count = sample.units.max() + 1
    lots = rng.permuted(np.tile(np.arange(count), (TREES, 1)), axis=1)
    grown_on = (lots < SHARE_GROWN_ON * count)[:, sample.units]
    learner = ExtraTreeRegressor(
        min_samples_leaf=leaf, random_state=np.random.RandomState(rng.integers(2**31))
    )
    with config_context(skip_parameter_validation=True):
        trees = [
            learner.fit(inputs[rows], targets[rows], sample.counts[rows], check_input=False).tree_
            for rows in grown_on
        ]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    order = np.argsort(sample.values, kind="stable")
    leaves = np.concatenate(
        [tree.apply(inputs[order]) + root for tree, root in zip(trees, roots, strict=False)]
    )
    forest = {
        "roots": roots[:-1],
        # A node's left child is the next node, and a leaf has a negative column.
        "columns": np.concatenate([tree.feature for tree in trees]).astype(np.int8),
        # Inputs are whole numbers, so rounding down changes no comparison.
        "thresholds": np.floor(np.concatenate([tree.threshold for tree in trees])).astype(np.int16),
        "right": np.concatenate([tree.children_right for tree in trees]).astype(np.int16),
        "starts": np.append(0, np.bincount(leaves, minlength=roots[-1]).cumsum()).astype(np.int32),
        "rows": (np.argsort(leaves, kind="stable") % len(order)).astype(np.uint16),
        **{name: values[order] for name, values in sample._asdict().items()},
    }
    return forest, np.ascontiguousarray(~grown_on.T)


def forest_quantiles(
    forest: dict[str, NDArray],
    inputs: NDArray[np.float32],
    levels: NDArray,
    left_out: tuple[NDArray[np.bool_], NDArray[np.intp]] | None = None,
) -> NDArray[np.float64]:
    """(rows, levels) quantiles of the values that share a row's leaves. ``levels`` increase and hold 0.5.

    For training rows, ``left_out`` has the (rows, trees) to ask, and each row's own unit, which is ignored.
    """
    asked, own = left_out or (np.ones((len(inputs), len(forest["roots"])), bool), np.full(len(inputs), -1))
    names = ("roots", "columns", "thresholds", "right", "starts", "rows", *Sample._fields)
    arrays = (inputs, asked, own, levels, *(forest[name] for name in names))
    return _beyond_sample(*_read_leaves(*(np.require(x, requirements=["C", "W"]) for x in arrays)), levels)


def sample_quantiles(sample: Sample, levels: NDArray) -> NDArray[np.float64]:
    """The (levels,) quantiles of a whole sample, by the forest's rule."""
    order = np.argsort(sample.values, kind="stable")
    quantiles = np.empty((1, len(levels)))
    size = _read_quantiles(sample.values[order], sample.counts[order], np.array(levels), quantiles[0])
    return _beyond_sample(quantiles, np.array([size]), levels)[0]


def _beyond_sample(quantiles: NDArray, sizes: NDArray, levels: NDArray) -> NDArray[np.float64]:
    """The largest of n values stands at the level n / (n + 1). Further out, tails go on as a Normal's."""
    stretch = np.abs(ndtri(levels)) / ndtri(1 - 1 / (np.maximum(sizes, 2)[:, None] + 1))
    return quantiles + np.maximum(stretch - 1, 0) * (quantiles - quantiles[:, levels == 0.5])


@njit(nogil=True, cache=True)
def _read_leaves(
    inputs: NDArray,
    asked: NDArray,
    own: NDArray,
    levels: NDArray,
    roots: NDArray,
    columns: NDArray,
    thresholds: NDArray,
    right: NDArray,
    starts: NDArray,
    rows: NDArray,
    values: NDArray,
    counts: NDArray,
    units: NDArray,
) -> tuple[NDArray, NDArray]:
    quantiles, sizes = np.empty((len(inputs), len(levels))), np.empty(len(inputs))
    shares, near, weights = np.zeros(len(values)), np.empty(len(values)), np.empty(len(values))
    for row in range(len(inputs)):
        for tree in range(len(roots)):
            if not asked[row, tree]:
                continue
            node = roots[tree]
            while columns[node] >= 0:
                below = inputs[row, columns[node]] <= thresholds[node]
                node = node + 1 if below else roots[tree] + right[node]
            total = 0.0
            for at in range(starts[node], starts[node + 1]):
                total += counts[rows[at]] * (units[rows[at]] != own[row])
            for at in range(starts[node], starts[node + 1]):
                shares[rows[at]] += (units[rows[at]] != own[row]) / total
        found = 0
        for other in range(len(values)):
            near[found], weights[found] = values[other], shares[other] * counts[other]
            found += shares[other] > 0
            shares[other] = 0.0
        if found:
            sizes[row] = _read_quantiles(near[:found], weights[:found], levels, quantiles[row])
        else:
            sizes[row] = _read_quantiles(values, counts, levels, quantiles[row])
    return quantiles, sizes


@njit(nogil=True, cache=True)
def _read_quantiles(values: NDArray, weights: NDArray, levels: NDArray, quantiles: NDArray) -> float:
    """Fill ``quantiles`` from sorted values, and return their effective number, n.

    With equal weights the i-th value stands at the level i / (n + 1), below which a new value falls with
    just that probability, however few the values are.
    """
    total = squares = 0.0
    for weight in weights:
        total += weight
        squares += weight * weight
    size = total * total / squares
    at, middle = 0, weights[0] / 2
    for place in range(len(levels)):
        wanted = total * (levels[place] * (size + 1) - 0.5) / size
        while at + 1 < len(values) and middle + (weights[at] + weights[at + 1]) / 2 <= wanted:
            middle += (weights[at] + weights[at + 1]) / 2
            at += 1
        quantiles[place] = values[at]
        if at + 1 < len(values) and wanted > middle:
            step = (weights[at] + weights[at + 1]) / 2
            quantiles[place] += (values[at + 1] - values[at]) * (wanted - middle) / step
    return size
