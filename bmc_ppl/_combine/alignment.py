"""Line up arrays that different models made for the same rows."""

import re
from collections.abc import Mapping

import numpy as np
import xarray as xr

SAMPLE_DIMS = ("chain", "draw", "sample")


def row_dims(array: xr.DataArray) -> list[str]:
    return [str(dim) for dim in array.dims if dim not in SAMPLE_DIMS]


def line_up(arrays: Mapping[str, xr.DataArray], what: str) -> dict[str, xr.DataArray]:
    """Give every member the first's row dimensions: by label where both have labels, else by position."""
    (first_name, first), *rest = arrays.items()
    dims = row_dims(first)
    aligned = {first_name: first}
    for name, array in rest:
        own = row_dims(array)
        original = dict(zip(dims, dims if set(own) == set(dims) else own, strict=False))
        if set(own) != set(dims) and len(own) == len(dims):
            array = array.rename(dict(zip(own, dims, strict=True)))
        if set(row_dims(array)) != set(dims) or any(array.sizes[dim] != first.sizes[dim] for dim in dims):
            shapes = [tuple(each.sizes[dim] for dim in row_dims(each)) for each in (first, array)]
            raise ValueError(
                f"The {what} of {first_name!r} have the shape {shapes[0]}, but those of {name!r} have "
                f"{shapes[1]}. Every member must cover the same rows: drop the others, and fit again."
            )
        for dim in dims:
            ours, theirs = first.get_index(dim), array.get_index(dim)
            if ours.equals(theirs) or _unlabelled(first, dim) or _unlabelled(arrays[name], original[dim]):
                continue
            if not (ours.is_unique and ours.isin(theirs).all()):
                raise ValueError(
                    f"The {what} of {first_name!r} and {name!r} have different labels along {dim!r}. "
                    "Every member must cover the same rows."
                )
            array = array.isel({dim: theirs.get_indexer(ours)})
        aligned[name] = array.transpose(..., *dims)
    return aligned


def _unlabelled(array: xr.DataArray, dim: str) -> bool:
    """Whether the dimension has no labels, or only the numbering that PyMC gives one without a name."""
    index = array.get_index(dim)
    numbered = re.fullmatch(r".+_dim_\d+", dim) and np.array_equal(index, np.arange(len(index)))
    return dim not in array.indexes or bool(numbered)
