"""Lee's Bayesian neural network as a scikit-learn regressor."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import joblib
import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.validation import check_is_fitted

from bmc_ppl._tables import (
    VALUES_PER_CHUNK,
    check_row_order,
    dense_encoder,
    encode_dense,
    read_features,
    read_target,
    read_weights,
    weight_unit,
)
from bmc_ppl.inference._bagging import SCHEMES, Cycles, bagged, check_cycles
from bmc_ppl.inference._core import build_trace, distinct_rows, monitor
from bmc_ppl.inference._network import curves, design, recognise
from bmc_ppl.inference._sample import sample
from bmc_ppl.inference._sample_bagged import sample_bagged
from bmc_ppl.models._network import STUDENT_NU, check_network, network

from .base import BayesianEstimator, all_or_nothing, draw_seed
from .intervals import check_levels, interval_levels, mixture_quantiles, out_of_bag_scale

NAME = "network"
BAGGED_DRAWS = 300
ROWS_PER_JOB = 4096
SAMPLE_OPTIONS = (
    "draws",
    "tune",
    "chains",
    "cores",
    "random_seed",
    "progressbar",
    "compute_convergence_checks",
)


class BNNRegressor(RegressorMixin, BayesianEstimator):
    """A Bayesian network of one hidden layer, bagged during MCMC (Lee).

    It scales its own inputs and target, and takes text columns and gaps. `models.network` states the
    model. Convergence is judged on predictions, since the weights of different chains do not line up.

    Parameters
    ----------
    hidden
        The number of logistic hidden nodes.
    bagging
        ``"bayesian"`` makes each draw from new Dirichlet row weights, ``"bootstrap"`` from a new resample of
        the rows, and None from the data as they are. With several inputs a network can pass through the
        distinct rows of a bootstrap resample, which makes that fit slow and less accurate.
    noise
        ``"normal"``, or ``"student"`` (4 degrees of freedom) for data with outliers.
    cycles
        Cycles of the sampler on each resample. With the bootstrap, 1 is Lee's algorithm. ``"auto"``
        measures how many it takes to settle on a new resample, from 6 up to 90.
    sample_kwargs
        ``draws`` (default 300 with bagging and 1000 without), ``tune`` (500), ``chains`` (4),
        ``progressbar`` and ``compute_convergence_checks``.
    n_jobs
        How many chains, or batches of rows to predict, run at once; -1 is one a core.
        Bagged chains go through joblib.
    random_state
        The same seed gives the same fit for any ``n_jobs``, joblib backend and order of the rows.

    Attributes
    ----------
    trace_ : xarray.DataTree
        With bagging, ``trace_.posterior.attrs`` holds ``"bagged"`` and ``"cycles"``, and the group
        ``unbagged`` holds draws without resampling.
    model_ : pymc.Model
        The model that was fitted, on the encoded columns. With bagging it is `bagged`, and the trace does
        not keep its ``row_counts``: give `unbagged_model` to ``pm.compute_log_likelihood``.
    interval_scale_ : float
        Resampling makes the noise look smaller, and the curve less sure, than they are. Intervals are widened
        by this factor, at which the 90% ones hold 90% of the training rows when each is predicted from the
        resamples that left it out. It is 1 without bagging.
    monitored_ : list of str
        The noise variance, and ``prediction``: the function at up to 12 training rows.

    Examples
    --------
    >>> X = np.linspace(-2, 2, 80)[:, None]
    >>> y = X[:, 0] ** 2 + np.random.default_rng(0).normal(0, 0.2, 80)
    >>> fit = BNNRegressor(random_state=0).fit(X, y)
    >>> fit.predict([[1.0]]).round()
    array([1.])
    >>> fit.predict_interval([[0.0], [1.0]]).shape
    (2, 2)
    """

    def __init__(
        self,
        hidden: int = 12,
        *,
        bagging: str | None = "bayesian",
        noise: str = "normal",
        cycles: Cycles = "auto",
        sample_kwargs: Mapping[str, Any] | None = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.hidden = hidden
        self.bagging = bagging
        self.noise = noise
        self.cycles = cycles
        self.sample_kwargs = sample_kwargs
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the network's posterior.

        A whole ``sample_weight`` equals that many copies of a row. Other weights are relative.
        """
        with all_or_nothing(self):
            options = self._checked_options()
            check_row_order(X, y=y, sample_weight=sample_weight)
            features = read_features(self, X, reset=True)
            check_network(len(features), features.shape[1], self.hidden, self.noise)
            target = read_target(y, len(features))
            weights = read_weights(sample_weight, len(features))
            weights = None if weights is None else weights / weight_unit(weights)
            kept, counts = distinct_rows(np.column_stack([features, target]), weights)
            rows, targets = features[kept], target[kept]
            # The builder scales the inputs. One huge value would make a scaler round the rest away.
            encoder = dense_encoder(self.schema_.categorical)  # type: ignore[attr-defined]
            self.encoder_ = encoder.set_params(numbers__standardscaler=None).fit(rows)
            self.architecture_: dict[str, Any] = {"hidden": self.hidden, "noise": self.noise}
            self.training_ = (features.copy(), target.copy(), weights)

            model = self._model_of(rows, targets, counts)
            if self.bagging is None:
                self.trace_ = sample(model, **options)
            else:
                options = {"draws": BAGGED_DRAWS, **options}
                self.trace_ = sample_bagged(model, scheme=self.bagging, cycles=self.cycles, **options)
            self.interval_scale_ = 1.0
            if "out_of_bag" in self.trace_.children:
                left_out = self.trace_["out_of_bag"].to_dataset()
                residuals = targets - left_out["prediction"].to_numpy()
                self.interval_scale_ = out_of_bag_scale(residuals, left_out, counts, self._nu())
                del self.trace_["out_of_bag"]
            # The posterior is the same for the user's own rows, and those are the ones to show.
            model = self.unbagged_model()
            for group, data in build_trace(model, {}, {}).children.items():
                self.trace_[group] = data.to_dataset()
            monitor(self.trace_, partial(_monitored, model))
            if "unbagged" in self.trace_.children:
                self.trace_["unbagged"].update(_monitored(model, self.trace_["unbagged"].to_dataset()))
        return self

    def unbagged_model(self) -> pm.Model:
        """A new copy of ``model_`` in which no row is resampled, as ``pm.compute_log_likelihood`` needs."""
        check_is_fitted(self)
        model = self._model_of(*self.training_)
        scalings = {"x_scaling": self._x_scaling(), "y_scaling": self._stored("constant_data", "y_scaling")}
        for name, value in scalings.items():
            model[f"{NAME}_{name}"].set_value(value.astype(model[f"{NAME}_{name}"].dtype))
        return model

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The mean of the network's draws at each row."""
        inputs = self._inputs(X)
        batches = list(gen_batches(len(inputs), ROWS_PER_JOB))
        parallel = joblib.Parallel(self.n_jobs if len(batches) > 1 else 1, require="sharedmem")
        return np.concatenate(parallel(joblib.delayed(self._draws)(inputs[rows], True) for rows in batches))

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """The (rows, 2) equal-tailed interval that holds a new observation with probability ``prob``."""
        return self.predict_quantiles(X, interval_levels(prob))

    def predict_quantiles(self, X: Any, levels: ArrayLike) -> NDArray[np.float64]:
        """The (rows, levels) quantiles of a new observation.

        They are the posterior predictive's, with their distances from its mean times ``interval_scale_``.
        """
        levels, inputs = check_levels(levels), self._inputs(X)
        scales = np.sqrt(self._stored("posterior", "variance")).reshape(-1, 1)
        parts = []
        for rows in gen_batches(len(inputs), max(1, VALUES_PER_CHUNK // 16 // len(scales))):
            means = self._draws(inputs[rows]).reshape(len(scales), -1)
            centre = means.mean(axis=0)
            offsets = mixture_quantiles(means - centre, scales, self._nu(), levels)
            parts.append(centre[:, None] + self.interval_scale_ * offsets)
        return np.concatenate(parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A fit saved before format version 3 has the posterior's own intervals.
        super().__setstate__({"interval_scale_": 1.0} | state if "training_" in state else state)

    def _nu(self) -> float | None:
        return None if self.architecture_["noise"] == "normal" else STUDENT_NU

    def _monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        return _monitored(self.unbagged_model(), posterior)

    def _checked_options(self) -> dict[str, Any]:
        if self.bagging not in (None, *SCHEMES):
            raise ValueError(f"`bagging` must be None or one of {list(SCHEMES)}, not {self.bagging!r}.")
        check_cycles(self.cycles)
        if self.bagging is None:
            self._refuse_unused("cycles", "`bagging=None`")
        given = self._sample_options(draw_seed(self.random_state))
        if unknown := set(given) - set(SAMPLE_OPTIONS):
            raise ValueError(f"`sample_kwargs` takes {list(SAMPLE_OPTIONS)}, not {sorted(unknown)}.")
        return {"cores": joblib.effective_n_jobs(self.n_jobs), "progressbar": False, **given}

    def _model_of(self, features: NDArray, target: NDArray, weights: NDArray | None) -> pm.Model:
        with pm.Model(model=None) as model:
            network(
                NAME, self.encoder_.transform(features), target, row_weights=weights, **self.architecture_
            )
        return model

    def _build_model(self) -> pm.Model:
        model, scheme = self.unbagged_model(), self.trace_["posterior"].attrs.get("bagged")
        return model if scheme is None else bagged(model, scheme=scheme)

    def _inputs(self, X: Any) -> NDArray[np.float64]:
        features = read_features(self, X, reset=False)
        return design(encode_dense(self.encoder_, features), self._x_scaling())

    def _x_scaling(self) -> NDArray[np.float64]:
        scaling = self._stored("constant_data", "x_scaling")
        # A fit saved before format version 3 has no bounds.
        unbounded = np.full((2, scaling.shape[1]), [[-np.inf], [np.inf]])
        return np.vstack([scaling, unbounded]) if len(scaling) == 2 else scaling

    def _draws(self, inputs: NDArray, mean: bool = False) -> NDArray[np.float64]:
        hidden, output = self._stored("posterior", "hidden"), self._stored("posterior", "output")
        return curves(inputs, hidden, output, self._stored("constant_data", "y_scaling"), mean)

    def _stored(self, group: str, part: str) -> NDArray[np.float64]:
        return self.trace_.children[group].variables[f"{NAME}_{part}"].to_numpy()


def _monitored(model: pm.Model, posterior: xr.Dataset) -> xr.Dataset:
    sampler = recognise(model)
    assert sampler is not None
    return sampler.monitored(posterior)
