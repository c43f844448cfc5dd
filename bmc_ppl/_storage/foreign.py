"""Other libraries' values that skops would refuse or change, as tuples of simpler ones.

The keys of `FOREIGN`, and the tuples, are part of the file format. A tuple may only grow at its end.
"""

import datetime as dt
import io
import json
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from decimal import Decimal
from types import GeneratorType
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
import xarray as xr
from pandas.api.extensions import ExtensionArray, ExtensionDtype
from pandas.tseries.frequencies import to_offset
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, defaultdict, Bunch)}
COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}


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


def _variables(variables: Any) -> dict[str, Any]:
    """Without the levels of a MultiIndex, which xarray makes again from it."""
    return {
        name: (array.dims, array.indexes[name] if name in array.indexes else array.to_numpy(), array.attrs)
        for name, array in variables.items()
        if not (
            name in array.indexes
            and isinstance(array.indexes[name], pd.MultiIndex)
            and name not in array.dims
        )
    }


def _coordinates(variables: dict[str, Any]) -> xr.Coordinates:
    stacked = {name: parts[1] for name, parts in variables.items() if isinstance(parts[1], pd.MultiIndex)}
    coords = xr.Coordinates({name: parts for name, parts in variables.items() if name not in stacked})
    for name, index in stacked.items():
        coords.update(xr.Coordinates.from_pandas_multiindex(index, name))
    return coords


def _split_index(values: pd.Index | pd.Series) -> tuple:
    if isinstance(values.dtype, np.dtype):
        return values.to_numpy(), str(values.dtype), values.name
    return values.array, None, values.name


def _join_table(columns: list[pd.Series], index: pd.Index, names: pd.Index | None = None) -> pd.DataFrame:
    table = pd.DataFrame({place: column.set_axis(index) for place, column in enumerate(columns)}, index)
    return table.set_axis([column.name for column in columns] if names is None else names, axis=1)


def _split_extension(values: ExtensionArray) -> tuple:
    if isinstance(values.dtype, pd.ArrowDtype) and values.dtype.type is str:
        return values.to_numpy(dtype=object), "utf8[pyarrow]"  # Its own name means another dtype.
    if pd.api.types.pandas_dtype(str(values.dtype)).type is not values.dtype.type:
        raise TypeError(f"pandas cannot rebuild the dtype {values.dtype}")
    return values.to_numpy(dtype=object), str(values.dtype)


def _frequency(index: pd.DatetimeIndex | pd.TimedeltaIndex) -> str | None:
    """The frequency's name, unless it has none that means the same, as with holidays of one's own."""
    named = index.freq is not None and type(index.freq) is not pd.DateOffset
    return index.freqstr if named and to_offset(index.freqstr) == index.freq else None


def _zone(zone: dt.tzinfo | None) -> Any:
    """A time zone's name, or else the zone, which skops stores if it can."""
    return None if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", None) or zone


def _join_timestamp(text: str, zone: Any = None, unit: Any = None) -> pd.Timestamp:
    moment = pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone)
    return moment.as_unit(unit) if unit else moment


def _join_mapping(kind: str, keys: list[Any], values: list[Any], factory: Any) -> dict[Any, Any]:
    mapping = defaultdict(factory) if kind == "defaultdict" else MAPPINGS[kind]()
    mapping.update(zip(keys, values, strict=True))
    return mapping


def _split_requests(request: MetadataRequest) -> tuple:
    """The owner is only named in messages. It is the estimator, so keeping it would make a cycle."""
    owner = request.owner if isinstance(request.owner, str) else type(request.owner).__name__
    return owner, {
        name: part.requests for name, part in vars(request).items() if hasattr(part, "add_request")
    }


def _join_requests(owner: str, methods: dict[str, dict[str, Any]]) -> MetadataRequest:
    request = MetadataRequest(owner=owner)
    for method, aliases in methods.items():
        getattr(request, method).requests.update(aliases)
    return request


