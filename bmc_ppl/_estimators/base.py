"""What every Bayesian estimator shares."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted

from bmc_ppl import inference
from bmc_ppl._tables import MAX_DRAWN_VALUES, VALUES_PER_CHUNK, ReadsTables, read_features, row_labels
from bmc_ppl.inference._core import announcing_compiles, monitor, warn_if_unconverged

from .intervals import check_prob

if TYPE_CHECKING:
    import pymc as pm

# Attributes that are made from the fit when first read, and left out of pickles and files.
CACHES = ("model_", "_mean_pool", "_interval_pools")


@contextmanager
def all_or_nothing(estimator: BaseEstimator, *, keep: bool = False) -> Iterator[None]:
    """Wrap the body of ``fit``: forget the earlier fit, and bring it back after an error or interrupt.

    ``keep`` is for ``partial_fit``, which starts from the earlier fit. The body must assign new
    attributes, and never write into the old ones' arrays.
    """
    state = vars(estimator)
    earlier = dict(state)
    try:
        for name in earlier:
            if name in CACHES or (not keep and name.endswith("_") and not name.endswith("__")):
                del state[name]
        with announcing_compiles():
            yield
    except BaseException:
        state.clear()
        state.update(earlier)
        raise


def draw_seed(random_state: Any) -> int:
    """One integer from scikit-learn's ``random_state`` (None, an integer, a RandomState) or a Generator."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    try:
        return int(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise ValueError(f"`random_state` is not valid: {error}") from error


class BayesianEstimator(ReadsTables, BaseEstimator, ABC):
    """A scikit-learn estimator whose fit is a PyMC model's posterior.

    A subclass has the parameters ``sample_kwargs`` and ``random_state``, and writes `_build_model`,
    `_draws` and a ``fit`` of this form::

        with all_or_nothing(self):
            ...  # read the table and keep plain state, in attributes that end in "_"
            self.trace_ = self._sample(draw_seed(self.random_state))
        return self
    """

    sample_kwargs: Mapping[str, Any] | None
    random_state: Any
    trace_: xr.DataTree

    @abstractmethod
    def _build_model(self) -> "pm.Model":
        """The model, from the fitted attributes."""

    @abstractmethod
    def _draws(self, inputs: Any) -> NDArray[np.float64]:
        """Predictions for some rows of `_inputs`, shaped (chain, draw, row, *`_output_coords`)."""

    def _inputs(self, X: Any) -> Any:
        """New rows as the array, rows first, that `_draws` takes slices of."""
        return read_features(self, X, reset=False)

    def _output_coords(self) -> dict[str, Any]:
        """The dimensions of one row's prediction, with their labels."""
        return {}

    def _draw_count(self) -> int:
        """Chains x draws."""
        sizes = self.trace_["posterior"].sizes
        return sizes["chain"] * sizes["draw"]

    def _sample(self, seed: int, **defaults: Any) -> xr.DataTree:
        """Sample ``model_``. The user's ``sample_kwargs`` override ``defaults``."""
        options = {**defaults, **self._sample_options(seed)}
        trace = inference.sample(self.model_, **options | {"compute_convergence_checks": False})
        return self._checked(trace, options.get("compute_convergence_checks", True))

    def _monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The quantities that mean something to a reader: variables of the posterior, or new ones."""
        return posterior

    def _checked(self, trace: xr.DataTree, warn: bool) -> xr.DataTree:
        """Add the monitored quantities to a new trace, and warn if they have not converged."""
        names = monitor(trace, self._monitored)
        if warn:
            warn_if_unconverged(trace["posterior"].to_dataset()[names], trace)
        return trace

    @property
    def monitored_(self) -> list[str]:
        """A few variables of ``trace_`` that mean something, for ``var_names`` in ArviZ's plots."""
        check_is_fitted(self)
        return monitor(self.trace_, self._monitored)

    def _refuse_unused(self, name: str, setting: str, *harmless: Any) -> None:
        """Refuse an option that does nothing under ``setting``, unless it is the default or ``harmless``."""
        value, default = getattr(self, name), signature(type(self)).parameters[name].default
        if not (isinstance(value, Real | str | None) and value in (default, *harmless)):
            raise ValueError(f"`{name}={value!r}` is not used with {setting}. Leave it out.")

    def _sample_options(self, seed: int) -> dict[str, Any]:
        if not isinstance(self.sample_kwargs, Mapping | None):
            raise ValueError(
                f"`sample_kwargs` must be a dict such as {{'draws': 500}}, not {self.sample_kwargs!r}."
            )
        return {"random_seed": seed, **(self.sample_kwargs or {})}

    @cached_property
    def model_(self) -> "pm.Model":
        """The PyMC model. It is built when first read, and is left out of pickles."""
        check_is_fitted(self)
        return self._build_model()

    def predict_draws(self, X: Any) -> xr.DataArray:
        """The prediction under each posterior draw.

        Returns
        -------
        xarray.DataArray
            With the dimensions chain, draw and row, and class for a classifier. More than 250 million
            values are refused: pass fewer rows at a time, or use `predict_summary`.
        """
        check_is_fitted(self)
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if (values := rows * self._values_per_row()) > MAX_DRAWN_VALUES:
            raise ValueError(
                f"The draws for {rows:,} rows would be {values:,} values; the limit is {MAX_DRAWN_VALUES:,}. "
                f"Pass at most {MAX_DRAWN_VALUES // self._values_per_row():,} rows at a time, "
                "or use `predict_summary`."
            )
        draws = self._draws(self._inputs(X))
        coords = {
            "chain": np.arange(draws.shape[0]),
            "draw": np.arange(draws.shape[1]),
            "row": row_labels(X, rows).to_flat_index().rename("row"),
            **self._output_coords(),
        }
        return xr.DataArray(draws, coords, dims=list(coords), name="prediction")

    def predict_summary(self, X: Any, prob: float | None = None) -> pd.DataFrame:
        """The mean, standard deviation and equal-tailed interval of `predict_draws`, for any number of rows.

        Parameters
        ----------
        X
            New rows.
        prob
            The interval's probability. Default: ArviZ's ``stats.ci_prob``, 0.89.

        Returns
        -------
        pandas.DataFrame
            With ``az.summary``'s columns, such as mean, sd, eti89_lb and eti89_ub. It has one line for each
            row of ``X``, or for each row and class.
        """
        from arviz_base import rcParams
        from arviz_stats.base import array_stats

        check_is_fitted(self)
        prob = rcParams["stats.ci_prob"] if prob is None else prob
        check_prob(prob)
        inputs = self._inputs(X)
        parts = []
        for rows in gen_batches(inputs.shape[0], max(1, VALUES_PER_CHUNK // self._values_per_row())):
            draws = self._draws(inputs[rows])
            draws = np.ascontiguousarray(draws.reshape(draws.shape[0] * draws.shape[1], -1).T)
            interval = array_stats.eti(draws, prob, axis=-1)
            parts.append(np.column_stack([draws.mean(-1), draws.std(-1), interval]))
        index = row_labels(X, inputs.shape[0])
        if coords := self._output_coords():
            levels = [index.to_flat_index(), *coords.values()]
            index = pd.MultiIndex.from_product(levels, names=["row", *coords])
        columns = ["mean", "sd", f"eti{100 * prob:g}_lb", f"eti{100 * prob:g}_ub"]
        return pd.DataFrame(np.concatenate(parts), index, columns)

    def _values_per_row(self) -> int:
        return self._draw_count() * math.prod(map(len, self._output_coords().values()))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name not in CACHES}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
