"""The result of `combine`."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import Varying

from .calibration import loo_pit
from .evaluation import elpd_table, left_out_posterior_weights, left_out_scores, point_weights
from .model import Scored, Trace, build_model, log_likelihood, row_counts
from .new_rows import score_new_rows
from .predictive import mix_predictions, mix_quantities
from .record import Record
from .weighted import Weighted


class Combination(Weighted):
    """What `combine` returns.

    Attributes
    ----------
    scores : xarray.Dataset
        The (row, member) ``log_density`` that the weights were learnt from, any ``row_weight`` and, after
        PSIS-LOO, ``pareto_k``. With ``groups``, a row is a group.
    """

    def __init__(self, scores: xr.Dataset, concentration: Any, varying: Varying | None) -> None:
        self.scores, self.concentration, self.varying = scores, concentration, varying
        self._record = Record.plain(scores)

    @property
    def trace(self) -> xr.DataTree:
        """The posterior, with ``weights`` along ``member``. ``az.loo`` takes it."""
        trace = vars(self)["trace"]
        if not isinstance(trace, Trace):
            trace = vars(self)["trace"] = Trace.from_dict(trace.to_dict())
        vars(trace)["pointwise"] = partial(log_likelihood, self.scores, self.varying)
        return trace

    @trace.setter
    def trace(self, trace: xr.DataTree) -> None:
        vars(self)["trace"] = trace

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model."""
        return build_model(self.scores, self.concentration, self.varying)

    def summary(self, **kwargs: Any) -> pd.DataFrame:
        """``az.summary`` of the weights, with each member's ``elpd`` and count of ``high_pareto_k`` rows."""
        table, rows = super().summary(**kwargs), Scored.of(self.scores)
        table["elpd"] = rows.counts @ rows.log_density
        return table.assign(high_pareto_k=self._high_pareto_k()) if "pareto_k" in self.scores else table

    def compare(self, log_marginal_likelihood: Mapping[Any, float] | None = None) -> pd.DataFrame:
        """These weights beside those of stacking, pseudo-BMA and pseudo-BMA+, and equal weights.

        Given each member's log marginal likelihood, Bayesian model averaging is a column too.
        """
        return pd.concat(
            [self.weights.rename("bmc"), point_weights(self.scores, log_marginal_likelihood)], axis=1
        )

    def evaluate(self, *, pointwise: bool = False, random_seed: Any = 0) -> pd.DataFrame:
        """Score this combination, its peers and each member, every row by weights learnt without it.

        Parameters
        ----------
        pointwise
            Return each row's log density, one column a line of the table, in its place.
        random_seed
            Seeds the bootstrap of pseudo-BMA+, and any new fits for rows that importance sampling fails on.

        Returns
        -------
        pandas.DataFrame
            Lines bmc, stacking, pseudo_bma_plus, equal, then the members. Columns ``elpd``, its standard
            error ``se``, the difference from the best line ``elpd_diff``, and its standard error ``dse``. A
            member with gaps has no elpd, and its difference is over the ``rows`` that it has.
        """
        rng = np.random.default_rng(random_seed)
        scores = left_out_scores(self.scores, self._draws(), self.concentration, rng)
        return scores if pointwise else elpd_table(scores, Scored.of(self.scores))

    def loo_pit(self, members: Mapping[Any, Any], *, observed: Any = None, random_seed: Any = 0) -> pd.Series:
        """Where each outcome falls in the combined prediction made without it: uniform, if calibrated.

        Parameters
        ----------
        members
            By name: the fitting traces, with their posterior predictive draws. For a member scored by K-fold,
            its held-out (draws, rows) predictive draws.
        observed
            The outcomes, if no trace shows them.
        random_seed
            Seeds the draw that spreads a count over its probability.
        """
        return self._loo_pit(members, observed, random_seed)[0]

    def score(
        self,
        members: Any,
        *,
        varying: Any = None,
        weights: Any = None,
        var_name: Any = None,
        groups: Any = None,
        models: Mapping[Any, Any] | None = None,
        observed: Any = None,
        rescale: bool = True,
        check: bool = True,
    ) -> pd.Series:
        """The combination's log predictive density of each new row. For the fitting rows, use `evaluate`.

        Parameters
        ----------
        members
            The members' log densities of the new rows, as a table or by name; or by name, traces whose
            log likelihood was computed on the new rows. NaN leaves a member out of a row.
        varying
            The new rows' covariates, if the weights vary.
        weights
            Point weights to use in place of the posterior, such as ``compare()["stacking"]``.
        var_name, groups, models
            As in `combine`, for the new rows.
        observed
            The new rows' outcomes, if a member has a transform.
        rescale
            False if the members' values are on the outcome's scale already.
        check
            False goes on where the rows look like the fitting rows, or the numbers unlike log densities.
        """
        record = self._record if rescale else self._record.unscaled()
        given = {"var_name": var_name, "groups": groups, "models": models or {}, "observed": observed}
        return score_new_rows(members, self.scores, record, self._draws(weights), varying, check, **given)

    def predict(
        self,
        members: Mapping[Any, Any],
        *,
        varying: Any = None,
        weights: Any = None,
        var_name: Any = None,
        group: Any = None,
        member_per: Literal["draw", "row"] = "draw",
        rescale: bool = True,
        check: bool = True,
        random_seed: Any = None,
    ) -> xr.DataTree:
        """Draws from the combined predictive distribution, one for each draw of the weights.

        Parameters
        ----------
        members
            By name, for the same rows and with any numbers of draws: results of
            ``pm.sample_posterior_predictive`` or Bambi's ``predict``, DataArrays, or (draws, rows) arrays.
            NaN in all of a row's draws leaves a member out of that row.
        varying, weights, var_name, rescale
            As in `score`.
        group
            ``"posterior_predictive"`` or ``"predictions"``, or a dict of those, where traces hold both.
        member_per
            ``"draw"`` takes a draw's rows from one member, which keeps the dependence between them that
            totals and paths need. ``"row"`` chooses for each row apart. Each row's distribution is the same.
        check
            False mixes draws that look to be on different scales.
        random_seed
            Seeds the choice of members and draws.

        Returns
        -------
        xarray.DataTree
            With that group and a trace's data, as ``az.plot_ppc_dist`` takes them.
        """
        if member_per not in ("draw", "row"):
            raise ValueError(f"`member_per` must be 'draw' or 'row', not {member_per!r}.")
        record = self._record if rescale else self._record.unscaled()
        return mix_predictions(
            record.in_order(members, "predictive draws"),
            record,
            self._draws(weights),
            varying,
            scored_dims=self.scores["log_density"].attrs["scored_dims"],
            var_name=var_name,
            group=group,
            per_row=member_per == "row",
            check=check,
            rng=np.random.default_rng(random_seed),
        )

    def average(
        self,
        quantities: Mapping[Any, Any],
        *,
        varying: Any = None,
        weights: Any = None,
        random_seed: Any = None,
    ) -> xr.DataArray:
        """Draws of a quantity that every member provides, each from one member chosen by weight.

        Parameters
        ----------
        quantities
            By name, each member's draws of the same quantity in the same units: DataArrays, or arrays with
            the draws first. A number is a quantity that the member fixes, such as an effect of 0. No
            transform is undone.
        varying
            If the weights vary: the covariates of each element of a quantity that has rows. For a single
            number, those of the rows whose mean weights count, by default the fitting rows.
        weights, random_seed
            As in `predict`.
        """
        quantities, rng = self._record.in_order(quantities, "draws"), np.random.default_rng(random_seed)
        return mix_quantities(quantities, self._draws(weights), varying, row_counts(self.scores), rng)

    @property
    def _members(self) -> pd.Index:
        return self.scores.indexes["member"]

    def _loo_pit(self, members: Any, observed: Any, random_seed: Any) -> tuple[pd.Series, np.ndarray]:
        """With each value's row weight."""
        members, rng = self._record.in_order(members, "traces"), np.random.default_rng(random_seed)
        weights = partial(left_out_posterior_weights, self.scores, self._draws(), self.concentration, rng)
        return loo_pit(members, observed, self.scores, self._record, weights, rng)

    def _draws(self, weights: Any = None) -> PoolDraws:
        draws = PoolDraws.from_trace(self.trace, "weights", "linear", self.varying)
        return draws if weights is None else PoolDraws.at(self._record.point(weights), draws.shape)

    def _high_pareto_k(self) -> dict[Any, int]:
        if "pareto_k" not in self.scores:
            return {}
        high = (self.scores["pareto_k"] > self.scores["good_k"]).to_numpy()[row_counts(self.scores) > 0]
        return dict(zip(self._record.names, high.sum(axis=0).tolist(), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in vars(self).items() if name != "model"}
        plain = {"trace": xr.DataTree.from_dict(self.trace.to_dict())} if "trace" in state else {}
        return state | plain | {"_record": self._record.as_fields()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        fields = state.get("_record")
        self._record = (
            Record.plain(self.scores) if fields is None else Record.from_fields(self.scores, *fields)
        )

    def __repr__(self) -> str:
        unit = "groups" if "group" in self._record.rows else "rows"
        return f"Combination of {self.scores.sizes['row']:,} {unit}\n{self.weights.round(3).to_string()}"
