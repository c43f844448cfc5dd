"""Read and check the builder's data, any of which may be the user's own variable."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
from numpy.typing import NDArray
from pytensor.graph import Variable

from bmc_ppl.models._bcmac import as_inputs
from bmc_ppl.models._core import (
    check_row_weights,
    dimension_names,
    is_labelled,
    is_random,
    per_row,
    plain,
    refuse_minibatches,
    typical_values,
)

MAX_INPUTS = 500


@dataclass(frozen=True)
class Arguments:
    """Checked values, with NaN for a gap in ``X``. ``symbolic`` holds the arguments that are variables."""

    X: NDArray
    y: NDArray
    offset: NDArray
    row_weights: NDArray | None
    symbolic: dict[str, Variable]
    flat: bool  # whether `X` came as a vector
    columns: list[Any]  # of `X`, if it came as a frame

    @classmethod
    def read(cls, given: dict[str, Any], row: str) -> Self:
        if given["y"] is None:
            raise ValueError("`y` is needed: the experts are a likelihood. For a latent curve use `bcmac`.")
        for key, value in given.items():
            if is_labelled(value) and value.dims and row not in value.dims:
                raise ValueError(f"`{key}` has the dimensions {value.dims}, but the rows' is {row!r}.")
        given = {key: plain(key, value, (row, ...)) for key, value in given.items()}
        symbolic = {key: value for key, value in given.items() if isinstance(value, Variable)}
        _refuse_what_is_not_data(symbolic)
        shown, y, offset, counts = typical_values(
            *(given[key] for key in ("X", "y", "offset", "row_weights"))
        )
        X = read_inputs(shown, infinite_gaps="X" in symbolic)
        rows, inputs = X.shape
        if not (rows and 1 <= inputs <= MAX_INPUTS):
            raise ValueError(f"`X` must have rows, and 1 to {MAX_INPUTS} inputs; got the shape {X.shape}.")
        offset = per_row("offset", offset, rows) if np.ndim(offset) else per_row("offset", [offset], 1)[0]
        counts = None if counts is None else check_row_weights(counts, rows)
        if counts is not None and not counts.any():
            raise ValueError("`row_weights` must not be all zero.")
        y, columns = per_row("y", y, rows), list(getattr(shown, "columns", ()))
        return cls(X, y, np.asarray(offset), counts, symbolic, np.ndim(shown) == 1, columns)

    def variable(self, name: str, key: str, dims: Sequence[str] | None) -> Any:
        """The user's own variable, or new data called ``{name}_{key}``."""
        if key in self.symbolic:
            return self.symbolic[key]
        values = getattr(self, key)
        if key == "X":
            # `pm.Data` refuses NaN.
            values = np.where(np.isnan(values), np.inf, values)[:, 0 if self.flat else slice(None)]
        return pm.Data(f"{name}_{key}", values, dims=dims and dims[: values.ndim])

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of what the offset leaves of the outcome."""
        rest = self.y - self.offset
        centre = np.average(rest, weights=self.row_weights)
        spread = np.sqrt(np.average((rest - centre) ** 2, weights=self.row_weights))
        return centre, spread if spread > 1e-14 * abs(centre) else abs(centre) or 1.0


def read_inputs(X: Any, infinite_gaps: bool) -> NDArray:
    try:
        inputs = as_inputs(X)
    except ValueError as error:
        if error.__cause__ is None:
            raise
        raise ValueError("`X` must hold numbers. Give a category as columns of 0 and 1.") from error
    if not infinite_gaps and np.isinf(inputs).any():
        raise ValueError("`X` holds infinite values. Use NaN for a gap.")
    return np.where(np.isinf(inputs), np.nan, inputs)


def read_dimensions(name: str, dims: Any, given: dict[str, Any]) -> tuple[str, str]:
    """The rows' dimension and the experts': as stated, or as the user's variables have them, or new."""
    model, stated = pm.modelcontext(None), [dims] if isinstance(dims, str | None) else list(dims)
    row, expert, *_ = *stated, None, None
    if len(stated) > 2 or not all(isinstance(dim, str | None) for dim in stated) or (row and row == expert):
        raise ValueError(
            f"`dims` must name the rows' dimension, or the rows' and the experts', not {dims!r}."
        )
    for key in ("y", "row_weights", "offset", "X"):
        if row is None and isinstance(given[key], Variable):
            row = next(iter(dimension_names(given[key])), None)
    return row or model.name_for(f"{name}_row"), expert or model.name_for(f"{name}_expert")


def _refuse_what_is_not_data(symbolic: dict[str, Variable]) -> None:
    refuse_minibatches(symbolic)
    for key, value in symbolic.items():
        if key != "offset" and is_random(value):
            raise ValueError(
                f"`{key}` depends on a random variable, but must be data. Your own variables can enter "
                "through `offset` and `concentration`."
            )
