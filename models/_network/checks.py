"""What the network takes, and its limits."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.data import MinibatchOp
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

NOISES = ("normal", "student")
MAX_NODES = 200
MAX_INPUTS = 2000
MAX_WEIGHTS = 50_000  # inputs x nodes; 4,000 draws of that many take 1.6 GB
MAX_ACTIVATIONS = 25_000_000  # rows x nodes; a chain's workspace takes about 56 bytes for each


def check_network(rows: int, inputs: int, hidden: Any, noise: Any) -> None:
    if isinstance(hidden, bool) or not isinstance(hidden, int | np.integer) or not 1 <= hidden <= MAX_NODES:
        raise ValueError(f"`hidden` must be a whole number from 1 to {MAX_NODES}, not {hidden!r}.")
    if noise not in NOISES:
        raise ValueError(f"`noise` must be one of {list(NOISES)}, not {noise!r}.")
    if inputs > MAX_INPUTS:
        raise ValueError(f"`X` has {inputs:,} inputs, over the network's limit of {MAX_INPUTS:,}.")
    if inputs * hidden > MAX_WEIGHTS:
        raise ValueError(
            f"{inputs:,} inputs x {hidden} nodes is over the network's limit of {MAX_WEIGHTS:,}."
        )
    if rows * hidden > MAX_ACTIVATIONS:
        raise ValueError(
            f"{rows:,} rows x {hidden} nodes is over the network's limit of {MAX_ACTIVATIONS:,}."
        )


def check_positive(name: str, value: Any, shapes: list[tuple[int, ...]], most_axes: int = 1) -> None:
    """Numbers must have one of the ``shapes``. Of a variable, only the number of axes is known."""
    if isinstance(value, pt.Variable):
        if value.type.ndim > most_axes:
            raise ValueError(f"`{name}` has {value.type.ndim} dimensions, but may have at most {most_axes}.")
    elif value is not None:
        if (array := finite(name, value)).shape not in shapes:
            raise ValueError(
                f"`{name}` must have the shape {' or '.join(map(str, shapes))}, not {array.shape}."
            )
        if not (array > 0).all():
            raise ValueError(f"`{name}` must be positive, not {array.min()}.")


def finite(name: str, values: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(
            np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else values, float
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must hold numbers only, with no gaps: {error}") from error
    if not np.isfinite(array).all():
        where = f" in row {np.argwhere(~np.isfinite(array))[0, 0]}" if array.ndim else ""
        raise ValueError(f"`{name}` is missing or infinite{where}.")
    return array


def unbatched(value: Any) -> Any:
    """``value`` with all the rows in place of any ``pm.Minibatch``, or itself if it has none."""
    if not isinstance(value, pt.Variable):
        return value
    batches = [v for v in ancestors([value]) if v.owner and isinstance(v.owner.op, MinibatchOp)]
    whole = {batch: batch.owner.inputs[batch.index] for batch in batches}
    return clone_replace(value, whole, rebuild_strict=False) if whole else value
