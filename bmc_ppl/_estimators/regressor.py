"""Bayesian model combination of regressors."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from bmc_ppl import inference, models
from bmc_ppl._members import Member, Training, default_regressors
from bmc_ppl._tables import MAX_DRAWN_VALUES, TableForms, read_target, read_weights, row_labels
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import NOISE_POOLS, PoolOptions

from .base import all_or_nothing, draw_seed
from .distribution import NAME, Conditionals, Distribution, HeldOut, add_pool_of, join, sample_pool
from .ensemble import MEMBERS_FIXED, EnsembleEstimator
from .intervals import check_levels, interval_levels
from .outliers import far_rows, warn_of_outliers

AVERAGES = {"bma": "members", "equal": "equal"}


class BMCRegressor(RegressorMixin, EnsembleEstimator):
    """An ensemble of regressors with a posterior over its members' weights and the outcome's distribution.

    Both are learnt from predictions for rows that a member did not train on. `predict_draws` shows
    uncertainty about the weights only, with the members fixed. `predict_quantiles`, `predict_interval` and
    `sample_observations` are for a new observation.

    Parameters
    ----------
    members
        A list of (name, scikit-learn regressor) pairs; or None, a library of forests, boosting, linear and
        kernel learners that is sized to the data.
    method
        ``"bmc"``: a Dirichlet-weighted mean, with a slope. ``"bma"``: one member is right. ``"equal"``: the
        plain mean.
    noise
        ``"normal"``, or ``"student"`` for outliers, which the members then do not train on.
    slope_scale
        For ``"bmc"`` with Normal noise: prior scale of the log of a slope that stretches the weighted mean
        about the outcome's median, which undoes shrinkage that the members share. 0 leaves it out.
    concentration, cv, varying, sample_kwargs, n_jobs, random_state
        As in `BMCClassifier`.

    Attributes
    ----------
    weights_, trace_, monitored_, model_, members_
        As in `BMCClassifier`. The model has two combinations: ``weights``, of the members' predictions, and
        ``distribution``, of quantiles around their combined prediction.
    held_out_ : xarray.DataArray
        The (row, member) predictions that the weights were learnt from.

    Examples
    --------
    >>> X = np.linspace(0, 6, 60)[:, None]
    >>> y = np.sin(X[:, 0]) + 0.1 * np.cos(50 * X[:, 0])
    >>> fit = BMCRegressor(sample_kwargs={"progressbar": False}, random_state=0).fit(X, y)
    >>> fit.predict([[1.5]]).round()
    array([1.])
    >>> fit.predict_interval([[0.0], [1.0]]).shape
    (2, 2)
    """

    def __init__(
        self,
        members: Any = None,
        *,
        method: str = "bmc",
        noise: str = "normal",
        slope_scale: float = 0.1,
        concentration: Any = 0.5,
        cv: Any = None,
        varying: Any = None,
        sample_kwargs: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.members = members
        self.method = method
        self.noise = noise
        self.slope_scale = slope_scale
        self.concentration = concentration
        self.cv = cv
        self.varying = varying
        self.sample_kwargs = sample_kwargs
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any) -> Self:
        """Fit the members, and sample their weights. The arguments are as in `BMCClassifier.fit`."""
        per_row = {"y": y, "sample_weight": sample_weight, "groups": groups, **fit_params}
        with all_or_nothing(self), self._training_rows(X, per_row) as rows:
            target = read_target(y, len(rows)).copy()
            weights = read_weights(sample_weight, len(target))
            members = self._read_members(fit_params, classify=False, built_in=self.members is None)
            members = members or default_regressors(self.schema_, len(target))
            self._check_options(members)
            seed = draw_seed(self.random_state)
            training = Training(rows, self.schema_, target, weights, None, y, groups)
            if self.noise == "student":
                self.scored_ = self._fit_without_outliers(members, training, seed)
            else:
                self.scored_ = self._fit_members(members, training, seed)
                warn_of_outliers(self.scored_, row_labels(X, len(target)))

            # The model is rebuilt on demand, and must not follow a later `set_params`.
            self.method_, self.pool_ = self.method, self.noise
            # Student-t noise would rather fit tied outcomes exactly, with a slope of 0, than fit the rest.
            self.slope_scale_ = self.slope_scale if self.noise == "normal" else 0.0
            # The distribution is around the weights' posterior mean, so it is sampled second.
            options = self._sample_options(seed)
            self._keep(inference.sample(self.model_, **options | {"compute_convergence_checks": False}))
            if self.members is None and self.method_ == "bmc" and self.varying_ is None:
                # Not so in a classifier, where a small weight may be all that keeps a probability from 0.
                self.committee_ = self.committee_.without_negligible(self.weights_.to_numpy())
            self._add_distribution(training, np.random.default_rng([seed, 1]), options)
            self._checked(self.trace_, options.get("compute_convergence_checks", True))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The combined prediction's posterior mean, and if asked a new observation's standard deviation."""
        mean = self._predict_mean(X)
        return (mean, self._interval_pools.std(self._features(X), mean)) if return_std else mean

    def predict_quantiles(self, X: Any, levels: ArrayLike) -> NDArray[np.float64]:
        """The (rows, levels) quantiles of a new observation. They never cross."""
        levels, mean = check_levels(levels), self._predict_mean(X)
        return self._interval_pools.quantiles(self._features(X), mean, levels)

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """The (rows, 2) equal-tailed interval that holds a new observation with probability ``prob``."""
        return self.predict_quantiles(X, interval_levels(prob))

    def sample_observations(self, X: Any, random_state: Any = None) -> xr.DataArray:
        """A new observation of each row under each posterior draw, with the dimensions chain, draw and row.

        Rows are drawn independently. More than 250 million values are refused.
        """
        check_is_fitted(self)
        count, rng = len(self._new_rows(X)), np.random.default_rng(draw_seed(random_state))
        if count > (most := MAX_DRAWN_VALUES // self._draw_count()):
            raise ValueError(
                f"The draws for {count:,} rows would be over the limit of {MAX_DRAWN_VALUES:,} values. "
                f"Pass at most {most:,} rows at a time, or use `predict_quantiles`."
            )
        draws = self._interval_pools.draw(self._features(X), self._predict_mean(X), rng)
        coords = {
            "chain": np.arange(draws.shape[0]),
            "draw": np.arange(draws.shape[1]),
            "row": row_labels(X, count).to_flat_index().rename("row"),
        }
        return xr.DataArray(draws, coords, dims=list(coords), name="observation")

    def _check_options(self, members: list[Member]) -> None:
        """Refuse what cannot work before any member is fitted."""
        self._check_method(["bmc", *AVERAGES], members)
        if self.noise not in NOISE_POOLS:
            raise ValueError(f"`noise` must be one of {list(NOISE_POOLS)}, not {self.noise!r}.")
        PoolOptions(slope_scale=self.slope_scale).check(NOISE_POOLS[self.noise])
        if (self.method, self.noise) != ("bmc", "normal"):
            self._refuse_unused("slope_scale", f"`method={self.method!r}` and `noise={self.noise!r}`", 0)

    def _fit_without_outliers(self, members: list[Member], training: Training, seed: int) -> xr.DataArray:
        """If there are outliers, fit the members again with no weight on them. They are still scored."""
        given = self.cv
        # An iterator of splits would be used up by the first fit.
        self.cv = list(given) if isinstance(given, Iterator) else given
        try:
            scored = self._fit_members(members, training, seed)
            if not len(far := far_rows(scored)) or all(member.prefit for member in members):
                return scored
            weights = np.ones(len(scored)) if training.weights is None else training.weights.copy()
            weights[far] = 0
            values = self._fit_members(members, replace(training, weights=weights), seed).to_numpy()
        finally:
            self.cv = given
        rows = TableForms(training.rows.take("table", far), lambda: training.rows.features[far])
        values[far] = self._for_pool(np.concatenate(list(self.committee_.predict_in_chunks(rows))))
        return scored.copy(data=values)

    def _add_distribution(
        self, training: Training, rng: np.random.Generator, options: dict[str, Any]
    ) -> None:
        """Set ``conditionals_``, and extend ``model_`` and ``trace_`` by their pool."""
        rows = self._held_out_rows()
        if self.schema_.columns:
            rows = rows._replace(features=training.rows.features, categorical=self.schema_.categorical)
        if training.groups is not None:
            rows = rows._replace(units=np.asarray(training.groups))
        elif training.copies is not None:
            rows = rows._replace(units=training.copies).tallied()
        self.conditionals_, scored = Conditionals.fit(rows, rng)
        run = {"draws": options.get("draws"), "cores": options.get("cores"), "random_seed": rng}
        self.trace_ = join(
            self.trace_, sample_pool(scored, chains=self.trace_["posterior"].sizes["chain"], **run)
        )
        del self.model_

    def _held_out_rows(self) -> HeldOut:
        """With the posterior mean of their combined prediction, and no features."""
        scored, count = self.scored_, len(self.scored_)
        weights = self._mean_pool.mean_weights(self.varying_ and self.varying_.table, count)
        shares = scored.notnull() * (weights + 1e-300)
        mean = ((scored * shares).sum("member") / shares.sum("member")).to_numpy()
        one = PoolDraws.from_trace(self.trace_, "weights", self.pool_).for_mean()
        return HeldOut(
            features=np.empty((count, 0)),
            categorical=np.empty(0, dtype=bool),
            y=scored["observed"].to_numpy(),
            mean=one.pool.prediction(np, mean, *one.parameters),
            counts=np.asarray(scored.coords.get("row_weight", np.ones(count)), dtype=float),
            units=np.arange(count),
        )

    @cached_property
    def _interval_pools(self) -> Distribution:
        """A file of version 1 or 2 has no pool of quantiles, and gets one from its held-out rows."""
        if hasattr(self, "conditionals_"):
            return Distribution(self.conditionals_, self.trace_["posterior"][NAME].to_numpy())
        rng = np.random.default_rng(0)
        conditionals, scored = Conditionals.fit(self._held_out_rows(), rng)
        return Distribution(conditionals, sample_pool(scored, random_seed=rng)["posterior"][NAME].to_numpy())

    def _features(self, X: Any) -> Any:
        rows, columns = self._new_rows(X), self._interval_pools.conditionals.inputs.columns
        return rows.features if len(columns) else np.empty((len(rows), 0))

    def _monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return posterior[[*super()._monitored(posterior), *({NAME} & set(posterior))]]

    def _build_model(self) -> pm.Model:
        scored = _rounded(self.scored_)
        options: dict[str, Any] = {"noise": self.pool_, "dims": "member"}
        with pm.Model(model=None) as model:
            if self.method_ == "bmc":
                options |= {"concentration": self.concentration_, "varying": self.varying_}
                models.combination("weights", scored, slope_scale=self.slope_scale_, **options)
            else:
                models.averaging("weights", scored, over=AVERAGES[self.method_], **options)
            if hasattr(self, "conditionals_"):
                add_pool_of(self.trace_)
        return model

    def _for_pool(self, values: NDArray) -> NDArray[np.float64]:
        return values[..., 0]

    def _overview(self) -> tuple[str, pd.DataFrame]:
        errors = np.sqrt(((self.scored_ - self.scored_["observed"]) ** 2).mean("row"))
        table = self._weights_table().assign(rmse=np.asarray(errors))
        return (
            f"Weights and each member's error, from {len(self.scored_):,} held-out rows. {MEMBERS_FIXED}",
            table,
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        before_slopes = {"slope_scale": 0.0} | ({"slope_scale_": 0.0} if "scored_" in state else {})
        kept = {name: value for name, value in state.items() if name not in ("noise_trend", "noise_trace_")}
        super().__setstate__(before_slopes | kept)


def _rounded(scored: xr.DataArray) -> xr.DataArray:
    """Errors in single precision, to absorb rounding that depends on the order of the members' rows."""
    y = scored["observed"].to_numpy()[:, None]
    return scored.copy(data=y + (scored.to_numpy() - y).astype(np.float32))
