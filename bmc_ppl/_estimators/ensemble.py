"""What the ensemble estimators share: from a table and `members` to labelled held-out predictions."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from bmc_ppl._members import Member, Training, cross_fit, is_named_list, make_splits, read_members
from bmc_ppl._tables import Schema, TableForms, read_features
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import check_concentration

from .base import BayesianEstimator
from .covariates import Predicted, learn_varying, read_covariates

MAX_PREDICTED_VALUES = 250_000_000  # 2 GB
MEMBERS_FIXED = "Intervals show uncertainty about the weights, with the members fixed."


class EnsembleEstimator(BayesianEstimator):
    """A subclass's ``fit`` calls `_read_rows` and `_fit_members`, keeps ``scored_``, and calls `_keep`."""

    members: Any
    method: str
    concentration: Any
    pool_: str
    cv: Any
    varying: Any
    n_jobs: int | None
    schema_: Schema
    scored_: xr.DataArray
    weights_: pd.Series

    @abstractmethod
    def _for_pool(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        """The members' (rows, members, outputs) predictions for new rows, in the form of ``scored_``."""

    @property
    def held_out_(self) -> xr.DataArray:
        """The members' predictions for rows that they did not train on, ready for `models.combination`."""
        check_is_fitted(self)
        if self.scored_.attrs["rows"] != "held_out":
            raise AttributeError(
                "This fit scored its training rows, in `scored_`. Set `score_on='held_out'`."
            )
        return self.scored_

    @property
    def members_(self) -> dict[str, list[Any]]:
        """Each member's fitted estimators: one or, for some built-in members, one for each fold."""
        check_is_fitted(self)
        return self.committee_.estimators()

    def _read_rows(self, X: Any, *, reset: bool) -> TableForms:
        features = read_features(self, X, reset=reset, accept_sparse=True)
        return TableForms.of(X, features, self.schema_)

    def _fit_members(
        self, members: list[Member], training: Training, groups: Any, seed: int, *, held_out: bool = True
    ) -> xr.DataArray:
        """Set ``concentration_``, ``varying_`` and ``committee_``. Return the predictions to score."""
        count, classes = len(training.y), training.classes
        if count * len(members) * training.outputs > MAX_PREDICTED_VALUES:
            raise ValueError(
                f"{count:,} rows x {len(members)} members x {training.outputs:,} outputs is over the limit "
                f"of {MAX_PREDICTED_VALUES:,} predictions. Use fewer rows, members or classes."
            )
        self.concentration_ = check_concentration(self.concentration, [member.name for member in members])
        self.varying_ = learn_varying(self.varying, training.rows.features, self.schema_)
        splits = None
        if held_out and not all(member.prefit for member in members):
            if count < 2:
                raise ValueError("X has 1 sample, and at least 2 are needed to hold one out.")
            options = {"classify": classes is not None, "refits": not all(m.keeps_folds for m in members)}
            splits = make_splits(self.cv, training.rows.table, training.y, groups, seed=seed, **options)
        shortcuts = self.cv is None and groups is None
        self.committee_, values = cross_fit(
            members, training, splits, shortcuts=shortcuts, seed=seed, n_jobs=self.n_jobs
        )
        coords: dict[str, Any] = {"row": np.arange(count), "member": list(self.committee_.names)}
        if classes is None:
            values, observed = values[..., 0], training.y
        else:
            coords["class"], observed = classes, classes[training.y]
        attrs = {"rows": "held_out" if held_out else "training"}
        scored = xr.DataArray(values, coords, dims=list(coords), name="predictions", attrs=attrs)
        scored.coords["observed"] = ("row", observed)
        if training.weights is not None:
            scored.coords["row_weight"] = ("row", training.weights.copy())
        return scored

    def _sample_options(self, seed: int) -> dict[str, Any]:
        # Predicting needs every variable, so none may be left out of the trace.
        return {key: value for key, value in super()._sample_options(seed).items() if key != "var_names"}

    def _keep(self, trace: xr.DataTree, exact_mean: NDArray | None = None) -> None:
        """Set ``trace_`` and ``weights_``."""
        mean = (
            trace["posterior"]["weights"].to_numpy().mean(axis=(0, 1)) if exact_mean is None else exact_mean
        )
        self.trace_, self.weights_ = trace, pd.Series(mean, self.scored_.indexes["member"], name="weight")
        self._mean_pool  # noqa: B018 (scikit-learn wants predicting to add no attribute)

    def _weights_table(self) -> pd.DataFrame:
        from arviz_stats.base import array_stats

        low, high = array_stats.eti(self._pool_draws().weights, 0.89, axis=0).T
        return self.weights_.to_frame().assign(eti89_lb=low, eti89_ub=high)

    def _pool_draws(self) -> PoolDraws:
        return PoolDraws.from_trace(self.trace_, "weights", self.pool_, self.varying_)

    @cached_property
    def _mean_pool(self) -> PoolDraws:
        if self.pool_ == "linear" and self.varying_ is None:
            # An enumerated posterior's mean is exact, and its draws' is not.
            return PoolDraws.at(self.weights_.to_numpy())
        return self._pool_draws().for_mean()

    def _predict_mean(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        chunks = self._predicted(X)
        return np.concatenate([self._mean_pool.predict_mean(c.values, c.covariates) for c in chunks])

    def _draws(self, inputs: Predicted) -> NDArray[np.float64]:
        return self._pool_draws().predict(inputs.values, inputs.covariates)

    def _predicted(self, X: Any) -> Iterator[Predicted]:
        """The members' predictions, in chunks of rows."""
        rows, start = self._read_rows(X, reset=False), 0
        covariates = (
            read_covariates(self.varying_.table, rows.features, self.schema_) if self.varying_ else None
        )
        for values in self.committee_.predict_in_chunks(rows):
            own = None if covariates is None else covariates[start : start + len(values)]
            yield Predicted(self._for_pool(values), own)
            start += len(values)

    def _inputs(self, X: Any) -> Predicted:
        values, covariates = zip(
            *((chunk.values, chunk.covariates) for chunk in self._predicted(X)), strict=True
        )
        return Predicted(np.concatenate(values), pd.concat(covariates) if self.varying_ else None)

    def _check_method(self, methods: list[str], members: list[Member]) -> None:
        if self.method not in methods:
            raise ValueError(f"`method` must be one of {methods}, not {self.method!r}.")
        if self.varying is not None and (self.method != "bmc" or len(members) < 2):
            raise ValueError("`varying` needs `method='bmc'` and at least two members.")

    def _read_members(self, *, classify: bool, built_in: bool) -> list[Member]:
        """The user's members, or none if the library is ours."""
        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if built_in and prefit:
            raise ValueError("`cv='prefit'` needs `members` to be a list of (name, fitted estimator) pairs.")
        return [] if built_in else read_members(self.members, prefit=prefit, classify=classify)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn's ensembles, a member is a parameter, and ``name__depth`` is one of its own."""
        parameters = super().get_params(deep)
        for name, estimator in self._nested().items() if deep else ():
            parameters[name] = estimator
            parameters |= {f"{name}__{key}": value for key, value in estimator.get_params().items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        self.members = parameters.pop("members", self.members)
        if replaced := {name: parameters.pop(name) for name in self._nested() if name in parameters}:
            self.members = [(name, replaced.get(name, estimator)) for name, estimator in self.members]
        return super().set_params(**parameters)

    def _nested(self) -> dict[str, Any]:
        pairs, own = self.members if is_named_list(self.members) else (), self._get_param_names()
        return {
            name: member
            for name, member in pairs
            if name not in own and hasattr(member, "get_params") and not isinstance(member, type)
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = all(get_tags(member).input_tags.sparse for member in self._nested().values())
        return tags