# A value takes the first kind whose types it has. Kinds without types are chosen in `plain`.
FOREIGN: dict[str, tuple[Any, Callable[[Any], tuple], Callable[..., Any]]] = {
    "mapping": (
        (),
        lambda m: (type(m).__name__, list(m), list(m.values()), getattr(m, "default_factory", None)),
        _join_mapping,
    ),
    "collection": (
        (),
        lambda items: (type(items).__name__, list(items)),
        lambda kind, items: COLLECTIONS[kind](items),
    ),
    "json": ((), lambda items: (json.dumps(items),), json.loads),
    "objects": (
        (),
        lambda array: (array.ravel().tolist(), array.shape, array.dtype.char),
        lambda items, shape, dtype: np.fromiter(items, object, len(items)).astype(dtype).reshape(shape),
    ),
    "masked": (np.ma.MaskedArray, lambda array: (array.data, np.ma.getmaskarray(array)), np.ma.MaskedArray),
    "trace": (xr.DataTree, _split_trace, _join_trace),
    "dataset": (
        xr.Dataset,
        lambda d: (_variables(d.data_vars), _variables(d.coords), d.attrs),
        lambda variables, coords, attrs: xr.Dataset(variables, _coordinates(coords), attrs),
    ),
    "array": (
        xr.DataArray,
        lambda a: (a.to_numpy(), _variables(a.coords), a.dims, a.name, a.attrs),
        lambda values, coords, *rest: xr.DataArray(values, _coordinates(coords), *rest),
    ),
    "table": (
        pd.DataFrame,
        lambda t: ([column.reset_index(drop=True) for _, column in t.items()], t.index, t.columns),
        _join_table,
    ),
    "series": (
        pd.Series,
        lambda series: (*_split_index(series), series.index),
        lambda values, dtype, name, index: pd.Series(values, index, dtype, name),
    ),
    "range_index": (
        pd.RangeIndex,
        lambda index: (index.start, index.stop, index.step, index.name),
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    "multi_index": (
        pd.MultiIndex,
        lambda index: (list(index.levels), list(index.codes), list(index.names)),
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    "time_index": (
        (pd.DatetimeIndex, pd.TimedeltaIndex),
        lambda index: (*_split_index(index), _frequency(index)),
        lambda values, dtype, name, freq: type(index := pd.Index(values, dtype))(index, freq=freq, name=name),
    ),
    "index": (
        pd.Index,
        _split_index,
        lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    ),
    "categorical": (pd.Categorical, lambda c: (c.codes, c.categories, c.ordered), pd.Categorical.from_codes),
    "dates": (
        pd.arrays.DatetimeArray,
        lambda dates: ((dates.tz_convert(None) if dates.tz else dates).to_numpy(), _zone(dates.tz)),
        lambda utc, zone: pd.array(utc).tz_localize("UTC").tz_convert(zone) if zone else pd.array(utc),
    ),
    "extension": (ExtensionArray, _split_extension, pd.array),
    "dtype": (ExtensionDtype, lambda dtype: (pd.array([], dtype),), lambda values: values.dtype),
    "requests": (MetadataRequest, _split_requests, _join_requests),
    # A generator of splits, as `cv`, is used up by the fit.
    "used_up": (GeneratorType, lambda _: (), list),
    "missing": (type(pd.NA), lambda _: (), lambda: pd.NA),
    "not_a_time": (type(pd.NaT), lambda _: (), lambda: pd.NaT),
    "timestamp": (pd.Timestamp, lambda t: (t.isoformat(), _zone(t.tzinfo), t.unit), _join_timestamp),
    "datetime": (dt.datetime, lambda t: (pd.Timestamp(t),), lambda moment: moment.to_pydatetime()),
    "date": (dt.date, lambda day: (day.isoformat(),), dt.date.fromisoformat),
    "time": (dt.time, lambda time: (time.isoformat(),), dt.time.fromisoformat),
    "duration": (pd.Timedelta, lambda duration: (duration.to_timedelta64(),), pd.Timedelta),
    "timedelta": (dt.timedelta, lambda d: (d.days, d.seconds, d.microseconds), dt.timedelta),
    "offset": (dt.timezone, lambda zone: (zone.utcoffset(None),), dt.timezone),
    "period": (pd.Period, lambda period: (str(period), period.freqstr), pd.Period),
    "interval": (pd.Interval, lambda interval: (interval.left, interval.right, interval.closed), pd.Interval),
    "decimal": (Decimal, lambda number: (str(number),), Decimal),
    "uuid": (UUID, lambda uuid: (uuid.hex,), UUID),
    "range": (range, lambda numbers: (numbers.start, numbers.stop, numbers.step), range),
    "slice": (slice, lambda part: (part.start, part.stop, part.step), slice),
    "deque": (deque, lambda items: (list(items), items.maxlen), deque),
}
