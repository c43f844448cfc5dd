"""The Bayesian CMAC as a regressor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri
from sklearn.base import RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from bmc_ppl import models
from bmc_ppl._tables import Schema, read_features, read_target, read_weights
from bmc_ppl.inference._bcmac import row_variances
from bmc_ppl.models._bcmac import Tiling

from .base import BayesianEstimator, all_or_nothing, draw_seed
from .bcmac_state import Observations, Settings, State, extend, learn
from .intervals import check_prob

if TYPE_CHECKING:
    import pymc as pm


class BCMACRegressor(RegressorMixin, BayesianEstimator):
    """Layers of tiles with an exact normal posterior (Monteith et al. 2011, section IV).

    Whatever is left as None is chosen by marginal likelihood. The fit involves no randomness.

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
        The values in use. Pass them back, with ``tiles=tiling_``, to hold them fixed.
    coef_, covariance_
        The posterior of the weights, for the columns of ``tiling_.basis(X)``.
    model_ : pymc.Model
        Above 20,000 rows, none is kept, and its likelihood is an equivalent summary of them.
    trace_ : xarray.DataTree
        Exact draws of ``f_weights``, made when first read.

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
        """Fit afresh. A row's ``sample_weight`` is the number of times that it counts.

        Unless ``noise_sd`` is given, weights whose mean is below 1/4 or above 4 are scaled to a mean of 1.
        """
        with all_or_nothing(self):
            rows = self._read(X, y, sample_weight, reset=True)
            self.state_, self.seed_ = learn(self._settings(), rows), draw_seed(self.random_state)
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. The result equals one `fit` on all rows with the same tiling and priors.

        So that a small first batch does no lasting harm, whatever was left as None is chosen anew each
        time the rows double: the variances always, the tiling and the mean up to 20,000 rows.
        """
        if not hasattr(self, "state_"):
            return self.fit(X, y, sample_weight)
        with all_or_nothing(self, keep=True):
            self.__dict__.pop("trace_", None)
            self._learn_new_levels(X)
            self.state_ = extend(self.state_, self._settings(), self._read(X, y, sample_weight, reset=False))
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
        check_prob(prob)
        mean, std = self.predict(X, return_std=True)
        return mean[:, None] + std[:, None] * ndtri([(1 - prob) / 2, (1 + prob) / 2])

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
        return self._sample(self.seed_, compute_convergence_checks=False)

    def _build_model(self) -> "pm.Model":
        import pymc as pm

        prior: dict[str, Any] = {"tiles": self.tiling_, "mean": self.prior_mean_, "scale": self.prior_sd_}
        with pm.Model(model=None) as model:
            if self.state_.rows is not None:
                rows = self.state_.rows.in_units(self.state_.weight_unit)
                counts = None if (rows.weights == 1).all() else rows.weights
                models.bcmac("f", rows.X, rows.y, sigma=self.noise_sd_, row_weights=counts, **prior)
            else:
                models.bcmac("f", np.empty((0, self.n_features_in_)), **prior)
                basis, y = self.state_.summary.equivalent_rows()
                pm.Normal("f_summary", basis @ model["f_weights"], self.noise_sd_, observed=y)
        return model

    def _draws(self, inputs: Any) -> NDArray[np.float64]:
        weights = self.trace_["posterior"]["f_weights"].to_numpy()
        flat = np.ascontiguousarray(weights.reshape(-1, weights.shape[-1]).T)
        draws = (self.tiling_.basis(inputs) @ flat).T
        return self.prior_mean_ + draws.reshape(*weights.shape[:2], len(inputs))

    def _read(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Observations:
        inputs = read_features(self, X, reset=reset)
        target, weights = read_target(y, len(inputs)), read_weights(sample_weight, len(inputs))
        if weights is None:
            return Observations(inputs, target, np.ones(len(inputs)))
        return Observations(inputs, target, weights).take(slice(None) if weights.all() else weights > 0)

    def _learn_new_levels(self, X: Any) -> None:
        """Give codes to categories that first appear in this batch, which would otherwise be gaps."""
        if not any(column.levels or column.kind == "empty" for column in self.schema_.columns):
            return
        probe = clone(self)
        read_features(probe, self.schema_.select(X), reset=True)
        if probe.n_features_in_ == self.n_features_in_:
            columns = []
            for old, new in zip(self.schema_.columns, probe.schema_.columns, strict=True):
                levels = tuple(dict.fromkeys(old.levels + new.levels)) if old.levels else ()
                columns.append(new if old.kind == "empty" else replace(old, levels=levels))
            self.schema_ = replace(self.schema_, columns=tuple(columns))

    def _settings(self) -> Settings:
        if not (
            self.prior_mean is None or (isinstance(self.prior_mean, Real) and np.isfinite(self.prior_mean))
        ):
            raise ValueError(f"`prior_mean` must be a finite number, not {self.prior_mean!r}.")
        grids = len(self.tiles.grids) if isinstance(self.tiles, Tiling) else 1
        categorical = tuple(np.flatnonzero(self.schema_.categorical).tolist())
        variances, noise = _squared("prior_sd", self.prior_sd, grids), _squared("noise_sd", self.noise_sd, 1)
        noise_variance = None if noise is None else noise.item()
        return Settings(self.layers, self.tiles, categorical, self.prior_mean, variances, noise_variance)


def _squared(name: str, sd: Any, count: int) -> NDArray[np.float64] | None:
    if sd is None:
        return None
    values = np.atleast_1d(sd)
    numbers = values.dtype.kind in "iuf" and values.shape in ((1,), (count,))
    if not (numbers and np.isfinite(values).all() and (values > 0).all()):
        each = f", or one for each of {count} grids" if count > 1 else ""
        raise ValueError(f"`{name}` must be a positive number{each}, not {sd!r}.")
    return values.astype(float) ** 2
