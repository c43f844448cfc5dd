"""A fit as plain containers that skops can store, and back.

Our own classes, and pandas' and xarray's, become ``{TAG: kind, ...}`` dicts. Kinds are part of the file
format, so a class can move or be renamed without changing it.
"""

import copy
import io
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pkgutil import resolve_name
from types import GeneratorType
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.base import BaseEstimator

from .packing import holds_trees, pack, unpack

TAG = "__bmc_ppl__"
OWN_CLASSES = {
    "BCMACRegressor": "bmc_ppl._estimators.bcmac:BCMACRegressor",
    "BMCClassifier": "bmc_ppl._estimators.classifier:BMCClassifier",
    "BMCRegressor": "bmc_ppl._estimators.regressor:BMCRegressor",
    "BNNRegressor": "bmc_ppl._estimators.network:BNNRegressor",
    "BaggedTree": "bmc_ppl._members.bagged_tree:BaggedTree",
    "BcmacRows": "bmc_ppl._estimators.bcmac_state:Observations",
    "BcmacState": "bmc_ppl._estimators.bcmac_state:State",
    "Bench": "bmc_ppl._members.committee:Bench",
    "CMACRegressor": "bmc_ppl._estimators.cmac:CMACRegressor",
    "Column": "bmc_ppl._tables.columns:Column",
    "Combination": "bmc_ppl._combine.combination:Combination",
    "Committee": "bmc_ppl._members.committee:Committee",
    "Encoder": "bmc_ppl._tables.encoding:Encoder",
    "Fit": "bmc_ppl._members.member:Fit",
    "Grid": "bmc_ppl.models._bcmac.layout:Grid",
    "KernelRidgeClassifier": "bmc_ppl._members.kernel_ridge:KernelRidgeClassifier",
    "KernelRidgeRegressor": "bmc_ppl._members.kernel_ridge:KernelRidgeRegressor",
    "ObliviousBoosting": "bmc_ppl._members.boosting:ObliviousBoosting",
    "Schema": "bmc_ppl._tables.table:Schema",
    "Summary": "bmc_ppl.inference._bcmac.summary:Summary",
    "Tiling": "bmc_ppl.models._bcmac.tiling:Tiling",
    "Varying": "bmc_ppl.models._combination.varying:Varying",
    "VaryingTerm": "bmc_ppl.models._combination.varying:Term",
}
OWN_KINDS = {path: kind for kind, path in OWN_CLASSES.items()}


def own_kind(value: Any) -> str | None:
    return OWN_KINDS.get(f"{type(value).__module__}:{type(value).__qualname__}")


def to_plain(value: Any) -> Any:
    """A copy in plain form. Arrays of numbers are shared, not copied."""
    if kind := own_kind(value):
        return {TAG: kind, "fields": to_plain(value.__getstate__())}
    if holds_trees(value):
        return {TAG: "trees", "fields": to_plain(pack(value))}
    for kind, (types, split, _) in FOREIGN.items():
        if isinstance(value, types):
            return {TAG: kind, "fields": to_plain(split(value))}
    return _rebuilt(copy.copy(value) if isinstance(value, BaseEstimator) else value, to_plain)


def from_plain(value: Any) -> Any:
    if not (isinstance(value, dict) and TAG in value):
        return _rebuilt(value, from_plain)
    kind, fields = value[TAG], from_plain(value["fields"])
    if kind == "trees":
        return unpack(*fields)
    if kind in FOREIGN:
        return FOREIGN[kind][2](*fields)
    instance = object.__new__(resolve_name(OWN_CLASSES[kind]))
    # A class whose fields have changed migrates them in `__setstate__`, which also serves pickles.
    getattr(instance, "__setstate__", vars(instance).update)(fields)
    return instance


def _rebuilt(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Convert what a container holds. An estimator is changed in place."""
    if type(value) is dict:
        return {key: convert(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return np.fromiter(map(convert, value.flat), dtype=object, count=value.size).reshape(value.shape)
    if isinstance(value, BaseEstimator):
        vars(value).update(convert(vars(value)))
    return value


def netcdf_form(trace: xr.DataTree) -> tuple[xr.DataTree, dict[str, dict[str, Any]]]:
    """The trace with labels that NetCDF cannot hold turned into text, and those labels by group."""
    groups, labels = {}, {}
    for path, group in trace.to_dict().items():
        labels[path] = {name: index for name, index in group.indexes.items() if index.dtype.kind not in "iuf"}
        groups[path] = group.assign_coords(
            {name: list(map(str, index)) for name, index in labels[path].items()}
        )
    return xr.DataTree.from_dict(groups), labels


def with_labels(trace: xr.DataTree, labels: dict[str, dict[str, Any]]) -> xr.DataTree:
    groups = {path: trace[path].to_dataset().assign_coords(indexes) for path, indexes in labels.items()}
    return xr.DataTree.from_dict(groups)


def _split_trace(trace: xr.DataTree) -> tuple[bytes, Any]:
    tree, labels = netcdf_form(trace)
    return bytes(tree.to_netcdf(engine="h5netcdf")), labels


def _join_trace(content: bytes, labels: Any) -> xr.DataTree:
    return with_labels(xr.load_datatree(io.BytesIO(content), engine="h5netcdf"), labels)


def _variables(variables: Any) -> dict[str, tuple]:
    return {
        name: (array.dims, array.indexes[name] if name in array.indexes else array.to_numpy(), array.attrs)
        for name, array in variables.items()
    }


def _split_index(values: pd.Index | pd.Series) -> tuple:
    return values.to_numpy(), str(values.dtype), values.name


FOREIGN: dict[str, tuple[Any, Callable[[Any], tuple], Callable[..., Any]]] = {
    "trace": (xr.DataTree, _split_trace, _join_trace),
    "dataset": (xr.Dataset, lambda d: (_variables(d.data_vars), _variables(d.coords), d.attrs), xr.Dataset),
    "array": (
        xr.DataArray,
        lambda a: (a.to_numpy(), _variables(a.coords), a.dims, a.name, a.attrs),
        xr.DataArray,
    ),
    "table": (
        pd.DataFrame,
        lambda table: ([column for _, column in table.items()], table.index),
        lambda columns, index: pd.DataFrame({column.name: column.array for column in columns}, index),
    ),
    "series": (
        pd.Series,
        lambda series: (*_split_index(series), series.index),
        lambda values, dtype, name, index: pd.Series(values, index, dtype, name),
    ),
    "index": (
        pd.Index,
        _split_index,
        lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    ),
    # A generator of splits, as `cv`, is used up by the fit.
    "used_up": (GeneratorType, lambda _: (), list),
    "missing": (type(pd.NA), lambda _: (), lambda: pd.NA),
    "timestamp": (datetime, lambda moment: (moment.isoformat(),), pd.Timestamp),
    "date": (date, lambda day: (day.isoformat(),), date.fromisoformat),
    "duration": (pd.Timedelta, lambda duration: (duration.value,), pd.Timedelta),
    "period": (pd.Period, lambda period: (str(period), period.freqstr), pd.Period),
    "interval": (pd.Interval, lambda interval: (interval.left, interval.right, interval.closed), pd.Interval),
    "decimal": (Decimal, lambda number: (str(number),), Decimal),
}
