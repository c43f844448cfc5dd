"""Read members as people have them: traces, ArviZ's cross-validation results, or log densities."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDData, ELPDDataLOOSubsample
from numpy.typing import NDArray

from bmc_ppl.models._combination import MAX_MEMBERS, rows_first

from .alignment import SAMPLE_DIMS, line_up, row_dims


@dataclass(frozen=True)
class Member:
    """What a member says about one observed variable.

    ``array`` is its pointwise log density as given, with draws if ``source`` is a trace. ``order`` takes
    its flattened rows to the order that all members share, and is None if they are in it.
    """

    name: Any
    source: Any
    array: xr.DataArray
    order: NDArray[np.intp] | None = None

    @property
    def is_trace(self) -> bool:
        return isinstance(self.source, xr.DataTree)

    @property
    def variable(self) -> Any:
        """The observed variable's name, which plain numbers do not have."""
        return self.array.name if isinstance(self.source, xr.DataTree | ELPDData) else None

    @property
    def log_density(self) -> NDArray[np.float64]:
        """Shaped (draws, rows) for a trace, and otherwise (rows,)."""
        as_it_is = self.array.ndim == 1 and self.order is None
        return np.asarray(self.array.data if as_it_is else self.flat(self.array)[..., 0], dtype=float)

    def flat(self, array: xr.DataArray) -> NDArray:
        """One of the member's own arrays in the shared order: (any draws, rows, values of a row)."""
        dims, samples = row_dims(self.array), [dim for dim in SAMPLE_DIMS if dim in array.dims]
        named = dims if set(dims) <= set(array.dims) else []
        values = array.variable.transpose(*samples, *named, ...).to_numpy()
        draws = [math.prod(values.shape[: len(samples)])] if samples else []
        values = values.reshape(*draws, math.prod(self.array.sizes[dim] for dim in dims), -1)
        return values if self.order is None else values[..., self.order, :]

    def beside(self, group: str) -> xr.DataArray | None:
        """The same variable in another group of the trace, if it is there and covers the same rows."""
        if not (self.is_trace and group in self.source.children):
            return None
        array = self.source.children[group].data_vars.get(self.array.name)
        if array is None:
            return None
        dims = row_dims(self.array)
        theirs = dims if set(dims) <= set(array.dims) else row_dims(array)[: len(dims)]
        if [array.sizes[dim] for dim in theirs] != [self.array.sizes[dim] for dim in dims]:
            return None
        for dim in set(dims) & set(array.indexes) & set(self.array.indexes):
            wanted, held = self.array.indexes[dim], array.indexes[dim]
            if not held.equals(wanted):
                if not (held.is_unique and wanted.isin(held).all()):
                    return None
                array = array.isel({dim: held.get_indexer(wanted)})
        return array


def by_name(members: Any) -> tuple[dict[Any, Any], bool]:
    """The members, with a table split into its columns, and whether they came with names."""
    if isinstance(members, xr.DataTree) and "posterior" in members.children:
        raise ValueError("`members` is one trace. Give a dict of traces, by name.")
    if isinstance(members, Mapping):
        names, columns, named = list(members), list(members.values()), True
    else:
        names, columns, named = _columns(members)
    if not names:
        raise ValueError("`members` is empty.")
    if len(set(names)) < len(names):
        raise ValueError(f"`members` must differ, but {max(names, key=names.count)!r} is repeated.")
    return dict(zip(names, columns, strict=True)), named


def read_member(name: Any, source: Any, var_name: Any) -> list[Member]:
    """One `Member` for each observed variable."""
    if isinstance(source, xr.DataTree):
        if "log_likelihood" not in source.children:
            raise ValueError(
                f"Member {name!r} has no log likelihood. Call `pm.compute_log_likelihood` on it first."
            )
        arrays = chosen_variables(name, source.children["log_likelihood"], var_name)
        if not all(map(row_dims, arrays)):
            raise ValueError(
                f"Member {name!r} has one log likelihood for all rows together. Give its held-out log "
                "densities."
            )
        return [Member(name, source, array) for array in arrays]
    if isinstance(source, ELPDData):
        if source.elpd_i is None or isinstance(source, ELPDDataLOOSubsample):
            raise ValueError(
                f"Member {name!r} has no score for each row. Use `az.loo(trace, pointwise=True)`."
            )
        factor = {"log": 1, "negative_log": -1, "deviance": -2}[source.scale]
        return [Member(name, source, source.elpd_i / factor)]
    if np.ndim(source) != 1 or not len(source) or set(getattr(source, "dims", ())) & set(SAMPLE_DIMS):
        raise ValueError(f"Member {name!r} must be a trace, a LOO result, or one log density for each row.")
    values = numbers(source, f"Member {name!r}", "Every member, or column of a table, must be log densities.")
    if isinstance(source, xr.DataArray):
        return [Member(name, source, source.copy(data=values))]
    coords = {"row": source.index.to_flat_index().rename("row")} if isinstance(source, pd.Series) else None
    return [Member(name, source, xr.DataArray(values, coords, "row"))]


