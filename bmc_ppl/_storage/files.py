"""Save and load fits: one NetCDF file, with the trace in ArviZ's groups and the rest through skops."""

import os
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
import skops.io
import xarray as xr
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted
from skops.io.exceptions import UntrustedTypesFoundException

from .foreign import netcdf_form, with_labels
from .plain import from_plain, own_kind, to_plain
from .writing import replace_with_netcdf

FORMAT_VERSION = 3
GROUP = "bmc_ppl"
RESULTS = ("Combination", "ForecastPool")
# What our own members and encoders need, beyond the types that skops trusts itself.
TRUSTED = (
    "numpy.dtype",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.tree._tree.Tree",
)
# A fit keeps its `cv`. These hold numbers and arrays, and run nothing as they load.
SPLITTERS = [
    kind for kind in vars(model_selection).values() if isinstance(kind, type) and hasattr(kind, "split")
]


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a result of `combine` or `combine_forecasts`, to one file.

    ``az.from_netcdf`` also opens it. The file is complete or, after an error, as it was before.
    A failed write raises ``OSError``.

    Examples
    --------
    >>> import tempfile
    >>> from bmc_ppl import combine
    >>> blend = combine({"a": [-1.0, -3.0], "b": [-2.0, -1.0]}, random_seed=0)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(blend, f"{folder}/blend.nc")
    ...     load(f"{folder}/blend.nc").weights.equals(blend.weights)
    True
    """
    kind = own_kind(fit)
    if kind is None or not (isinstance(fit, BaseEstimator) or kind in RESULTS):
        raise TypeError(
            "`save` takes a bmc_ppl estimator or a result of `combine` or `combine_forecasts`, "
            f"not a {type(fit).__name__}."
        )
    attribute = "trace" if kind in RESULTS else "trace_"
    if isinstance(fit, BaseEstimator):
        check_is_fitted(fit)
    tree, labels = netcdf_form(getattr(fit, attribute, xr.DataTree()))
    rest = object.__new__(type(fit))
    vars(rest).update({name: value for name, value in vars(fit).items() if name != attribute})
    state = _dump({"fit": rest, "trace_attribute": attribute, "trace_labels": labels})
    versions = {name.replace("-", "_"): version(name) for name in ("bmc-ppl", "scikit-learn", "skops")}
    attrs = {"format_version": FORMAT_VERSION, "kind": kind, **versions}
    tree[GROUP] = xr.Dataset({"state": ("byte", np.frombuffer(state, dtype=np.uint8))}, attrs=attrs)
    replace_with_netcdf(path, tree)


def load(path: str | os.PathLike[str], *, trusted: Iterable[str | type] = ()) -> Any:
    """Read what `save` wrote. Nothing is unpickled.

    Parameters
    ----------
    path
        The file.
    trusted
        Types and functions that your own members need, such as ``"lightgbm.basic.Booster"``. The error
        for a file that needs any lists them. Trusting one lets the file run its code.
    """
    with open(path, "rb") as file:
        try:
            tree = xr.load_datatree(file, engine="h5netcdf")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path} is truncated, damaged, or not a file from `bmc_ppl.save`: {error}"
            ) from error
    if GROUP not in tree.children or "format_version" not in tree[GROUP].attrs:
        raise ValueError(f"{path} is NetCDF, but not from `bmc_ppl.save`. For a trace, use `az.from_netcdf`.")
    if (found := tree[GROUP].attrs["format_version"]) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {found}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade bmc-ppl."
        )
    state = tree[GROUP]["state"].to_numpy().tobytes()
    allowed = [
        *TRUSTED,
        *(t if isinstance(t, str) else f"{t.__module__}.{t.__name__}" for t in (*SPLITTERS, *trusted)),
    ]
    try:
        contents = from_plain(skops.io.loads(state, trusted=allowed))
    except UntrustedTypesFoundException:
        needed = sorted(set(skops.io.get_untrusted_types(data=state)) - set(allowed))
        raise ValueError(
            f"{path} holds types that are not trusted by default. If you trust them and the file's source, "
            f"pass `trusted={needed}`."
        ) from None
    trace = with_labels(tree, contents["trace_labels"])
    if trace.children:
        setattr(contents["fit"], contents["trace_attribute"], trace)
    return contents["fit"]


def _dump(contents: dict[str, Any]) -> bytes:
    """Read other people's types back, because skops also writes what it cannot load, such as a lambda."""
    try:
        state = skops.io.dumps(to_plain(contents))
        if not set(needed := skops.io.get_untrusted_types(data=state)) <= set(TRUSTED):
            from_plain(skops.io.loads(state, trusted=needed))
    except Exception as error:
        raise ValueError(
            f"Part of this fit cannot be saved without pickle ({type(error).__name__}: {error}). "
            "Replace any lambda, local function or local class with one defined in a module, or use pickle."
        ) from error
    return state
