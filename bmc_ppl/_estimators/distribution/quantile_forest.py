"""A quantile regression forest (Meinshausen 2006), kept as small plain arrays.

scikit-learn grows the trees. Reading them here lets a training row leave out its whole group, and lets one
forest answer from neighbourhoods of several sizes.
"""

from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor


class Sample(NamedTuple):
    """Rows' ``values``, how many times each ``counts``, and ``units``: groups that are left out together."""

    values: NDArray[np.float64]
    counts: NDArray[np.float64]
    units: NDArray[np.intp]


@dataclass(frozen=True)
class QuantileForest:
    """The nodes of all trees, each tree's depth first from its entry in ``roots``, and a sorted `Sample`.

    A leaf has a negative entry in ``columns``. A node's left child is the next node, and its ``right`` one is
    counted from the root. ``rows`` has each tree's rows leaf by leaf, and ``starts`` each node's first there.
    ``unseen`` is (units, trees): True where the tree did not grow on the unit.
    """

    roots: NDArray[np.intp]
    columns: NDArray[np.int8]
    thresholds: NDArray[np.int16]
    right: NDArray[np.int16]
    starts: NDArray[np.int32]
    rows: NDArray[np.uint16]
    values: NDArray[np.float64]
    counts: NDArray[np.float64]
    units: NDArray[np.intp]
    unseen: NDArray[np.bool_]

    @classmethod
    def grow(
        cls,
        learner: DecisionTreeRegressor,
        inputs: NDArray[np.float32],
        targets: NDArray,
        sample: Sample,
        trees: int,
        rng: np.random.Generator,
    ) -> Self:
        """Each tree splits on the ``targets`` of half of the units. Its leaves then hold all the rows.

        ``inputs`` are whole numbers. The arrays' types allow 127 columns and 16,000 rows.
        """
        count = sample.units.max() + 1
        unseen = rng.permuted(np.tile(np.arange(count), (trees, 1)), axis=1) >= count / 2
        learner.set_params(random_state=np.random.RandomState(rng.integers(2**31)))
        with config_context(skip_parameter_validation=True):
            grown = [
                learner.fit(inputs[rows], targets[rows], sample.counts[rows], check_input=False).tree_
                for rows in ~unseen[:, sample.units]
            ]
        *roots, nodes = np.cumsum([0, *(tree.node_count for tree in grown)])
        order = np.argsort(sample.values, kind="stable")
        inputs = inputs[order]
        leaves = np.concatenate([tree.apply(inputs) + root for tree, root in zip(grown, roots, strict=True)])
        return cls(
            np.array(roots),
            np.concatenate([tree.feature for tree in grown]).astype(np.int8),
            np.floor(np.concatenate([tree.threshold for tree in grown])).astype(np.int16),
            np.concatenate([tree.children_right for tree in grown]).astype(np.int16),
            np.append(0, np.bincount(leaves, minlength=nodes).cumsum()).astype(np.int32),
            (np.argsort(leaves, kind="stable") % len(order)).astype(np.uint16),
            sample.values[order],
            sample.counts[order],
            sample.units[order],
            np.ascontiguousarray(unseen.T),
        )

    def quantiles(
        self, inputs: NDArray[np.float32], levels: NDArray, own: NDArray | None = None, least: int = 0
    ) -> NDArray[np.float64]:
        """(rows, levels) quantiles of the values that share a row's leaves. ``levels`` increase and hold 0.5.

        A training row ignores its ``own`` unit, and the trees that grew on it. A row stops above any node of
        fewer than ``least`` rows.
        """
        own = np.full(len(inputs), -1) if own is None else own
        arrays = [inputs, own, levels, *(getattr(self, field.name) for field in fields(self))]
        found, sizes = _read_leaves(least, *(np.require(array, requirements=["C", "W"]) for array in arrays))
        return _beyond_sample(found, sizes, levels)


def sample_quantiles(values: NDArray, counts: NDArray, levels: NDArray) -> NDArray[np.float64]:
    """The (levels,) quantiles of a whole sample, by the forest's rule."""
    order, quantiles = np.argsort(values, kind="stable"), np.empty((1, len(levels)))
    size = _read_quantiles(values[order], counts[order], np.array(levels), quantiles[0])
    return _beyond_sample(quantiles, np.array([size]), levels)[0]


def _beyond_sample(quantiles: NDArray, sizes: NDArray, levels: NDArray) -> NDArray[np.float64]:
    """The largest of n values stands at the level n / (n + 1). Further out, tails go on as a Normal's."""
    stretch = np.abs(ndtri(levels)) / ndtri(1 - 1 / (np.maximum(sizes, 2)[:, None] + 1))
    return quantiles + np.maximum(stretch - 1, 0) * (quantiles - quantiles[:, levels == 0.5])


@njit(nogil=True, cache=True)
def _read_leaves(
    least: int,
    inputs: NDArray,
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
    unseen: NDArray,
) -> tuple[NDArray, NDArray]:
    quantiles, sizes = np.empty((len(inputs), len(levels))), np.empty(len(inputs))
    shares, near, weights = np.zeros(len(values)), np.empty(len(values)), np.empty(len(values))
    for row in range(len(inputs)):
        unit = own[row]
        for tree in range(len(roots)):
            if unit >= 0 and not unseen[unit, tree]:
                continue
            node, start, stop = roots[tree], tree * len(values), (tree + 1) * len(values)
            while columns[node] >= 0:
                other = roots[tree] + right[node]
                below = inputs[row, columns[node]] <= thresholds[node]
                first, last = (start, starts[other]) if below else (starts[other], stop)
                if last - first < least:
                    break
                node, start, stop = node + 1 if below else other, first, last
            total = 0.0
            for at in rows[start:stop]:
                total += counts[at] * (units[at] != unit)
            share = 1 / total
            for at in rows[start:stop]:
                shares[at] += share * (units[at] != unit)
        found = 0
        for at in range(len(values)):
            if shares[at] > 0:
                near[found], weights[found], shares[at] = values[at], shares[at] * counts[at], 0.0
                found += 1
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
        wanted = total * (min(max(levels[place] * (size + 1), 1), size) - 0.5) / size
        while at + 1 < len(values) and middle + (weights[at] + weights[at + 1]) / 2 <= wanted:
            middle += (weights[at] + weights[at + 1]) / 2
            at += 1
        quantiles[place] = values[at]
        if at + 1 < len(values) and wanted > middle:
            step = (weights[at] + weights[at + 1]) / 2
            quantiles[place] += (values[at + 1] - values[at]) * (wanted - middle) / step
    return size
