"""Bayesian model combination of regressors."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from bmc_ppl import inference, models
from bmc_ppl._members import Member, Training, default_regressors
from bmc_ppl._tables import read_target, read_weights
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import NOISE_POOLS, NormalPool, PoolOptions

from .base import all_or_nothing, draw_seed
from .ensemble import MEMBERS_FIXED, EnsembleEstimator
from .intervals import mixture_interval

AVERAGES = {"bma": "members", "equal": "equal"}


class BMCRegressor(RegressorMixin, EnsembleEstimator):
    """An ensemble of regressors with a posterior over its members' weights and over the noise.

    Both are learnt from predictions for rows that a member did not train on. `predict_draws` shows
    uncertainty about the weights only, with the members fixed; `predict_interval` is for a new observation.

    Parameters
    ----------
    members
        A list of (name, scikit-learn regressor) pairs; or None, a library of forests, boosting, linear and
        kernel learners that is sized to the data.
    method
        ``"bmc"``: a Dirichlet-weighted mean, with a slope. ``"bma"``: one member is right. ``"equal"``: the
        plain mean.
    noise
        ``"normal"``, or ``"student"`` for outliers.
    slope_scale
        For ``"bmc"`` with Normal noise: prior scale of the log of a slope that stretches the weighted mean
        about the outcome's median, which undoes shrinkage that the members share. 0 leaves it out.
    noise_trend
        For intervals: prior scale of the log noise scale's dependence on the mean. 0 keeps it constant.
    concentration, cv, varying, sample_kwargs, n_jobs, random_state
        As in `BMCClassifier`.

    Attributes
    ----------
    weights_, trace_, monitored_, model_, members_
        As in `BMCClassifier`.
    noise_trace_ : xarray.DataTree
        The noise around the combined prediction, which `predict_interval` uses.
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
        noise_trend: float = 0.75,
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
        self.noise_trend = noise_trend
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
            self.scored_ = self._fit_members(members, training, seed)

            # The model is rebuilt on demand, and must not follow a later `set_params`.
            self.method_, self.pool_ = self.method, self.noise
            # Student-t noise would rather fit tied outcomes exactly, with a slope of 0, than fit the rest.
            self.slope_scale_ = self.slope_scale if self.noise == "normal" else 0.0
            self._keep(self._sample(seed))
            self.noise_trace_ = self._sample_noise(seed)
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The posterior mean of the combined prediction."""
        return self._predict_mean(X)

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """The (rows, 2) equal-tailed interval that holds a new observation with probability ``prob``."""
        check_is_fitted(self)
        draws, noise = self._interval_pools
        assert isinstance(noise.pool, NormalPool)
        nu = dict(zip(noise.pool.parameters, noise.parameters, strict=True)).get("nu")
        return np.concatenate(
            [
                mixture_interval(means, noise.pool.scale(np, means, *noise.along_rows), nu, prob)
                for chunk in self._predicted(X)
                for _, means in draws.predict_in_chunks(chunk.values, chunk.covariates)
            ]
        )

    def _check_options(self, members: list[Member]) -> None:
        """Refuse what cannot work before any member is fitted."""
        self._check_method(["bmc", *AVERAGES], members)
        if self.noise not in NOISE_POOLS:
            raise ValueError(f"`noise` must be one of {list(NOISE_POOLS)}, not {self.noise!r}.")
        PoolOptions(slope_scale=self.slope_scale, noise_trend=self.noise_trend).check(NOISE_POOLS[self.noise])
        if (self.method, self.noise) != ("bmc", "normal"):
            self._refuse_unused("slope_scale", f"`method={self.method!r}` and `noise={self.noise!r}`", 0)

    @cached_property
    def _interval_pools(self) -> tuple[PoolDraws, PoolDraws]:
        draws = self._pool_draws().thinned()
        return draws, PoolDraws.from_trace(self.noise_trace_, "noise", self.pool_).thinned(len(draws.weights))

    def _build_model(self) -> pm.Model:
        scored = _rounded(self.scored_)
        options: dict[str, Any] = {"noise": self.pool_, "dims": "member"}
        with pm.Model(model=None) as model:
            if self.method_ == "bmc":
                options |= {"concentration": self.concentration_, "varying": self.varying_}
                models.combination("weights", scored, slope_scale=self.slope_scale_, **options)
            else:
                models.averaging("weights", scored, over=AVERAGES[self.method_], **options)
        return model

    def _sample_noise(self, seed: int) -> xr.DataTree:
        """The noise around the combined held-out prediction, with its trend.

        The weights are learnt without the trend. With it, they would go to a member that is exact on easy
        rows, such as the zeros of a zero-inflated outcome, however badly it predicts the others.
        """
        scored, one = self.scored_, PoolDraws.from_trace(self.trace_, "weights", self.pool_).for_mean()
        weights = self._mean_pool.mean_weights(self.varying_ and self.varying_.table, len(scored))
        shares = scored.notnull() * (weights + 1e-300)
        mean = (scored * shares).sum("member") / shares.sum("member")
        pooled = one.pool.prediction(np, mean.to_numpy(), *one.parameters)
        combined = mean.copy(data=pooled).expand_dims("member", axis=1)
        with pm.Model(model=None):
            models.combination("noise", _rounded(combined), noise=self.pool_, noise_trend=self.noise_trend)
            options: dict[str, Any] = {
                "draws": 250,
                "chains": 2,
                "progressbar": False,
                "compute_convergence_checks": False,
            }
            trace = inference.sample(random_seed=seed, **options)
        reference = trace["constant_data"].to_dataset()[["noise_reference"]]
        return xr.DataTree.from_dict(
            {"posterior": trace["posterior"].to_dataset(), "constant_data": reference}
        )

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
        super().__setstate__(before_slopes | state)


def _rounded(scored: xr.DataArray) -> xr.DataArray:
    """Errors in single precision, to absorb rounding that depends on the order of the members' rows."""
    y = scored["observed"].to_numpy()[:, None]
    return scored.copy(data=y + (scored.to_numpy() - y).astype(np.float32))
