"""A fit as plain containers that skops can store, and back.

Our own classes, and the values in `foreign`, become ``{TAG: kind, ...}`` dicts. Kinds are part of the file
format, so a class can move or be renamed without changing it.
"""

import copy
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from pkgutil import resolve_name
from types import FunctionType
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from sklearn.base import BaseEstimator

from .foreign import COLLECTIONS, FOREIGN, MAPPINGS
from .packing import PRIMITIVES, holds_trees, pack, unpack

# From this length on, numbers and text are stored as one string: skops takes long over each value.
LONG_LIST = 16
SKOPS_KNOWS = ("numpy", "scipy.", "sklearn.")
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
    "Conditionals": "bmc_ppl._estimators.distribution.conditionals:Conditionals",
    "Encoder": "bmc_ppl._tables.encoding:Encoder",
    "Extrapolation": "bmc_ppl._estimators.distribution.extrapolation:Extrapolation",
    "Fit": "bmc_ppl._members.member:Fit",
    "ForecastBlock": "bmc_ppl._forecasts.submissions:Block",
    "ForecastLayout": "bmc_ppl._forecasts.layout:Layout",
    "ForecastOptions": "bmc_ppl._forecasts.snapshot:Options",
    "ForecastPool": "bmc_ppl._forecasts.pool:ForecastPool",
    "ForecastSnapshot": "bmc_ppl._forecasts.snapshot:Snapshot",
    "ForecastSubmissions": "bmc_ppl._forecasts.submissions:Submissions",
    "ForestInputs": "bmc_ppl._estimators.distribution.forest_inputs:ForestInputs",
    "FlatForest": "bmc_ppl._members.flat_forest:FlatForest",
    "Grid": "bmc_ppl.models._bcmac.layout:Grid",
    "KernelRidgeClassifier": "bmc_ppl._members.kernel_ridge:KernelRidgeClassifier",
    "KernelRidgeRegressor": "bmc_ppl._members.kernel_ridge:KernelRidgeRegressor",
    "Network": "bmc_ppl._members.network:Network",
    "ObliviousBoosting": "bmc_ppl._members.boosting:ObliviousBoosting",
    "QuantileForest": "bmc_ppl._estimators.distribution.quantile_forest:QuantileForest",
    "RelevanceKernel": "bmc_ppl._members.relevance:RelevanceKernel",
    "ScaledResiduals": "bmc_ppl._estimators.distribution.scaled_residuals:ScaledResiduals",
    "Schema": "bmc_ppl._tables.table:Schema",
    "StoppedBoosting": "bmc_ppl._members.stopped_boosting:StoppedBoosting",
    "Summary": "bmc_ppl.inference._bcmac.summary:Summary",
    "Support": "bmc_ppl._estimators.distribution.support:Support",
    "Tiling": "bmc_ppl.models._bcmac.tiling:Tiling",
    "Varying": "bmc_ppl.models._combination.varying:Varying",
    "VaryingTerm": "bmc_ppl.models._combination.varying:Term",
}
OWN_KINDS = {path: kind for kind, path in OWN_CLASSES.items()}


def own_kind(value: Any) -> str | None:
    return OWN_KINDS.get(f"{type(value).__module__}:{type(value).__qualname__}")


def to_plain(value: Any) -> Any:
    """A copy in plain form. Arrays of numbers are shared, not copied."""
    cls: type = type(value)
    if cls in PRIMITIVES:
        return value
    if kind := own_kind(value):
        return {TAG: kind, "fields": to_plain(value.__getstate__())}
    if holds_trees(value):
        return {TAG: "trees", "fields": to_plain(pack(value))}
    if kind := _container_kind(value) or _foreign_kind(cls):
        return {TAG: kind, "fields": to_plain(FOREIGN[kind][1](value))}
    if _is_record(cls):
        return _rebuilt(copy.copy(value), to_plain)
    _refuse_if_changed(value)
    return _rebuilt(value, to_plain)


def from_plain(value: Any) -> Any:
    if type(value) in PRIMITIVES:
        return value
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
    """Convert what a container holds. A record is changed in place."""
    kind: type = type(value)
    if kind is dict:
        return {key: convert(item) for key, item in value.items()}
    if kind in (list, tuple):
        return kind(map(convert, value))
    if kind is np.ndarray and value.dtype == object:
        return np.fromiter(map(convert, value.flat), dtype=object, count=value.size).reshape(value.shape)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(convert, value))
    if kind is partial:
        return partial(value.func, *convert(value.args), **convert(value.keywords))
    if _is_record(kind):
        vars(value).update(convert(vars(value)))
    return value


def _container_kind(value: Any) -> str | None:
    """The kind of a container that skops would change, or store slowly."""
    kind = type(value)
    if kind in MAPPINGS.values():
        # skops keeps keys as text, so False comes back as True, and 1 and "1" as one key.
        safe = kind is dict and set(map(type, value)) in (set(), {str}, {int}) and TAG not in value
        return None if safe else "mapping"
    if kind in COLLECTIONS.values():
        if kind in (list, tuple) and not (len(value) >= LONG_LIST and set(map(type, value)) <= PRIMITIVES):
            return None
        return "json" if kind is list else "collection"
    if kind is np.ndarray and value.dtype.kind in "OT":
        return None if value.dtype == object and value.ndim == 1 and len(value) < LONG_LIST else "objects"
    return None


@lru_cache(maxsize=1024)
def _foreign_kind(kind: type) -> str | None:
    return next((name for name, (types, _, _) in FOREIGN.items() if issubclass(kind, types)), None)


@lru_cache(maxsize=1024)
def _is_record(kind: type) -> bool:
    """Whether an object is no more than its attributes, so that they can be converted in a copy."""
    if issubclass(kind, BaseEstimator):
        return True
    hooks = ("__new__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__", "__copy__", "__del__")
    return bool(kind.__dictoffset__) and all(
        getattr(kind, h, None) is getattr(object, h, None) for h in hooks
    )


def _refuse_if_changed(value: Any) -> None:
    """Raise for what skops would save without complaint, and load as something else."""
    kind = type(value)
    if kind is FunctionType:
        if getattr(sys.modules.get(value.__module__), value.__name__, None) is not value:
            raise TypeError(f"the function {value.__qualname__} cannot be imported by its name")
        return
    if kind in (dict, list, tuple, ZoneInfo) or callable(value) or kind.__module__.startswith(SKOPS_KNOWS):
        return
    attributes = getattr(value, "__dict__", {})
    for held in (value, *attributes.values()):
        truths = isinstance(held, dict) and any(isinstance(key, bool | np.bool_) for key in held)
        if truths or (isinstance(held, dict) and len(set(map(str, held))) < len(held)):
            raise TypeError(f"a {kind.__name__} holds a dict with the keys {list(held)[:5]}")
    # skops keeps an object's state, or its constructor's arguments, and follows no other recipe.
    stateless = not attributes and kind.__getstate__ is object.__getstate__
    if stateless and kind.__reduce__ is not object.__reduce__ and value.__reduce__()[0] is not kind:
        raise TypeError(f"a {kind.__module__}.{kind.__name__} would load empty")
