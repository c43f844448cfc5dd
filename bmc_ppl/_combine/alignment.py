"""Line up arrays that different models made for the same rows."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

SAMPLE_DIMS = ("chain", "draw", "sample")


def row_dims(array: xr.DataArray) -> list[str]:
    return [str(dim) for dim in array.dims if dim not in SAMPLE_DIMS]


def is_labelled(array: xr.DataArray, dim: str) -> bool:
    """Whether a dimension has labels, beyond the numbering that PyMC, Bambi and ArviZ give an unnamed one."""
    if dim not in array.indexes:
        return False
    index = array.indexes[dim]
    return not (is_unnamed(dim) and np.array_equal(index, np.arange(len(index))))


def is_unnamed(dim: str) -> bool:
    return bool(re.fullmatch(r".+_dim_\d+|__obs__", dim))


def line_up(arrays: Mapping[Any, xr.DataArray], what: str) -> tuple[xr.DataArray, dict[Any, xr.DataArray]]:
    """The member that sets the rows' order, and all members in that order.

    It is the first one with labels. Others with labels are matched to it by label, and the rest by position.
    """
    labelled = (name for name, array in arrays.items() if any(is_labelled(array, d) for d in row_dims(array)))
    first_name = next(labelled, next(iter(arrays)))
    first, aligned = arrays[first_name], {}
    dims = row_dims(first)
    for name, given in arrays.items():
        own = row_dims(given)
        original = dict(zip(dims, dims if set(own) == set(dims) else own, strict=False))
        if len(own) != len(dims) or any(given.sizes[original[dim]] != first.sizes[dim] for dim in dims):
            shapes = [tuple(each.sizes[dim] for dim in row_dims(each)) for each in (first, given)]
            raise ValueError(
                f"The {what} of {first_name!r} have the shape {shapes[0]}, but those of {name!r} have "
                f"{shapes[1]}. Every member must cover the same rows, with NaN where it has nothing to say."
            )
        array = (
            given
            if set(own) == set(dims)
            else given.reset_coords(drop=True).rename(dict(zip(own, dims, strict=True)))
        )
        for dim in dims:
            ours, theirs = first.get_index(dim), array.get_index(dim)
            if ours.equals(theirs) or not (is_labelled(first, dim) and is_labelled(given, original[dim])):
                continue
            if not (ours.is_unique and ours.isin(theirs).all()):
                raise ValueError(
                    f"The {what} of {first_name!r} and {name!r} have different labels along {dim!r}. "
                    "Every member must cover the same rows, with NaN where it has nothing to say."
                )
            array = array.isel({dim: theirs.get_indexer(ours)})
        aligned[name] = (
            array if list(array.dims[array.ndim - len(dims) :]) == dims else array.transpose(..., *dims)
        )
    return first, aligned
