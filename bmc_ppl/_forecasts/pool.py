"""The result of `combine_forecasts`."""

import warnings
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bmc_ppl._combine import Weighted
from bmc_ppl.models._combination import Varying, check_levels

from .backtest import Backtest
from .history import History
from .layout import Layout, as_frame, check_kinds
from .outcomes import check_match, read_outcomes, revised
from .reading import read_forecasts
from .snapshot import Options, Snapshot
from .submissions import Submissions
from .tuning import Settings

REBUILT = ("model", "_history", "_settings", "_backtest")


class ForecastPool(Weighted):
    """What `combine_forecasts` returns.

    Attributes
    ----------
    trace : xarray.DataTree
        The posterior, with ``weights`` along ``member``, and ``weights_spread``.
    layout
        The names of the columns, among them those that name a ``task`` and a ``series``.
    observed : pandas.DataFrame or None
        The outcomes so far.
    """

    _parameters = ("weights_spread",)
    _submissions: Submissions
    _snapshot: Snapshot

    def __init__(self, layout: Layout, options: Options) -> None:
        self.layout, self._options = layout, options
        self.observed: pd.DataFrame | None = None

    def update(self, forecasts: Any = None, observed: Any = None) -> Self:
        """Add forecasts and outcomes, and refit in place. The result is that of a new fit on them all.

        A member's new forecast of a task replaces its old one, and a new outcome replaces an old one. An
        outcome of NaN withdraws it. After an error the pool is as it was.
        """
        layout, options = self.layout, self._options
        submissions, outcomes = getattr(self, "_submissions", None), self.observed
        if forecasts is not None and len(frame := as_frame(forecasts, "forecasts")):
            new = read_forecasts(frame, layout.like(frame))[0]
            if submissions is None:
                new.check_shared(layout)
            new.check_origins(layout)
            submissions = new.in_order(layout) if submissions is None else submissions.updated(new, layout)
        if submissions is None:
            raise ValueError("`forecasts` is empty.")
        if observed is not None and len(frame := as_frame(observed, "observed")):
            outcomes = revised(outcomes, read_outcomes(frame, layout), layout)
        if outcomes is not None:
            check_match(layout.keys(submissions.tasks), outcomes, layout)
        history = History(submissions, outcomes, layout)
        settings = Settings.learn(history.record, options.half_life, options.power)
        snapshot = Snapshot.at(history, settings, options, history.now, np.isfinite(history.joined))
        model = snapshot.model(history)
        trace = options.sample(model, draws=snapshot.draws)
        vars(self).pop("_backtest", None)
        vars(self).update(model=model, _history=history, _settings=settings)
        self.trace, self.observed, self._submissions, self._snapshot = trace, outcomes, submissions, snapshot
        return self

    def predict(self, forecasts: Any = None, *, levels: Any = None) -> Any:
        """Pool members' forecasts, with the weights that all the outcomes so far give.

        Parameters
        ----------
        forecasts
            In the layout of the fit. Members may be missing, or new. Default: the fit's latest round.
        levels
            Of the quantiles. Default: those of most of the forecasts, or the hubs' 23 if none has any.

        Returns
        -------
        A frame of the same kind and layout as ``forecasts``, without the member's column.
        """
        history, layout = self._history, self.layout
        if forecasts is None:
            new = self._submissions.take(np.flatnonzero(history.origins == history.origins.max()))
            forecasts, rows = layout.native(new.tasks), np.arange(len(new.tasks))
        else:
            frame = as_frame(forecasts, "forecasts")
            new, rows = read_forecasts(frame, layout := layout.like(frame))
            new.check_origins(layout)
        keys = layout.keys(new.tasks)
        check_kinds(history.keys, keys, "forecasts")
        levels = new.usual_levels() if levels is None else np.unique(np.asarray(levels, dtype=float).round(6))
        check_levels(levels)
        if seen := history.in_hindsight(keys):
            warnings.warn(
                f"The weights were learnt from the outcomes of {seen:,} of these tasks, so their scores will "
                "flatter. `backtest` gives what would have been forecast at the time.",
                stacklevel=2,
            )
        members = history.members(new, history.now, levels)
        pooled = self._snapshot.predict(self.trace, members, new.members, keys)
        return layout.long(forecasts, rows, levels, pooled[:, np.isin(members.levels, levels)])

    def evaluate(self, *, pointwise: bool = False) -> pd.DataFrame:
        """Score the `backtest`, the members' plain median and mean, and each member.

        Parameters
        ----------
        pointwise
            Return each task's weighted interval score, one column a line of the table, in its place.

        Returns
        -------
        pandas.DataFrame
            Lines bmc, median, mean, then the members from best to worst. Columns: the mean weighted interval
            score ``wis``; ``relative_wis``, its ratio to the pool's on the same tasks; the shares of outcomes
            in the central intervals, ``coverage_50`` and ``coverage_90``; and the number of ``tasks``.
        """
        scored = self._history.scored
        if not len(scored):
            raise ValueError("There is nothing to evaluate: no task has an outcome yet.")
        backtest = self._backtest
        if not pointwise:
            return backtest.table()
        tasks = pd.MultiIndex.from_frame(self._submissions.tasks.iloc[scored])
        return pd.DataFrame(backtest.scores[scored, :, 0], tasks, backtest.lines)

    def backtest(self) -> Any:
        """What `predict` would have given for each round, from the outcomes dated before its origin.

        That takes one fit a round, which `evaluate`, `rounds` and the plots then share. Only posterior means
        are needed, so each has one chain unless ``chains`` was given.
        """
        layout, tasks, backtest = self.layout, self._submissions.tasks, self._backtest
        return layout.long(layout.native(tasks), np.arange(len(tasks)), backtest.levels, backtest.quantiles)

    @property
    def rounds(self) -> xr.Dataset:
        """The `backtest` by ``origin``: draws of ``weights``, ``half_life``, ``power`` and ``spread``."""
        return self._backtest.rounds

    def summary(self, **kwargs: Any) -> pd.DataFrame:
        """``az.summary`` of the weights, with each member's track record.

        ``relative_score`` is its recent loss over the median member's, on the ``tasks`` of its that have
        outcomes.
        """
        record = self._history.record
        scores = record.relative_scores(self.half_life)[-1]
        return super().summary(**kwargs).assign(relative_score=scores, tasks=record.present.sum(axis=0))

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model."""
        return self._snapshot.model(self._history)

    @property
    def half_life(self) -> float:
        """The number of dates after which an outcome counts half."""
        return self._snapshot.half_life

    @property
    def power(self) -> float:
        """Members are pooled after raising them to this power."""
        return self._snapshot.power

    @property
    def varying(self) -> Varying | None:
        """The covariates of the model's tasks, if the weights vary."""
        return self._snapshot.varying

    @property
    def _members(self) -> pd.Index:
        return self._submissions.members

    @cached_property
    def _history(self) -> History:
        return History(self._submissions, self.observed, self.layout)

    @cached_property
    def _settings(self) -> Settings:
        return Settings.learn(self._history.record, self._options.half_life, self._options.power)

    @cached_property
    def _backtest(self) -> Backtest:
        if not (self.layout.origin or self.layout.horizon):
            warnings.warn(
                "No column says when a forecast was made, so each is taken to know every earlier "
                f"outcome. For forecasts of more than one step, give `origin` or `horizon`. "
                f"`origin={self.layout.time!r}` confirms one step.",
                stacklevel=4,
            )
        return Backtest.run(self._history, self._settings, self._options)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in REBUILT}

    def __repr__(self) -> str:
        return (
            f"ForecastPool of {len(self._history.scored):,} tasks with outcomes, half-life "
            f"{self.half_life:.3g}, power {self.power:.2g}\n{self.weights.round(3).to_string()}"
        )
