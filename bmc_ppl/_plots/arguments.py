"""What the plots take, and what they say when given something else."""

from numbers import Integral, Real
from typing import Any

import pandas as pd
import xarray as xr

ENSEMBLES = "a fitted BMCClassifier or BMCRegressor, a result of `combine` or `combine_forecasts`"
REGRESSORS = "a fitted BMCRegressor, BCMACRegressor or BNNRegressor"


def wrong_kind(fit: Any, kinds: str) -> ValueError:
    name = type(fit).__name__
    given = f"an unfitted {name}" if is_unfitted(fit) else f"this {name}"
    return ValueError(f"This plot takes {kinds}. It cannot draw {given}.")


def is_unfitted(fit: Any) -> bool:
    return hasattr(fit, "get_params") and not hasattr(fit, "n_features_in_") and not hasattr(fit, "classes_")


def trace_of(fit: Any, kinds: str) -> xr.DataTree:
    trace = fit if isinstance(fit, xr.DataTree) else getattr(fit, "trace_", getattr(fit, "trace", None))
    if not isinstance(trace, xr.DataTree) or "posterior" not in trace.children:
        raise wrong_kind(fit, kinds)
    return trace


def check_options(top: int = 1, prob: float = 0.5) -> None:
    if not (isinstance(top, Integral) and top >= 1):
        raise ValueError(f"`top` must be a whole number of at least 1, not {top!r}.")
    if not (isinstance(prob, Real) and 0 < prob < 1):
        raise ValueError(f"`prob` must be between 0 and 1, not {prob!r}.")


def on_axis(values: pd.Series, fit: Any) -> tuple[pd.Series, str]:
    """A column's values as an axis shows them, and its label. An estimator holds times as days."""
    label, kind = values.name, None
    if schema := getattr(fit, "schema_", None):
        kind = {schema.label(place): column.kind for place, column in enumerate(schema.columns)}.get(label)
    label = f"column {label}" if isinstance(label, Integral) else str(label)
    if values.dtype.kind == "m":
        values, kind = values / pd.Timedelta(days=1), "duration"
    if values.dtype.kind == "M":
        return values.dt.tz_localize(None), label
    if kind == "date":
        return pd.to_datetime(values, unit="D").dt.round("ms"), label
    return values.astype(float), f"{label} (days)" if kind == "duration" else label
