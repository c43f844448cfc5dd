"""What `mismatch_summary` needs from the model and the resamples, which a trace does not otherwise hold."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pymc.logprob.transforms import LogTransform

from bmc_ppl.inference._core import RandomValueError, current_value

from .schedule import Resamples

# Counts are kept, in half precision, until the chains end.
MOST_COUNTS = 50_000_000
MOST_PRODUCTS = 2e10
UNITS_AT_ONCE = 500
# Without counts, this many rows make one effective row, as they do for the slope of a normal regression.
ROWS_AN_EFFECTIVE_ROW = 9


class KeptCounts(NamedTuple):
    counts: NDArray  # (chain, draw, unit), for every row or group or for none
    units: float  # how many independent things were resampled


def rows_to_keep(data: Resamples, draws: int) -> tuple[NDArray[np.intp], float]:
    """The rows whose counts to keep, and the number of units. In blocks, no count acts alone."""
    rows, block = data.resampling.unit_rows(data.weights), data.resampling.block
    return rows[: 0 if block or len(rows) * draws > MOST_COUNTS else None], max(len(rows) / (block or 1), 1)


def add_influence(trace: xr.DataTree, model: pm.Model, resamples: KeptCounts) -> None:
    """Add the group ``influence``, and transformed variables' draws on the scale that they are sampled on.

    ``influence`` has the share of each element's bagged variance that the counts explain, and the number of
    equal units that would give it.
    """
    counts, units = resamples
    for group in ("posterior", "unbagged"):
        if found := _transformed(trace.children[group], model):
            trace[f"unconstrained_{group}"] = xr.Dataset(found)
    plain = trace["unbagged"].to_dataset()
    draws = np.concatenate([unconstrained(trace, "posterior", str(name)) for name in plain], axis=2)
    if 0 < counts.size * draws.shape[2] <= MOST_PRODUCTS:
        table = _explained_by_counts(draws, counts)
    else:
        table = _without_counts(units, draws.shape[2])
    one = plain.isel(chain=0, draw=0, drop=True).expand_dims(statistic=["explained", "effective_rows"])
    parts = np.split(table, np.cumsum([values[0].size for values in one.values()])[:-1], axis=1)
    data = {name: part.reshape(one[name].shape) for name, part in zip(one, parts, strict=True)}
    trace["influence"] = one.copy(data=data).drop_attrs().assign_attrs(units=units)


def influence_on(trace: xr.DataTree, name: str) -> NDArray:
    """The two statistics of `add_influence`, as (2, element). A variable may have joined the trace since."""
    group = trace.children["influence"]
    if name in group:
        return group[name].to_numpy().reshape(2, -1)
    return _without_counts(group.attrs["units"], trace["unbagged"].data_vars[name][0, 0].size)


def _without_counts(units: float, size: int) -> NDArray:
    return np.tile([[np.nan], [max(units / ROWS_AN_EFFECTIVE_ROW, 1)]], size)


def unconstrained(trace: xr.DataTree, group: str, name: str) -> NDArray:
    """A variable's `elements`, transformed if the trace has that form."""
    source = trace.children.get(f"unconstrained_{group}")
    return elements((source if source is not None and name in source else trace[group]).data_vars[name])


def elements(variable: xr.DataArray) -> NDArray:
    """Shaped (chain, draw, element)."""
    return variable.to_numpy().reshape(*variable.shape[:2], -1).astype(float)


def _transformed(draws: xr.DataTree, model: pm.Model) -> dict[str, xr.DataArray]:
    """A transform that mixes elements, or whose bounds are other variables, is left out."""
    found = {}
    for rv in model.free_RVs:
        transform = model.rvs_to_transforms[rv]
        if rv.name in draws and isinstance(rv, pt.TensorVariable) and getattr(transform, "ndim_supp", 1) == 0:
            values = draws.data_vars[rv.name]
            with suppress(RandomValueError), np.errstate(all="ignore"):
                if isinstance(transform, LogTransform):  # The usual case needs no PyTensor function.
                    forward = np.log(values.to_numpy())
                else:
                    forward = current_value(transform.forward(pt.constant(values.data), *rv.owner.inputs))
                found[rv.name] = values.copy(data=forward)
    return found


def _explained_by_counts(draws: NDArray, counts: NDArray) -> NDArray:
    """``sum v`` and ``(sum v)^2 / sum v^2``, for the share ``v`` of the variance that each count explains.

    Both sums are corrected for the noise of correlations that are estimated from the draws.
    """
    draws, counts = _standardised(draws.reshape(-1, draws.shape[2])), counts.reshape(-1, counts.shape[2])
    units, noise = counts.shape[1], 1 / len(draws)
    total, squares = np.zeros((2, draws.shape[1]))
    for start in range(0, units, UNITS_AT_ONCE):
        shares = (_standardised(counts[:, start : start + UNITS_AT_ONCE]).T @ draws * noise) ** 2
        total += (shares - noise).sum(axis=0)
        squares += (shares**2 - 6 * noise * shares + 3 * noise**2).sum(axis=0)
    # The counts have a fixed total, so they vary in one direction fewer than their number.
    explained = np.clip(total * (1 - 1 / units), 1e-3, 1 - 1e-3)
    return np.array([explained, np.clip(total**2 / np.maximum(squares, 1e-12), 1, units)])


def _standardised(values: NDArray) -> NDArray:
    centred = (values - values.mean(axis=0, dtype=np.result_type(values, np.float32))).astype(np.float32)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    return centred / np.where(spread > 0, spread, 1)