def in_one_order(members: list[Member]) -> tuple[xr.DataArray, list[Member]]:
    """An array whose dimensions and labels are the rows', and the members with their way to that order."""
    first = members[0].array
    if first.ndim == 1 and all(_same_rows(first, member.array) for member in members):
        return first, members
    places = {}
    for member in members:
        one = member.array.isel({dim: 0 for dim in SAMPLE_DIMS if dim in member.array.dims}, drop=True)
        places[member.name] = one.copy(deep=False, data=np.arange(one.size).reshape(one.shape))
    rows, aligned = line_up(places, "log densities")
    orders = [array.to_numpy().ravel() for array in aligned.values()]
    return rows, [
        Member(member.name, member.source, member.array, None if (np.diff(order) > 0).all() else order)
        for member, order in zip(members, orders, strict=True)
    ]


def chosen_variables(name: Any, group: xr.DataTree, var_name: Any) -> list[xr.DataArray]:
    """The variables that ``var_name`` names: one, a list, or either of those by member."""
    present = list(group.data_vars)
    wanted = var_name.get(name) if isinstance(var_name, Mapping) else var_name
    if wanted is None and len(present) == 1:
        wanted = present
    wanted = list(wanted) if isinstance(wanted, list | tuple) else [wanted]
    if not wanted or not set(wanted) <= set(present) or len(set(wanted)) < len(wanted):
        raise ValueError(
            f"The {group.name} of {name!r} holds {present}: set `var_name` to the one to combine, to a list "
            "of several, or to a dict of those by member."
        )
    return [group.data_vars[variable] for variable in wanted]


def numbers(values: Any, what: str, advice: str = "") -> NDArray[np.float64]:
    """Floats, with NaN for every kind of missing value."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    array = np.asarray(values)
    try:
        if array.dtype.kind in "mM":
            raise TypeError("these are times")
        return (np.where(pd.isna(array), np.nan, array) if array.dtype == object else array).astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} does not hold numbers ({error}). {advice}".strip()) from None


def _same_rows(first: xr.DataArray, other: xr.DataArray) -> bool:
    """As a table's columns have, which then need no lining up."""
    return first.dims == other.dims and first.get_index(first.dims[0]).equals(other.get_index(first.dims[0]))


def _columns(table: Any) -> tuple[list[Any], list[Any], bool]:
    if isinstance(table, list | tuple) and any(isinstance(item, xr.DataTree | ELPDData) for item in table):
        raise ValueError("Give traces and LOO results in a dict, by name.")
    shape: Any = () if isinstance(table, xr.DataTree | ELPDData) else np.shape(table)
    if len(shape) != 2:
        raise ValueError(
            "`members` must be a dict of traces, LOO results or log densities by name, or a (rows, members) "
            f"table of log densities; got a {type(table).__name__} of {len(shape)} dimensions."
        )
    if isinstance(table, xr.DataArray):
        table = rows_first(table)
        shape = table.shape
    if shape[1] > MAX_MEMBERS:
        raise ValueError(f"The table has {shape[1]} members, over the limit of {MAX_MEMBERS}. Transposed?")
    if isinstance(table, xr.DataArray):
        if extra := {"observed", "row_weight"} & set(table.coords):
            raise ValueError(
                f"The table has the coordinates {sorted(extra)}, which `models.combination` reads."
            )
        columns = [table.isel({table.dims[1]: place}, drop=True) for place in range(shape[1])]
        return list(table.get_index(table.dims[1])), columns, table.dims[1] in table.indexes
    if isinstance(table, pd.DataFrame):
        return list(table.columns), [column for _, column in table.items()], True
    if nw.dependencies.is_into_dataframe(table):
        table = nw.from_native(table, eager_only=True)
        return table.columns, [column.to_numpy() for column in table.iter_columns()], True
    return list(range(shape[1])), list(np.asanyarray(table).T), False
