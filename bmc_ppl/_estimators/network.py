"""Lee's Bayesian neural network as a scikit-learn regressor."""

from collections.abc import Mapping
from typing import Any, Self

import joblib
import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import RegressorMixin
from sklearn.utils import gen_batches

from bmc_ppl._tables import (
    VALUES_PER_CHUNK,
    dense_encoder,
    encode_dense,
    read_features,
    read_target,
    read_weights,
)
from bmc_ppl.inference._bagging import SCHEMES, Cycles, check_cycles
from bmc_ppl.inference._core import build_trace, distinct_rows
from bmc_ppl.inference._network import curves, design, sample_bagged_network
from bmc_ppl.inference._sample import find_sampler, sample
from bmc_ppl.models._network import STUDENT_NU, check_network, network

from .base import BayesianEstimator, all_or_nothing, draw_seed
from .intervals import mixture_interval

NAME = "network"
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
        ``"bootstrap"`` makes each draw from a new resample of the rows, ``"bayesian"`` from new Dirichlet
        row weights, and None from the data as they are.
    noise
        ``"normal"``, or ``"student"`` (4 degrees of freedom) for data with outliers.
    cycles
        Cycles of the sampler on each resample. 1 is Lee's algorithm. ``"auto"`` takes enough for the
        predictions to forget the last resample, up to 12. With many inputs and little noise that leaves the
        curve's spread somewhat below the exact bagged posterior's: give more where that matters.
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
        With bagging, ``trace_.posterior.attrs`` holds ``"bagged"`` and ``"cycles"``.
    model_ : pymc.Model
        The model of the data as they are, on the encoded columns.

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
        bagging: str | None = "bootstrap",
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
        """Sample the network's posterior. An integer ``sample_weight`` equals that many copies of a row."""
        with all_or_nothing(self):
            options = self._checked_options()
            features = read_features(self, X, reset=True)
            check_network(len(features), features.shape[1], self.hidden, self.noise)
            target = read_target(y, len(features))
            weights = read_weights(sample_weight, len(features))
            kept, counts = distinct_rows(np.column_stack([features, target]), weights)
            rows, targets = features[kept], target[kept]
            self.encoder_ = dense_encoder(self.schema_.categorical).fit(rows)  # type: ignore[attr-defined]
            self.architecture_: dict[str, Any] = {"hidden": self.hidden, "noise": self.noise}
            self.training_ = (features.copy(), target.copy(), None if weights is None else weights.copy())

            model = self._model_of(rows, targets, counts)
            if self.bagging is None:
                self.trace_ = sample(model, **options)
            else:
                self.trace_ = sample_bagged_network(model, self.bagging, self.cycles, **options)
            # The posterior is the same for the user's own rows, and those are the ones to show.
            for group, data in build_trace(self._build_model(), {}, {}).children.items():
                self.trace_[group] = data.to_dataset()
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The mean of the network's draws at each row."""
        inputs = self._inputs(X)
        batches = list(gen_batches(len(inputs), ROWS_PER_JOB))
        parallel = joblib.Parallel(self.n_jobs if len(batches) > 1 else 1, require="sharedmem")
        return np.concatenate(parallel(joblib.delayed(self._draws)(inputs[rows], True) for rows in batches))

    def predict_interval(self, X: Any, prob: float = 0.9) -> NDArray[np.float64]:
        """The (rows, 2) equal-tailed interval that holds a new observation with probability ``prob``."""
        inputs = self._inputs(X)
        scales = np.sqrt(self._stored("posterior", "variance")).reshape(-1, 1)
        nu = None if self.architecture_["noise"] == "normal" else STUDENT_NU
        batches = gen_batches(len(inputs), max(1, VALUES_PER_CHUNK // 16 // len(scales)))
        means = (self._draws(inputs[rows]).reshape(len(scales), -1) for rows in batches)
        return np.concatenate([mixture_interval(draws, scales, nu, prob) for draws in means])

    def _monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        sampler = find_sampler(self.model_)
        assert sampler is not None
        return sampler.monitored(posterior)

    def _checked_options(self) -> dict[str, Any]:
        if self.bagging not in (None, *SCHEMES):
            raise ValueError(f"`bagging` must be None or one of {list(SCHEMES)}, not {self.bagging!r}.")
        check_cycles(self.cycles)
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
        return self._model_of(*self.training_)

    def _inputs(self, X: Any) -> NDArray[np.float64]:
        features = read_features(self, X, reset=False)
        scaling = self._stored("constant_data", "x_scaling")
        return design(encode_dense(self.encoder_, features), scaling)

    def _draws(self, inputs: NDArray, mean: bool = False) -> NDArray[np.float64]:
        hidden, output = self._stored("posterior", "hidden"), self._stored("posterior", "output")
        return curves(inputs, hidden, output, self._stored("constant_data", "y_scaling"), mean)

    def _stored(self, group: str, part: str) -> NDArray[np.float64]:
        return self.trace_.children[group].variables[f"{NAME}_{part}"].to_numpy()
