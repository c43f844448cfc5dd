"""Read a builder's predictions, outcomes, mask and row weights, any of which may be the user's variable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable

from bmc_ppl.models._core import (
    dimension_names,
    is_labelled,
    is_random,
    plain,
    refuse_minibatches,
    typical_values,
)

from .predictions import AXES, Predictions, axes_by_name, axis_order, read_predictions


def read_arguments(
    predictions: Any,
    y: Any,
    mask: Any,
    row_weights: Any,
    members: Sequence[Any] | None,
    dims: str | Sequence[str | None] | None,
    *,
    means: bool = False,
    levels: list[float] | None = None,
) -> Predictions:
    """`read_predictions`, with variables checked by their values. The current model is left as it is."""
    coords = pm.modelcontext(None).coords
    _refuse_collections(predictions)
    names = _stated_dimensions(dims)
    for variable in (y, row_weights):
        if isinstance(variable, Variable) and (row := next(iter(dimension_names(variable)), None)):
            names.setdefault("row", row)
    arguments = {"predictions": predictions, "mask": mask, "y": y, "row_weights": row_weights}
    for key, value in arguments.items():
        arguments[key] = (
            _ordered_axes(key, value, names) if key in ("predictions", "mask") else plain(key, value)
        )
    symbolic = {key: value for key, value in arguments.items() if isinstance(value, Variable)}
    if is_random(symbolic.get("y")):
        raise ValueError("`y` is observed, so it cannot depend on a random variable.")
    refuse_minibatches(symbolic)

    typical = dict(zip(arguments, typical_values(*arguments.values()), strict=True))
    learnt = is_random(arguments["predictions"])
    if learnt:
        # Only the form of the predictions can be judged: a sampler may start elsewhere.
        start = typical["predictions"]
        usable = np.isfinite(start).all(axis=2, keepdims=True) if start.ndim == 3 else False
        typical["predictions"] = np.where(usable, start, 1 / max((*start.shape[-1:], 1)))
    classes = list(coords.get(names.get("class")) or ()) or None
    labels, table = coords.get(names.get("member")), typical["predictions"]
    named = hasattr(table, "columns") or (
        isinstance(table, xr.DataArray) and set(table.dims[1:2]) & set(table.indexes)
    )
    if members is None and labels and not named and np.shape(table)[1:2] == (len(labels),):
        members = labels
    given = read_predictions(**typical, means=means, members=members, classes=classes, levels=levels)
    if "class" in names and given.values.ndim != 3:
        raise ValueError(
            f"`dims` names three dimensions, but `predictions` has the shape {given.values.shape}."
        )
    if "y" in symbolic and not (typical["y"] == given.y).all():
        raise ValueError(
            f"A variable `y` must hold positions along the class axis, not the labels {given.classes}."
        )
    if "mask" in symbolic:
        symbolic["mask"] = pt.neq(symbolic["mask"], 0)
        if "predictions" not in symbolic:
            # A prediction that is masked now may count after `pm.set_data`.
            unmasked = np.asarray(typical["predictions"], dtype=float)
            given = replace(given, values=np.where(unmasked < np.inf, unmasked, 0.0))
    return replace(given, symbolic=symbolic, learnt=learnt, dims=names)


def _stated_dimensions(dims: str | Sequence[str | None] | None) -> dict[str, str]:
    stated = (None, dims) if isinstance(dims, str | None) else tuple(dims)
    stated = (None, *stated) if len(stated) == 1 else stated
    names = {axis: dim for axis, dim in zip(AXES, stated, strict=False) if dim is not None}
    if len(stated) > len(AXES) or len({dim for dim in names.values() if isinstance(dim, str)}) < len(names):
        raise ValueError(
            "`dims` must be the member dimension's name, or different names for (rows, members) or "
            f"(rows, members, classes); got {dims!r}."
        )
    return names


def _ordered_axes(key: str, value: Any, names: dict[str, str]) -> Any:
    """Order the axes of anything with named dimensions, and add a variable's own names to ``names``."""
    if isinstance(value, xr.DataArray):
        return value.transpose(*(value.dims[at] for at in axis_order(value.dims, names)))
    if not isinstance(value, Variable):
        return value
    own, tensor = dimension_names(value), plain(key, value)
    if len(own) not in (2, 3):
        return tensor
    order = axis_order(own, names)
    found = {axis: name for axis, at in zip(AXES, order, strict=False) if (name := own[at]) is not None}
    # The order of a `pymc.dims` variable's dimensions means nothing.
    if is_labelled(value) and len(axes_by_name(own, names)) < len(own):
        raise ValueError(
            f"`{key}` has the dimensions {own}. Say which is which, "
            f"with `dims=({', '.join(AXES[: len(own)])})`."
        )
    for axis, dim in found.items():
        if names.setdefault(axis, dim) != dim and is_labelled(value):
            raise ValueError(
                f"The {axis} dimension is {names[axis]!r}, but `{key}` has the dimensions {own}."
            )
    return tensor if order == sorted(order) else tensor.transpose(order)


def _refuse_collections(predictions: Any) -> None:
    parts = predictions.values() if isinstance(predictions, Mapping) else predictions
    if isinstance(predictions, Mapping | list | tuple) and any(isinstance(part, Variable) for part in parts):
        raise ValueError(
            "`predictions` must be one variable, with the members on its second axis. "
            "Join yours with `pt.stack(members, axis=1)`, or with `pymc.dims.concat`."
        )
