"""The Bayesian CMAC as a regressor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.base import RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bmc_ppl._tables import Schema, check_row_order, extend_schema, read_features, read_target, read_weights
from bmc_ppl.inference._bcmac import Mixture, row_variances
from bmc_ppl.models._bcmac import Tiling, spread_rows

from .base import BayesianEstimator, all_or_nothing, draw_seed
from .bcmac_state import Observations, Settings, State, extend, learn
from .intervals import check_levels, interval_levels, mixture_quantiles

if TYPE_CHECKING:
    import pymc as pm

MONITORED_ROWS = 5
MIXTURE_ROWS = 2048


class BCMACRegressor(RegressorMixin, BayesianEstimator):
    """Layers of tiles with normal weights, fitted without sampling (Monteith et al. 2011, section IV).

    The data choose whatever is left as None, and the intervals allow for the uncertainty about the two
    standard deviations. The fit involves no randomness.

    Parameters
    ----------
    layers
        The number of offset layers of flat tiles.
    tiles
        Flat tiles along each input in each layer, as in the paper: one number, or one for each input.
        Or a `models.Tiling`, which is used as it is. By default a search chooses the subsets of inputs,
        the resolutions, and smooth or flat tiles.
    prior_mean
        The function's prior mean. Default: the mean of ``y``.
    prior_sd
        The weights' prior standard deviation: one value, or one for each grid of a given `Tiling`.
    noise_sd
        The noise's standard deviation.
    sample_kwargs
        Options of `inference.sample` for ``trace_``, such as ``{"draws": 500}``.
    random_state
        Seeds ``trace_``.

    Attributes
    ----------
    tiling_ : models.Tiling
    prior_mean_, prior_sd_, noise_sd_
        Given or estimated. Pass them back, with ``tiles=tiling_``, to hold them fixed.
    coef_, covariance_
        The weights' posterior mean and covariance, for the columns of ``tiling_.basis(X)``.
    model_ : pymc.Model
        Above 20,000 rows, none is kept, and its likelihood is an equivalent summary of them.
    trace_ : xarray.DataTree
        Draws of ``f_weights``, made when first read. Unless they were given, it also has the noise
        ``f_sigma`` and ``f_scale``, a factor of all the weights' prior standard deviations.
    monitored_ : list of str
        Those two, and ``f_at_rows``, the function at five rows.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-2, 2, (2000, 2))
    >>> y = np.sin(X[:, 0]) * X[:, 1] + np.random.default_rng(1).normal(0, 0.1, 2000)
    >>> fit = BCMACRegressor().fit(X[:1500], y[:1500]).partial_fit(X[1500:], y[1500:])
    >>> np.round(fit.predict([[1.57, 1.0]], return_std=True), 1)
    array([[1. ],
           [0.1]])
    """

    schema_: Schema
    state_: State

    def __init__(
        self,
        *,
        layers: int = 5,
        tiles: int | Sequence[int] | Tiling | None = None,
        prior_mean: float | None = None,
        prior_sd: ArrayLike | None = None,
        noise_sd: float | None = None,
        sample_kwargs: Mapping[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.layers = layers
        self.tiles = tiles
        self.prior_mean = prior_mean
        self.prior_sd = prior_sd
        self.noise_sd = noise_sd
        self.sample_kwargs = sample_kwargs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit afresh. A whole ``sample_weight`` counts rows; other weights mean the same at any scale."""
        with all_or_nothing(self):
            rows = self._read(X, y, sample_weight, reset=True)
            self.state_, self.seed_ = learn(self._settings(), rows), draw_seed(self.random_state)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result equals one `fit` on all rows with the same tiling and priors.

        So that a small first batch does no lasting harm, whatever was left as None is chosen anew each
        time the rows double: the variances always, the tiling and the mean up to 20,000 rows. All batches'
        ``sample_weight`` must be on one scale.
        """
        if not hasattr(self, "state_"):
            return self.fit(X, y, sample_weight)
        with all_or_nothing(self, keep=True):
            self.__dict__.pop("trace_", None)
            kept = self.state_.rows
            recode = extend_schema(self, X, keeps_rows=kept is not None)
            rows = self._read(X, y, sample_weight, reset=False)
            if kept is None or recode is None:
                self.state_ = extend(self.state_, self._settings(), rows)
            else:
                self.state_ = learn(self._settings(), replace(kept, X=recode(kept.X)).plus(rows))
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean and, if asked, the standard deviation of a new observation, noise included."""
        inputs, state = self._inputs(X), self.state_
        mean, variance = np.empty(len(inputs)), np.empty(len(inputs))
        for batch in state.tiling.batches(len(inputs)):
            basis = state.tiling.basis(inputs[batch])
            mean[batch] = state.mean + basis @ state.weights
            if return_std:
                variance[batch] = row_variances(basis, state.covariance)
        return (mean, np.sqrt(np.maximum(variance, 0) + state.noise)) if return_std else mean

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """The central interval for a new observation, shaped (rows, 2)."""
        return self.predict_quantiles(X, interval_levels(prob))

    def predict_quantiles(self, X: Any, levels: ArrayLike) -> NDArray[np.float64]:
        """Quantiles of a new observation at ``levels`` between 0 and 1, shaped (rows, levels)."""
        check_is_fitted(self)
        state, levels = self.state_, check_levels(levels)
        if state.mixture is None:
            mean, std = self.predict(X, return_std=True)
            return mean[:, None] + std[:, None] * ndtri(levels)
        inputs, mixture = self._inputs(X), Mixture(*state.mixture)
        parts = (state.tiling.basis(inputs[rows]) for rows in gen_batches(len(inputs), MIXTURE_ROWS))
        return state.mean + np.vstack(
            [mixture_quantiles(*mixture.components(part), None, levels) for part in parts]
        )

    @property
    def tiling_(self) -> Tiling:
        return self.state_.tiling

    @property
    def prior_mean_(self) -> float:
        return self.state_.mean

    @property
    def prior_sd_(self) -> NDArray[np.float64]:
        return np.sqrt(self.state_.variances)

    @property
    def noise_sd_(self) -> float:
        return float(np.sqrt(self.state_.noise))

    @property
    def coef_(self) -> NDArray[np.float64]:
        return self.state_.weights

    @property
    def covariance_(self) -> NDArray[np.float64]:
        return self.state_.covariance

    @cached_property
    def trace_(self) -> xr.DataTree:  # type: ignore[override]
        check_is_fitted(self)
        # With both scales fixed, the draws are independent.
        chained = self.state_.typical_sd is not None or self.state_.noise_share is not None
        return self._sample(self.seed_, compute_convergence_checks=chained)

    def _build_model(self) -> "pm.Model":
        from .bcmac_model import build_model

        return build_model(self.state_)

    def _monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        tiling, rows = self.tiling_, self.state_.rows
        if rows is None:
            inputs = tiling.low + tiling.span * np.linspace(0.1, 0.9, MONITORED_ROWS)[:, None]
            inputs[:, tiling.categorical] = inputs[:, tiling.categorical].round()
            labels = np.arange(MONITORED_ROWS)
        else:
            inputs = rows.X[labels := spread_rows(len(rows.y), MONITORED_ROWS)]
        function = self._function(posterior["f_weights"].to_numpy(), inputs)
        at_rows = xr.DataArray(function, {"f_row": labels}, ("chain", "draw", "f_row"))
        return posterior[[name for name in ("f_sigma", "f_scale") if name in posterior]].assign(
            f_at_rows=at_rows
        )

    def _draws(self, inputs: Any) -> NDArray[np.float64]:
        return self._function(self.trace_["posterior"]["f_weights"].to_numpy(), inputs)

    def _function(self, weights: NDArray, inputs: NDArray) -> NDArray[np.float64]:
        flat = np.ascontiguousarray(weights.reshape(-1, weights.shape[-1]).T)
        draws = (self.tiling_.basis(inputs) @ flat).T
        return self.prior_mean_ + draws.reshape(*weights.shape[:2], len(inputs))

    def _read(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Observations:
        check_row_order(X, y=y, sample_weight=sample_weight)
        inputs = read_features(self, X, reset=reset, keep_ids=True)
        target, weights = read_target(y, len(inputs)), read_weights(sample_weight, len(inputs))
        if weights is None:
            return Observations(inputs, target, np.ones(len(inputs)))
        return Observations(inputs, target, weights).take(slice(None) if weights.all() else weights > 0)

    def _settings(self) -> Settings:
        if not (
            self.prior_mean is None or (isinstance(self.prior_mean, Real) and np.isfinite(self.prior_mean))
        ):
            raise ValueError(f"`prior_mean` must be a finite number, not {self.prior_mean!r}.")
        if isinstance(self.tiles, Tiling):
            self._refuse_unused("layers", "a `Tiling`, which has its own")
        if self.sample_kwargs is not None:
            self._check_sample_kwargs()
        grids = len(self.tiles.grids) if isinstance(self.tiles, Tiling) else 1
        categorical = tuple(np.flatnonzero(self.schema_.categorical).tolist())
        variances, noise = _squared("prior_sd", self.prior_sd, grids), _squared("noise_sd", self.noise_sd, 1)
        noise_variance = None if noise is None else noise.item()
        hide = self.schema_.without_ids
        return Settings(
            self.layers, self.tiles, categorical, hide, self.prior_mean, variances, noise_variance
        )

    def _check_sample_kwargs(self) -> None:
        """``trace_`` is only sampled when it is first read, which is too late to report a misspelt option."""
        import pymc as pm

        known = {*signature(pm.sample).parameters, "target_accept", "nuts"}
        if unknown := sorted(set(self._sample_options(0)) - known):
            raise ValueError(f"`sample_kwargs` takes the options of `pm.sample`, not {unknown}.")


def _squared(name: str, sd: Any, count: int) -> NDArray[np.float64] | None:
    if sd is None:
        return None
    values = np.atleast_1d(sd)
    numbers = values.dtype.kind in "iuf" and values.shape in ((1,), (count,))
    if not (numbers and np.isfinite(values).all() and (values > 0).all()):
        each = f", or one for each of {count} grids" if count > 1 else ""
        raise ValueError(f"`{name}` must be a positive number{each}, not {sd!r}.")
    return values.astype(float) ** 2
