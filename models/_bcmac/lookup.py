"""Find the tile that each row activates in each layer.

A tile is known by a 64-bit hash of its layer and position, so that only visited tiles take memory.
Saved fits hold these keys: changing the hash changes the file format.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

BLOCK = 256
SLOT_BITS = 15
# Keeps the largest training value inside the last tile rather than on the edge of the next.
JUST_UNDER_ONE = 1 - 1e-12
FARTHEST_TILE = 2.0**30
GAP = FARTHEST_TILE + 1


@njit(inline="always")
def _hash(salt: int, position: Any) -> np.uint64:
    """The finaliser of SplitMix64."""
    bits = np.uint64(position) + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@njit(inline="always")
def _activation(across: float, degree: int) -> float:
    """A B-spline, at a fraction of the way across its support."""
    from_edge = (degree + 1) * min(across, 1 - across)
    inner = max(from_edge - 1, 0.0)
    quadratic = 0.5 * from_edge * from_edge - 1.5 * inner * inner
    return 1.0 if degree == 0 else from_edge if degree == 1 else quadratic


@njit(inline="always")
def _find(slots: NDArray, keys: NDArray, key: np.uint64) -> np.uint64:
    """The slot that holds the key, or the empty one where it belongs."""
    slot = key >> np.uint64(64 - SLOT_BITS)
    while slots[slot] >= 0 and keys[np.uint64(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@njit(nogil=True, cache=True, error_model="numpy")
def activate(
    X: NDArray,
    low: NDArray,
    span: NDArray,
    layout: tuple[NDArray, ...],
    known: NDArray,
    spares: int,
    capacity: int,
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return each row's column and activation in each layer, and the new tiles' keys and layers.

    Tiles are added to the ``known`` keys until there are ``capacity``. A row in any other tile gets
    one of its layer's ``spares``, which are the first columns.
    """
    strip_input, strip_rate, strip_offset, strip_degree, layer_start, layer_strips, layer_grid = layout
    rows, layers, strips, count = len(X), len(layer_grid), len(strip_input), len(known)
    keys, key_layer = np.empty(capacity, np.uint64), np.empty(capacity, np.int64)
    slots = np.full(1 << SLOT_BITS, -1, np.int16)
    for tile in range(count):
        keys[tile] = known[tile]
        slots[_find(slots, keys, known[tile])] = tile

    columns, values = np.empty((rows, layers), np.int32), np.empty((rows, layers))
    strip_hash, strip_value = np.empty((strips, BLOCK), np.uint64), np.empty((strips, BLOCK))
    key, value = np.empty(BLOCK, np.uint64), np.empty(BLOCK)
    by_input, used = np.empty((X.shape[1], BLOCK)), np.zeros(X.shape[1], np.bool_)
    for column in strip_input:
        used[column] = True
    for start in range(0, rows, BLOCK):
        size = min(BLOCK, rows - start)
        for column in range(len(used)):
            for row in range(size if used[column] else 0):
                by_input[column, row] = X[np.uint64(start + row), column]
        for strip in range(strips):
            column, degree, offset = strip_input[strip], strip_degree[strip], strip_offset[strip]
            x, hashes, heights = by_input[column], strip_hash[strip], strip_value[strip]
            if degree < 0:
                for row in range(size):
                    level = np.float64(x[row] + 0.0 if np.isfinite(x[row]) else np.inf)
                    hashes[row], heights[row] = _hash(strip, level.view(np.int64)), 1.0
                continue
            origin, rate = low[column], strip_rate[strip] * JUST_UNDER_ONE / span[column]
            multiplier, in_gap = _hash(strip, 0) | np.uint64(1), 1 / (degree + 1)
            # No branch depends on the row, so that the loop is vectorised.
            for row in range(size):
                present = abs(x[row]) < np.inf
                place = min(max((x[row] - origin) * rate + offset, -FARTHEST_TILE), FARTHEST_TILE)
                edge = np.floor(place if present else GAP)
                hashes[row] = np.uint64(np.uint32(np.int32(edge))) * multiplier
                heights[row] = _activation(place - edge, degree) if present else in_gap
        for layer in range(layers):
            key[:], value[:] = _hash(strips, layer), 1.0
            for strip in layer_strips[layer_start[layer] : layer_start[layer + 1]]:
                for row in range(size):
                    key[row] += strip_hash[strip, row]
                    value[row] *= strip_value[strip, row]
            for row in range(size):
                slot = _find(slots, keys, key[row])
                tile = int(slots[slot])
                if tile < 0 and count < capacity:
                    slots[slot], keys[count], key_layer[count] = count, key[row], layer
                    tile, count = count, count + 1
                elif tile < 0:
                    tile = (layer - layers) * spares + int(np.int64(_hash(0, key[row]) % np.uint64(spares)))
                columns[np.uint64(start + row), layer] = layers * spares + tile
                values[np.uint64(start + row), layer] = value[row]
    return columns, values, keys[len(known) : count].copy(), key_layer[len(known) : count].copy()
