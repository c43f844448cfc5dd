"""Lay a pool's data out for the compiled likelihood."""

import numpy as np
from numpy.typing import NDArray

from bmc_ppl.inference._core import distinct_rows
from bmc_ppl.models._combination import (
    ClassPool,
    DensityPool,
    LinearPool,
    NormalPool,
    Pool,
    QuantilePool,
    check_values,
)
from bmc_ppl.models._core import check_row_weights, per_row

from .likelihood import Design
from .pools import CODES, LINEAR

BATCH_ROWS = 256
BATCHES_AT_ONCE = 64
MOST_ARRANGED_ROWS = 10_000


def lay_out(
    pool: Pool,
    predictions: NDArray,
    mask: NDArray,
    y: NDArray,
    row_weights: NDArray,
    arrange: bool,
    order: NDArray | None = None,
) -> tuple[Design, float]:
    """The design, and the constant that it leaves out of the log likelihood.

    ``arrange`` merges a small table's equal rows, and puts the worst predicted first. The draws then do not
    depend on the rows' order, and a bad proposal is found out early. Otherwise the rows come in ``order``.
    """
    # Narrow integers would overflow, and single precision would round.
    predictions, y, row_weights = (np.asarray(x, dtype=float) for x in (predictions, y, row_weights))
    mask = mask.astype(bool)
    _check(pool, predictions, mask, y, row_weights)
    mask = np.broadcast_to(mask, predictions.shape[:2])
    row_weights = np.broadcast_to(row_weights, len(predictions))
    rows = np.arange(len(predictions)) if order is None else order
    rows = rows[((row_weights > 0) & mask.any(axis=1))[rows]]
    counts, shifts, masked = row_weights[rows], np.zeros(len(predictions)), not mask.all()
    y = y if y.ndim == 1 else np.zeros(len(y))
    if arrange and 0 < len(rows) <= MOST_ARRANGED_ROWS:
        values, shifts[rows] = _features(pool, predictions[rows], mask[rows], y[rows])
        kept, counts = distinct_rows(np.c_[values.reshape(len(rows), -1), mask[rows], y[rows]], counts)
        classes = isinstance(pool, ClassPool) and values.shape[2] > 1
        observed = y[rows[kept]].astype(int) if classes else np.zeros_like(kept)
        worst_first = values[kept, :, observed].mean(axis=1).argsort(kind="stable")
        rows, counts = rows[kept[worst_first]], counts[worst_first]
    code = CODES[type(pool)]
    sums = masked + (predictions.shape[2] if predictions.ndim == 3 and code != LINEAR else 1)
    width = int(np.clip(len(rows), 1, BATCH_ROWS))
    batches = np.resize(rows, (-(-len(rows) // width), width))
    features = np.empty((len(batches), sums, predictions.shape[1], width))
    for start in range(0, len(batches), BATCHES_AT_ONCE):
        at = batches[start : start + BATCHES_AT_ONCE].ravel()
        values, shifts[at] = _features(pool, predictions[at], mask[at], y[at])
        if masked:
            values = np.concatenate([values * mask[at, :, None], mask[at, :, None]], axis=2)
        features[start : start + BATCHES_AT_ONCE] = values.reshape(-1, width, *values.shape[1:]).transpose(
            0, 3, 2, 1
        )
    unit_weights = bool((counts == 1).all())
    design = Design(None if code == LINEAR else code, features, y[rows], counts, rows, masked, unit_weights)
    return design, float(shifts @ row_weights)


def _features(pool: Pool, predictions: NDArray, mask: NDArray, y: NDArray) -> tuple[NDArray, NDArray | float]:
    if isinstance(pool, NormalPool):
        return (predictions - y[:, None])[..., None], 0.0
    if isinstance(pool, QuantilePool):
        return pool.features(np, predictions) - y[:, None, None], 0.0
    if isinstance(pool, LinearPool):
        observed = pool.features(np, predictions)[np.arange(len(y)), :, y.astype(int)]
        pool, predictions = DensityPool(), np.log(observed)
    if isinstance(pool, DensityPool):
        relative, shift = pool.shifted(np, predictions, mask)
        # Rounding hides the last bits that a shift disturbs, so that a seed gives the same draws after one.
        return np.exp(relative.clip(min=-1000).round(9))[..., None], shift
    return pool.features(np, predictions), 0.0


def _check(pool: Pool, predictions: NDArray, mask: NDArray, y: NDArray, row_weights: NDArray) -> None:
    """``pm.set_data`` goes round the builder's checks, and compiled code checks no bounds."""
    rows = len(predictions)
    lengths = {"y": len(y), "mask": len(mask) if len(mask) > 1 else rows}
    for name, length in lengths.items():
        if length != rows:
            raise ValueError(
                f"The predictions have {rows} rows, but `{name}` has {length}: set both together."
            )
    check_row_weights(np.resize(row_weights, rows) if row_weights.size == 1 else row_weights, rows)
    if y.ndim == 1:
        per_row("y", y, rows)
    mask = np.broadcast_to(mask, predictions.shape[:2])
    if isinstance(pool, ClassPool):
        check_values("probabilities", predictions, mask)
        if ((y < 0) | (y >= predictions.shape[2]) | (y != y.round())).any():
            raise ValueError(f"`y` must hold class positions from 0 to {predictions.shape[2] - 1}.")
    elif isinstance(pool, QuantilePool):
        check_values("quantiles", predictions, mask)
    else:
        check_values("log_density" if isinstance(pool, DensityPool) else "means", predictions, mask)
