"""A forest plot of a combination's weights."""

import warnings
from typing import Any

import numpy as np
import xarray as xr
from arviz_base import rcParams
from arviz_plots import PlotCollection, plot_forest

from .arguments import ENSEMBLES, check_options, trace_of, wrong_kind
from .panel import LINE, MARGIN, POINT, ZERO, Panel, add_key, figure_options, percent, room_for

KINDS = f"{ENSEMBLES}, or a trace of their models"
THIN, THICK = {"width": 1.2}, {"width": 4}


def plot_weights(
    fit: Any, *, top: int = 25, var_name: str = "weights", backend: str | None = None, **kwargs: Any
) -> PlotCollection:
    """Each member's weight with its intervals, heaviest first. Weights that vary are at average covariates.

    Parameters
    ----------
    fit
        A fitted `BMCClassifier` or `BMCRegressor`, a result of `combine` or `combine_forecasts`, or a trace.
    top
        Members beyond this many share a last line.
    var_name
        The weights' name in the trace.
    backend, **kwargs
        For ``az.plot_forest``, such as ``ci_probs=(0.5, 0.95)``.
    """
    check_options(top=top)
    weights = _weights(fit, var_name)
    order = np.argsort(-weights.to_numpy().mean(axis=(0, 1)), kind="stable")
    draws, names = weights.to_numpy()[..., order], list(weights.get_index(weights.dims[-1])[order])
    if len(names) > top + 1:
        rest = draws[..., top:]
        draws = np.dstack([draws[..., :top], rest.mean(axis=-1)])
        names = [*names[:top], f"mean of {rest.shape[-1]} others ({rest.sum(axis=-1).mean():.0%} in all)"]

    (width, height), prob = room_for(names), rcParams["stats.ci_prob"]
    options = {
        "combined": True,
        "ci_probs": (0.5 if prob > 0.5 else prob / 2, prob),
        "ci_kind": rcParams["stats.ci_kind"],
        "point_estimate": rcParams["stats.point_estimate"],
    } | {name: value for name, value in kwargs.items() if value is not None}
    # The names are tick labels, for which the layout makes room, in place of ArviZ's panel of text.
    size = figure_options(width + 5.5, MARGIN + max(height, 1.0), backend)
    options["figure_kwargs"] = size | {"width_ratios": [1]} | options.get("figure_kwargs", {})
    visuals = {"ticklabels": False, "remove_axis": False, "twig": THIN, "trunk": THICK}
    options["visuals"] = visuals | options.get("visuals", {})
    shown = xr.Dataset({"weight": (("chain", "draw", "member"), draws)}, {"member": np.arange(len(names))})
    tree = xr.DataTree.from_dict({"posterior": shown})
    with warnings.catch_warnings():  # ArviZ 1.3 calls a method that xarray has deprecated.
        warnings.filterwarnings("ignore", "Dataset.to_array", FutureWarning)
        figure = plot_forest(tree, backend=backend, **options | {"cols": [], "labels": []})

    panel = Panel(figure.backend, figure.get_target("weight", {}))
    places = figure.get_aes_as_dataset("y")["weight"]
    places = places.mean([dim for dim in places.dims if dim != "member"]).to_numpy()
    panel.name_rows(places, names)
    panel.ylim((places.min() - 0.7, places.max() + 0.7))
    panel.vline(0, **ZERO)
    panel.label("weight")
    kind = "HDI" if options["ci_kind"] == "hdi" else "interval"
    inner, outer = (f"{percent(prob)} {kind}" for prob in options["ci_probs"])
    point = POINT | {"markerfacecolor": "none"} if figure.backend == "matplotlib" else POINT
    add_key(figure, {options["point_estimate"]: point, inner: LINE | THICK, outer: LINE | THIN})
    return figure


def _weights(fit: Any, var_name: str) -> xr.DataArray:
    posterior = trace_of(fit, KINDS)["posterior"].data_vars
    if not isinstance(fit, xr.DataTree) and not (hasattr(fit, "weights_") or hasattr(fit, "weights")):
        raise wrong_kind(fit, KINDS)
    vectors = [name for name, values in posterior.items() if values.ndim == 3]
    if var_name not in vectors:
        raise ValueError(
            f"This plot takes {KINDS}. The posterior has no vector {var_name!r}, so give the weights' name "
            f"as `var_name`. Its vectors are {vectors}."
        )
    return posterior[var_name].transpose("chain", "draw", ...)
