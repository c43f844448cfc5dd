"""Read and check the members' predictions that a builder is given."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.tensor import TensorVariable

from bmc_ppl.models._core import check_row_weights, per_row

type Kind = Literal["log_density", "probabilities", "means", "quantiles"]

AXES = ("row", "member", "class")
MAX_MEMBERS = 1000
# Float32 and rounded exports miss a sum of one by this much; scores and logits miss it by more.
SUM_TOLERANCE = 0.02


@dataclass(frozen=True)
class Predictions:
    """Checked arrays. ``values`` is 0 where ``mask`` is False; classes in ``y`` are positions.

    Quantiles have their levels in place of ``classes``.
    ``symbolic`` holds the fields that the user gave as variables, for which the arrays are typical values.
    ``learnt`` says that the predictions depend on unknowns. ``dims`` has the user's names for `AXES`.
    """

    kind: Kind
    values: NDArray[np.float64]
    members: list[Any] | None
    classes: list[Any] | None
    y: NDArray | None
    mask: NDArray[np.bool_] | None
    row_weights: NDArray[np.float64] | None
    symbolic: dict[str, TensorVariable] = field(default_factory=dict)
    learnt: bool = False
    dims: dict[str, str] = field(default_factory=dict)

    def dimension(self, model: pm.Model, name: str, axis: str) -> str:
        """The dimension of one of `AXES`, in the builder called ``name``."""
        word = "level" if (axis, self.kind) == ("class", "quantiles") else axis
        return self.dims.get(axis) or model.name_for(f"{name}_{word}")

    def on_complete_rows(self) -> Self:
        """Mask every row that some member did not predict."""
        if self.mask is None:
            return self

        def complete(mask: Any) -> Any:
            return mask & mask.all(axis=1, keepdims=True)

        symbolic = {key: complete(x) if key == "mask" else x for key, x in self.symbolic.items()}
        return replace(self, mask=complete(self.mask), symbolic=symbolic)


def read_predictions(
    predictions: Any,
    y: Any = None,
    *,
    means: bool = False,
    members: Sequence[Any] | None = None,
    mask: Any = None,
    row_weights: Any = None,
    classes: list[Any] | None = None,
    levels: list[float] | None = None,
) -> Predictions:
    """Take labels, outcomes, row weights and gaps from a table or DataArray where they are not given."""
    labels = None
    if isinstance(predictions, xr.DataArray):
        y = predictions.coords.get("observed") if y is None else y
        row_weights = predictions.coords.get("row_weight") if row_weights is None else row_weights
        predictions = rows_first(predictions)
        indexes = [list(predictions.indexes.get(dim, ())) or None for dim in predictions.dims]
        _, labels, own_classes, *_ = *indexes, None, None, None
        classes = own_classes or classes
    elif hasattr(predictions, "columns"):
        labels = list(predictions.columns)
    if isinstance(predictions, pd.DataFrame):
        predictions = predictions.to_numpy(dtype=float, na_value=np.nan)

    shape = np.shape(predictions)
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(
            f"`predictions` must be (rows, members) or (rows, members, classes), and not empty; got {shape}."
        )
    if shape[1] > MAX_MEMBERS:
        raise ValueError(
            f"`predictions` has {shape[1]} members, over the limit of {MAX_MEMBERS}. Transposed?"
        )
    values = np.asarray(predictions, dtype=float)
    if levels is not None:
        _check_level_axis(shape, classes, levels)
    kind = _kind(values.ndim, y is not None, means)
    if levels is not None:
        kind, classes = "quantiles", levels
    members = _names(members, labels, shape[1])

    if mask is not None:
        mask = _mask(mask, shape[:2], labels or members)
    elif isinstance(predictions, xr.DataArray) and np.isnan(values).any():
        mask = ~np.isnan(values).reshape(*shape[:2], -1).all(axis=2)
    if mask is not None:
        values = np.where(mask[..., None] if values.ndim == 3 else mask, values, 0.0)
    check_values(kind, values, mask, members)

    if y is not None:
        y = _class_positions(y, shape, classes) if kind == "probabilities" else per_row("y", y, shape[0])
    if row_weights is not None:
        row_weights = check_row_weights(row_weights, shape[0])
    return Predictions(kind, values, members, classes, y, mask, row_weights)


def check_values(kind: Kind, values: NDArray, mask: NDArray | None, members: list[Any] | None = None) -> None:
    """Name the first prediction that counts and cannot be used."""
    counts = np.True_ if mask is None else mask
    if kind == "probabilities":
        valid = (values >= 0).all(axis=2) & (np.abs(values.sum(axis=2) - 1) <= SUM_TOLERANCE)
        rule = "class probabilities must be non-negative and sum to 1 (quantiles need `levels`)"
    elif kind == "quantiles":
        valid, rule = np.isfinite(values).all(axis=2), "predicted quantiles must be finite"
    elif kind == "log_density":
        valid, rule = values < np.inf, "a log density may be -inf, but not NaN or +inf"
    else:
        valid, rule = np.isfinite(values), "a predicted mean must be finite"
    if (faults := counts & ~valid).any():
        row, member = np.unravel_index(faults.argmax(), faults.shape)
        name = members[member] if members else int(member)
        raise ValueError(
            f"`predictions` holds {values[row, member]} for member {name!r} "
            f"at row {row}: {rule}. Use `mask` to leave a prediction out."
        )
    if kind == "log_density":
        impossible = ~(counts & (values > -np.inf)).any(axis=1) & (mask is None or mask.any(axis=1))
        if impossible.any():
            raise ValueError(
                f"Every member gives row {impossible.argmax()} a log density of -inf, so no weights can "
                "explain it. Drop the row, or add a member that allows it."
            )


def axes_by_name(dims: Sequence[Any], stated: dict[str, str]) -> dict[str, Any]:
    """Which of ``dims`` is each of `AXES`, as far as ``stated`` and the names themselves settle it."""
    axes = AXES[: len(dims)]
    found = {axis: stated[axis] for axis in axes if axis in stated and stated[axis] in dims}
    for axis, pattern in (("member", r"(^|_)(member|model)s?$"), ("class", r"class$|level$")):
        named = [dim for dim in dims if dim not in found.values() and re.search(pattern, str(dim))]
        if axis in axes and axis not in found and len(named) == 1:
            found[axis] = named[0]
    rest = [dim for dim in dims if dim not in found.values()]
    return {axis: found.get(axis, rest[0]) for axis in axes} if len(rest) == 1 else found


def axis_order(dims: Sequence[Any], stated: dict[str, str]) -> list[int]:
    """The transposition to rows, members, classes. Dimensions whose names say nothing keep their order."""
    found = axes_by_name(dims, stated)
    rest = iter(at for at, dim in enumerate(dims) if dim not in found.values())
    return [
        list(dims).index(found[axis]) if axis in found else next(rest) for axis in AXES[: len(dims)]
    ] + list(rest)


def rows_first(array: xr.DataArray) -> xr.DataArray:
    """Transposed to rows, members and any classes, as far as the dimensions' names tell."""
    return array.transpose(*(array.dims[at] for at in axis_order(array.dims, {})))


