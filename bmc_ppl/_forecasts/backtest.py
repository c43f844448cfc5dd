"""Refit for each round of forecasts, on what was known then, and score the results."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .history import History
from .quantiles import member_median, pinball
from .snapshot import FEW_DRAWS, Options, Snapshot
from .tuning import Settings

INTERVALS = {"coverage_50": (0.25, 0.75), "coverage_90": (0.05, 0.95)}
PEERS = ("bmc", "median", "mean")
# Of each round's posterior, for the plot.
KEPT_DRAWS = 200
SAMPLING = {"chains": 1, "draws": FEW_DRAWS, "progressbar": False, "compute_convergence_checks": False}


@dataclass(frozen=True)
class Backtest:
    """What each round's fit gave.

    Attributes
    ----------
    quantiles
        (tasks, levels), of the pool.
    scores
        (tasks, `PEERS` and then members, the weighted interval score and then `INTERVALS`).
    rounds
        By ``origin``: draws of the ``weights``, and the ``half_life``, ``power`` and ``spread``.
    """

    levels: NDArray
    quantiles: NDArray
    scores: NDArray
    rounds: xr.Dataset

    @classmethod
    def run(cls, history: History, settings: Settings, options: Options) -> Self:
        submissions = history.submissions
        levels, names = submissions.usual_levels(), submissions.members
        origins = np.unique(history.origins)
        quantiles = np.empty((len(submissions.tasks), len(levels)))
        scores = np.empty((len(quantiles), len(PEERS) + len(names), 1 + len(INTERVALS)))
        weights, chosen = np.full((len(origins), KEPT_DRAWS, len(names)), np.nan), []
        for place, origin in enumerate(origins):
            tasks, joined = np.flatnonzero(history.origins == origin), history.joined <= origin
            known = int(history.known[tasks[0]])
            snapshot = Snapshot.at(history, settings, options, known, joined)
            trace = options.sample(snapshot.model(history), **SAMPLING)
            members = history.members(
                submissions.take(tasks), known, np.concatenate([levels, *INTERVALS.values()])
            )
            pooled = snapshot.predict(trace, members, names, history.keys.iloc[tasks])
            quantiles[tasks] = pooled[:, np.isin(members.levels, levels)]
            peers = np.stack(
                [pooled, member_median(members.given), np.nanmean(members.given, axis=1)], axis=1
            )
            lines = np.concatenate([peers, members.given], axis=1)
            scores[tasks] = _scores(lines, members.levels, levels, history.outcomes[tasks])
            draws = trace["posterior"]["weights"].to_numpy().reshape(-1, joined.sum())
            weights[place][:, joined] = draws[np.linspace(0, len(draws) - 1, KEPT_DRAWS).astype(int)]
            spread = snapshot.stretch * float(trace["posterior"]["weights_spread"].mean())
            chosen.append((snapshot.half_life, snapshot.power, spread))
        dated = history.keys[history.layout.origin or history.layout.time].dtype.kind == "M"
        labels = pd.to_datetime(origins, unit="D").round("ms") if dated else origins
        rounds = pd.DataFrame(
            chosen, pd.Index(labels, name="origin"), ["half_life", "power", "spread"]
        ).to_xarray()
        rounds = rounds.assign(weights=(("origin", "draw", "member"), weights)).assign_coords(
            member=list(names)
        )
        return cls(levels, quantiles, scores, rounds)

    @property
    def lines(self) -> pd.Index:
        names = self.rounds.indexes["member"]
        return pd.Index([*PEERS, *(f"{name} (member)" if name in PEERS else name for name in names)])

    def table(self) -> pd.DataFrame:
        """Means over the tasks that each line forecast, with the members from best to worst."""
        loss = pd.DataFrame(self.scores[..., 0], columns=self.lines)
        ours = loss.notna().mul(loss["bmc"], axis=0).sum()
        table = pd.DataFrame({"wis": loss.mean(), "relative_wis": loss.sum() / ours})
        for place, name in enumerate(INTERVALS, start=1):
            table[name] = pd.DataFrame(self.scores[..., place], columns=self.lines).mean()
        table["tasks"] = loss.count()
        return pd.concat([table.iloc[: len(PEERS)], table.iloc[len(PEERS) :].sort_values("relative_wis")])


def _scores(quantiles: NDArray, given: NDArray, levels: NDArray, outcomes: NDArray) -> NDArray:
    """Twice the mean pinball loss is the weighted interval score."""
    loss, y = 2 * pinball(quantiles[..., np.isin(given, levels)], outcomes, levels), outcomes[:, None]
    bounds = [np.moveaxis(quantiles[..., np.isin(given, pair)], -1, 0) for pair in INTERVALS.values()]
    covered = [np.where(np.isnan(loss), np.nan, (low <= y) & (y <= high)) for low, high in bounds]
    return np.stack([loss, *covered], axis=-1)
