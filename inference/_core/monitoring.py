"""Choose the few variables of a trace that people plot and that convergence is judged on."""

from collections.abc import Callable

import numpy as np
import xarray as xr

# ArviZ refuses a plot of more panels.
MAX_PANELS = 40
LARGEST = 10


def monitor(trace: xr.DataTree, choose: Callable[[xr.Dataset], xr.Dataset]) -> list[str]:
    """The names of the quantities that ``choose`` takes from the posterior, or derives from it.

    Derived quantities are added to the posterior, and the names to its attribute ``monitored``, so
    ``choose`` runs once for a trace. A variable that would overfill a plot is replaced by its largest
    elements, as ``{name}_largest``.
    """
    posterior = trace["posterior"]
    if "monitored" not in posterior.attrs:
        chosen = choose(posterior.to_dataset())
        shown, room = {}, MAX_PANELS
        for name, values in sorted(chosen.data_vars.items(), key=lambda item: item[1].size):
            if _panels(values) > room:
                values = _largest(values, min(LARGEST, room))
            if _panels(values):
                shown[name] = values
                room -= _panels(values)
        ordered = [shown[name] for name in chosen.data_vars if name in shown]
        posterior.update({values.name: values for values in ordered if values.name not in posterior})
        posterior.attrs["monitored"] = "\n".join(str(values.name) for values in ordered)
    return posterior.attrs["monitored"].splitlines()


def _panels(values: xr.DataArray) -> int:
    return values.size // (values.sizes["chain"] * values.sizes["draw"])


def _largest(values: xr.DataArray, count: int) -> xr.DataArray:
    dims, name = values.dims[2:], f"{values.name}_largest"
    flat = values.to_numpy().reshape(*values.shape[:2], -1)
    places = np.argsort(-np.abs(flat.mean(axis=(0, 1))), kind="stable")[:count]
    labels = [
        ", ".join(str(values.get_index(dim)[at]) for dim, at in zip(dims, index, strict=True))
        for index in np.ndindex(values.shape[2:])
    ]
    coords = {f"{name}_element": [labels[place] for place in places]}
    return xr.DataArray(flat[..., places], coords, ("chain", "draw", *coords), name=name)