def _kind(ndim: int, has_outcome: bool, means: bool) -> Kind:
    if ndim == 3 and means:
        raise ValueError(
            "`noise` needs predicted means, shaped (rows, members), not probabilities or quantiles."
        )
    if ndim == 2 and has_outcome and not means:
        raise ValueError(
            "(rows, members) predictions came with an outcome `y`. For predicted means, set `noise` to "
            "'normal' or 'student'; for log densities, leave `y` out; for class probabilities, give "
            "(rows, members, classes)."
        )
    if not has_outcome and (means or ndim == 3):
        raise ValueError("`y` is needed: the observed outcome of each row.")
    return "probabilities" if ndim == 3 else "means" if means else "log_density"


def _check_level_axis(shape: tuple[int, ...], labels: list[Any] | None, levels: list[float]) -> None:
    if shape[2:] != (len(levels),):
        raise ValueError(f"With `levels`, `predictions` must be (rows, members, {len(levels)}); got {shape}.")
    numbers = pd.to_numeric(pd.Series(labels or levels), errors="coerce")
    if numbers.between(0, 1, inclusive="neither").all() and not np.allclose(numbers, levels):
        raise ValueError(f"`levels` is {levels}, but the last axis of `predictions` is labelled {labels}.")


def _names(members: Sequence[Any] | None, labels: list[Any] | None, count: int) -> list[Any] | None:
    names = labels if members is None else list(members)
    if names is None:
        return None
    if len(names) != count:
        raise ValueError(f"`members` has {len(names)} names for {count} members.")
    if len(set(names)) < count:
        raise ValueError(f"`members` must differ, but {max(names, key=names.count)!r} is repeated.")
    if labels is not None and names != labels and set(names) == set(labels):
        raise ValueError(f"`members` is {names}, but `predictions` has them in the order {labels}.")
    return names


def _mask(mask: Any, shape: tuple[int, ...], labels: list[Any] | None) -> NDArray[np.bool_]:
    mask = rows_first(mask).to_pandas() if isinstance(mask, xr.DataArray) else mask
    if labels is not None and set(getattr(mask, "columns", ())) == set(labels):
        mask = mask[labels]
    mask = np.asarray(mask)
    if mask.shape != shape or not ((mask == 0) | (mask == 1)).all():
        raise ValueError(f"`mask` must be True or False for each row and member, {shape}; got {mask.shape}.")
    return mask.astype(bool)


def _class_positions(y: Any, shape: tuple[int, ...], classes: list[Any] | None) -> NDArray[np.int64]:
    y = np.asarray(y)
    if y.shape != shape[:1]:
        raise ValueError(f"`y` must have one class for each of {shape[0]} rows; got the shape {y.shape}.")
    by_position = y.dtype.kind in "iuf" and all(isinstance(label, str) for label in classes or ())
    known = list(range(shape[2])) if by_position or classes is None else classes
    positions = pd.Series(y, dtype=object).map({label: at for at, label in enumerate(known)}.get)
    if (unknown := positions.isna()).any():
        raise ValueError(
            f"`y` holds {y[unknown.argmax()]!r} at row {unknown.argmax()}, which is not among the classes "
            f"{known}. Give positions along the class axis, or label that axis in a DataArray."
        )
    return positions.to_numpy(dtype=np.int64)
