"""Combine models that are already fitted."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_stats import summary
from scipy.special import logsumexp

from bmc_ppl import inference, models
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import Varying, as_varying

from .mixing import mix_predictions
from .peers import point_weights
from .scores import held_out_scores, new_row_scores


def combine(
    members: Any,
    *,
    var_name: str | None = None,
    concentration: Any = 1.0,
    varying: Any = None,
    random_seed: Any = None,
    **sample_kwargs: Any,
) -> "Combination":
    """Sample the posterior over the weights of a mixture of fitted models.

    Parameters
    ----------
    members
        By name: PyMC traces with a log likelihood, which go through PSIS-LOO; results of
        ``az.loo(pointwise=True)`` or ``az.loo_kfold``; or held-out log densities. Or those log
        densities as one (rows, members) table.
    var_name
        The observed variable, where traces have more than one.
    concentration, varying
        As in `models.combination`. ``varying`` is matched to the rows by position.
    random_seed, **sample_kwargs
        For `inference.sample`.

    Examples
    --------
    >>> held_out = {"linear": [-1.0, -3.0, -0.5, -2.5], "spline": [-1.5, -0.5, -1.0, -0.5]}
    >>> blend = combine(held_out, random_seed=0)
    >>> blend.weights.idxmax()
    'spline'
    >>> list(blend.compare())
    ['bmc', 'stacking', 'pseudo_bma', 'pseudo_bma_plus', 'equal']
    """
    blend = Combination(held_out_scores(members, var_name), concentration, as_varying(varying))
    if unreliable := {name: count for name, count in blend._high_pareto_k().items() if count > 0}:
        warnings.warn(
            f"PSIS-LOO is unreliable on this many rows of these members: {unreliable}. Their weights may "
            "be too high. See `.scores.pareto_k`, and give K-fold log densities for them instead.",
            stacklevel=2,
        )
    blend.trace = inference.sample(blend.model, random_seed=random_seed, **sample_kwargs)
    return blend


class Combination:
    """What `combine` returns.

    Attributes
    ----------
    trace : xarray.DataTree
        With ``weights`` along ``member``.
    scores : xarray.Dataset
        The (row, member) ``log_density`` that the weights were learnt from and, after PSIS-LOO, ``pareto_k``.
    """

    trace: xr.DataTree

    def __init__(self, scores: xr.Dataset, concentration: Any, varying: Varying | None) -> None:
        self.scores, self.concentration, self.varying = scores, concentration, varying

    @cached_property
    def model(self) -> pm.Model:
        """The PyMC model."""
        with pm.Model(model=None) as model:
            options = {"concentration": self.concentration, "varying": self.varying, "dims": "member"}
            models.combination("weights", self.scores["log_density"], **options)
        return model

    @property
    def weights(self) -> pd.Series:
        """Each member's posterior mean weight. If weights vary, at average covariates."""
        mean = self.trace["posterior"]["weights"].mean(("chain", "draw")).to_numpy()
        return pd.Series(mean, self.scores.indexes["member"], name="weight")

    def summary(self, **kwargs: Any) -> pd.DataFrame:
        """``az.summary`` of the weights, with each member's ``elpd`` and count of ``high_pareto_k`` rows."""
        table = summary(self.trace, var_names=["weights"], **{"round_to": "none", **kwargs})
        table = pd.DataFrame(table).set_axis(self.scores.indexes["member"])
        table["elpd"] = self.scores["log_density"].sum("row").to_numpy()
        return table.assign(high_pareto_k=self._high_pareto_k()) if "pareto_k" in self.scores else table

    def compare(self, log_marginal_likelihood: Mapping[Any, float] | None = None) -> pd.DataFrame:
        """These weights beside stacking, pseudo-BMA and pseudo-BMA+ from ArviZ, and equal weights.

        Given each member's log marginal likelihood, Bayesian model averaging is a column too.
        """
        others = point_weights(self.scores["log_density"], log_marginal_likelihood)
        return pd.concat([self.weights.rename("bmc"), others], axis=1)

    def score(
        self, members: Any, *, varying: Any = None, weights: Any = None, var_name: str | None = None
    ) -> pd.Series:
        """The combination's log predictive density of each new row.

        Parameters
        ----------
        members
            The members' log densities of the new rows, as a table or by name; or by name, traces whose
            log likelihood was computed on the new rows.
        varying
            The new rows' covariates, if the weights vary.
        weights
            Point weights to use in place of the posterior, such as ``compare()["stacking"]``.
        var_name
            The observed variable, where traces have more than one.
        """
        scores = new_row_scores(members, var_name)
        if scores.attrs["named"]:
            scores = scores.isel(
                member=scores.indexes["member"].get_indexer(self._same_members(scores.indexes["member"]))
            )
        elif scores.sizes["member"] != self.scores.sizes["member"]:
            raise ValueError(
                f"`members` must have a column for each of {list(self.scores.indexes['member'])}."
            )
        local = self._draws(weights).mean_weights(varying, scores.sizes["row"])
        return pd.Series(
            logsumexp(scores.to_numpy(), axis=1, b=local), scores.get_index("row"), name="log_density"
        )

    def predict(
        self,
        members: Mapping[Any, Any],
        *,
        varying: Any = None,
        weights: Any = None,
        var_name: str | None = None,
        group: str | None = None,
        random_seed: Any = None,
    ) -> xr.DataTree:
        """Draws from the combined predictive distribution, one for each draw of the weights.

        Each row takes its member independently, as in the model.

        Parameters
        ----------
        members
            By name, for the same rows and with any numbers of draws: results of
            ``pm.sample_posterior_predictive``, DataArrays, or (draws, rows) arrays.
        varying, weights, var_name
            As in `score`.
        group
            ``"posterior_predictive"`` or ``"predictions"``, where traces hold both.
        random_seed
            Seeds the choice of members and draws.

        Returns
        -------
        xarray.DataTree
            With that group and the first trace's data, as ``az.plot_ppc_dist`` takes them.
        """
        if not isinstance(members, Mapping):
            raise ValueError("`members` must be a dict of each member's predictive draws, by name.")
        return mix_predictions(
            {name: members[name] for name in self._same_members(members)},
            self._draws(weights),
            varying,
            scored_dims=self.scores["log_density"].attrs["scored_dims"],
            var_name=var_name,
            group=group,
            rng=np.random.default_rng(random_seed),
        )

    def _draws(self, weights: Any = None) -> PoolDraws:
        draws = PoolDraws.from_trace(self.trace, "weights", "linear", self.varying)
        if weights is None:
            return draws
        if isinstance(weights, Mapping | pd.Series):
            weights = [weights[name] for name in self._same_members(weights.keys())]
        weights = np.asarray(weights, dtype=float)
        if (
            weights.shape != draws.weights.shape[1:]
            or (weights < 0).any()
            or not np.isclose(weights.sum(), 1)
        ):
            raise ValueError("`weights` must hold one weight for each member, and sum to 1.")
        return PoolDraws.at(weights, draws.shape)

    def _same_members(self, names: Any) -> list[Any]:
        own = list(self.scores.indexes["member"])
        if set(names) != set(own):
            raise ValueError(f"The members are {own}, but these are {list(names)}.")
        return own

    def _high_pareto_k(self) -> dict[Any, int]:
        if "pareto_k" not in self.scores:
            return {}
        return (self.scores["pareto_k"] > self.scores["good_k"]).sum("row").to_series().to_dict()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def __repr__(self) -> str:
        return f"Combination of {self.scores.sizes['row']:,} rows\n{self.weights.round(3).to_string()}"

    def _repr_html_(self) -> str:
        table = self.summary().to_html(float_format="{:.3f}".format, max_rows=30, border=0)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}</div>'
