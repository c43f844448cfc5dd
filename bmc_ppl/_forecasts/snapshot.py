"""The PyMC model as of one date, and its predictions."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl import inference, models
from bmc_ppl._combine import among, mean_weights
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import Varying

from .history import History, Members
from .quantiles import FIT_LEVELS, from_power, pinball, stretched, to_power, weighted, widened
from .tuning import Settings

# Added to each member's concentration, so that one with a poor record can come back.
LEAST_CONCENTRATION = 0.1
# The stretch follows the whole past. The model's own spread follows recent dates, which mislead at a turn.
SPREAD_SCALE = 0.05
# Tasks older than this many half-lives count for under 2% of a new one, and are left out.
OLDEST = 6
# A chain's draws. Few tasks leave weights near 0, which mix slowly, but there draws are cheap.
FEW_DRAWS, MANY_DRAWS, FEW_FORECASTS = 500, 2000, 20_000


@dataclass(frozen=True)
class Options:
    """The user's choices, which every fit repeats. ``effects`` has the columns by which weights vary."""

    half_life: float | None
    power: float | None
    effects: dict[str, Any]
    seed: int
    sampling: dict[str, Any]

    def sample(self, model: pm.Model, **defaults: Any) -> xr.DataTree:
        return inference.sample(model, random_seed=self.seed, **defaults | self.sampling)


@dataclass(frozen=True)
class Snapshot:
    """All that is settled before sampling, from the first ``known`` dates.

    ``prior_weights`` has the members who had forecast by then, and ``tasks`` the places in the record of
    those that the model has.
    """

    known: int
    half_life: float
    power: float
    stretch: float
    prior_weights: pd.Series
    tasks: NDArray
    varying: Varying | None

    @classmethod
    def at(cls, history: History, settings: Settings, options: Options, known: int, joined: NDArray) -> Self:
        record, effects, half_life = history.record, options.effects, float(settings.half_life[known])
        prior_weights = pd.Series(record.prior_weights(half_life)[known], history.submissions.members)[joined]
        tasks = np.flatnonzero((record.dates < known) & (known - 1 - record.dates <= OLDEST * half_life))
        varying = None
        if effects and len(tasks) and len(prior_weights) > 1:
            table = history.keys.iloc[history.scored[tasks]][list(effects)].reset_index(drop=True)
            varying = Varying(table, {column: effect for column, effect in effects.items() if effect})
        return cls(
            known,
            half_life,
            float(settings.power[known]),
            float(settings.stretch[known]),
            prior_weights,
            tasks,
            varying,
        )

    @property
    def draws(self) -> int:
        cheap = not self.varying and len(self.tasks) * len(self.prior_weights) <= FEW_FORECASTS
        return MANY_DRAWS if cheap else FEW_DRAWS

    def concentration(self, prior_weights: Any) -> Any:
        return LEAST_CONCENTRATION + prior_weights / self.prior_weights.mean()

    def model(self, history: History) -> pm.Model:
        """Each task is centred on its median forecast and divided by its size."""
        record, tasks, members = history.record, self.tasks, self.prior_weights.index
        concentration = self.concentration(self.prior_weights.to_numpy())
        if len(tasks):
            cells = np.ix_(tasks, history.submissions.members.get_indexer(members))
            present, centres = record.present[cells], record.centres[tasks]
            shares = among(self.prior_weights.to_numpy(), present)
            zero = to_power(centres, self.power)
            unit = to_power(np.abs(centres) + record.sizes[tasks], self.power) - np.abs(zero)
            quantiles = self._prepared(record.quantiles[cells], shares, FIT_LEVELS)
            quantiles = (quantiles - zero[:, None, None]) / unit[:, None, None]
            y = (to_power(record.outcomes[tasks], self.power) - zero) / unit
            counts = record.counts[tasks] * 0.5 ** ((self.known - 1 - record.dates[tasks]) / self.half_life)
            scale = max(np.average(pinball(weighted(shares, quantiles), y), weights=counts), 1e-3)
        else:  # One row that counts for nothing keeps the model's variables the same.
            present, y, counts, scale = np.ones((1, len(members)), dtype=bool), np.zeros(1), np.zeros(1), 1.0
            quantiles = np.tile(FIT_LEVELS, (1, len(members), 1))
        with pm.Model(model=None) as model:
            models.combination(
                "weights",
                quantiles,
                y,
                levels=FIT_LEVELS,
                mask=None if present.all() else present,
                row_weights=counts,
                concentration=concentration,
                varying=self.varying,
                members=list(members),
                dims=("task", "member"),
                spread_scale=SPREAD_SCALE,
                loss_scale=scale,
            )
        return model

    def predict(self, trace: xr.DataTree, members: Members, names: pd.Index, keys: pd.DataFrame) -> NDArray:
        """The (tasks, levels) pool at the posterior mean. A new member has the weight of the prior."""
        present, places = ~np.isnan(members.screened[..., 0]), self.prior_weights.index.get_indexer(names)
        prior_weights = np.r_[self.prior_weights, 1.0][places]
        shares = among(prior_weights, present)
        quantiles = self._prepared(np.nan_to_num(members.screened), shares, members.levels)
        if len(self.tasks):
            draws = PoolDraws.from_trace(trace, "weights", "linear", self.varying)
            newcomer = self.concentration(1.0) / self.concentration(self.prior_weights).sum()
            weights = _extended(draws.weights, places, newcomer)
            draws = replace(
                draws,
                weights=weights / weights.sum(axis=1, keepdims=True),
                effects=[_extended(effect, places, 0.0) for effect in draws.effects],
            )
            pooled = weighted(mean_weights(draws, keys, present), quantiles)
            pooled = stretched(pooled, float(trace["posterior"]["weights_spread"].mean()), members.levels)
        else:
            pooled = weighted(shares, quantiles)
        return np.maximum(from_power(np.sort(pooled, axis=1), self.power), members.floor[:, None])

    def _prepared(self, quantiles: NDArray, shares: NDArray, levels: NDArray) -> NDArray:
        """Members' quantiles as the model pools them."""
        return np.sort(
            stretched(widened(to_power(quantiles, self.power), shares, levels), self.stretch, levels)
        )


def _extended(values: NDArray, places: NDArray, newcomer: float) -> NDArray:
    return np.where(places >= 0, values[..., places], newcomer)
