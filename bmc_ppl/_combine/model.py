"""A combination's scores as a PyMC model, and its trace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl import models
from bmc_ppl._tables import MAX_DRAWN_VALUES
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import Varying

from .weighting import pooled, with_floor


@dataclass(frozen=True)
class Scored:
    """The rows that count and that some member scored, at ``places`` among all rows.

    ``density`` is each row's (rows, members) density over its largest, whose log is ``top``, and 0 where a
    member is not ``present``. ``removed`` is how much of its count goes when a row is left out: one copy
    where counts are whole, as if the table repeated the row, and otherwise all of it.
    """

    places: NDArray[np.intp]
    log_density: NDArray[np.float64]
    top: NDArray[np.float64]
    density: NDArray[np.float64]
    present: NDArray[np.bool_]
    counts: NDArray[np.float64]
    removed: NDArray[np.float64]

    @classmethod
    def of(cls, scores: xr.Dataset) -> Self:
        counts, log_density = row_counts(scores), scores["log_density"].to_numpy()
        places = np.flatnonzero((counts > 0) & ~np.isnan(log_density).all(axis=1))
        counts, log_density = counts[places], log_density[places]
        present, top = ~np.isnan(log_density), np.nanmax(log_density, axis=1)
        density = np.where(present, np.exp(log_density - top[:, None]), 0.0)
        removed = np.ones(len(counts)) if (counts % 1 == 0).all() else counts
        return cls(places, log_density, top, density, present, counts, removed)


def row_counts(scores: xr.Dataset) -> NDArray[np.float64]:
    return scores["row_weight"].to_numpy() if "row_weight" in scores else np.ones(scores.sizes["row"])


def build_model(scores: xr.Dataset, concentration: Any, varying: Varying | None) -> pm.Model:
    log_density, counts = scores["log_density"], None
    if "row_weight" in scores:
        counts = row_counts(scores)
        # A row that does not count may be impossible for every member.
        ignored = (counts == 0) & ~(log_density.to_numpy() > -np.inf).any(axis=1)
        log_density = log_density.where(xr.DataArray(~ignored, dims="row"))
    with pm.Model(model=None) as model:
        options = {"concentration": concentration, "varying": varying, "row_weights": counts}
        models.combination("weights", log_density, dims="member", **options)
    return model


class Trace(xr.DataTree):
    """A trace whose ``log_likelihood`` is computed when ``az.loo`` asks for it.

    Holding it would take a number for each draw and row, in memory and in every saved file.
    """

    pointwise: Callable[[xr.DataTree], xr.Dataset]

    def __getattr__(self, name: str) -> Any:
        if name == "log_likelihood" and name not in self.children and "pointwise" in vars(self):
            return self.pointwise(self)
        return super().__getattr__(name)


def log_likelihood(scores: xr.Dataset, varying: Varying | None, trace: xr.DataTree) -> xr.Dataset:
    """The model's pointwise log likelihood, of the rows that count."""
    rows, draws = Scored.of(scores), PoolDraws.from_trace(trace, "weights", "linear", varying)
    if len(rows.places) * len(draws.weights) > MAX_DRAWN_VALUES:
        raise ValueError(
            f"The log likelihood of {len(rows.places):,} rows in each draw is over the limit of "
            f"{MAX_DRAWN_VALUES:,} values. The combination's `evaluate()` gives its elpd without it."
        )
    values = np.empty((len(draws.weights), len(rows.places)))
    covariates = varying.table.iloc[rows.places] if varying else None
    for chunk, local in draws.local_weights(covariates, len(rows.places)):
        local = with_floor(local)
        values[:, chunk] = np.log(pooled(local, rows.density[chunk]) / pooled(local, rows.present[chunk]))
    values += rows.top
    values *= rows.counts
    # `az.loo` raises on a row that is equal in every draw, as one is where only one member is present.
    steady = np.ptp(values, axis=0) < 1e-9
    values[:, steady] += np.linspace(-1e-9, 1e-9, len(values))[:, None] * np.maximum(
        1, np.abs(values[0, steady])
    )
    coords = {dim: trace["posterior"].indexes[dim] for dim in ("chain", "draw")}
    coords["row"] = scores.get_index("row")[rows.places]
    return xr.Dataset({"weights_observed": (list(coords), values.reshape(*draws.shape, -1))}, coords)
