"""What the ensemble estimators share: from a table and `members` to labelled held-out predictions."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from bmc_ppl._members import (
    Member,
    Training,
    cross_fit,
    make_splits,
    refuse_if_memorised,
)
from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.inference._core import warn_if_unconverged
from bmc_ppl.models._combination import check_concentration

from .covariates import Predicted, learn_varying, read_covariates
from .ensemble_rows import EnsembleRows

MAX_PREDICTED_VALUES = 250_000_000  # 2 GB
# ArviZ refuses a plot of more.
MAX_PANELS = 40
MEMBERS_FIXED = "Intervals show uncertainty about the weights, with the members fixed."


class EnsembleEstimator(EnsembleRows):
    """In `_training_rows`, a subclass's ``fit`` calls `_fit_members`, sets ``scored_``, and calls `_keep`."""

    method_: str
    pool_: str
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

    def _fit_members(
        self, members: list[Member], training: Training, seed: int, *, held_out: bool = True
    ) -> xr.DataArray:
        """Set ``concentration_``, ``varying_`` and ``committee_``. Return the predictions to score."""
        count, classes, groups = len(training.y), training.classes, training.groups
        if count * len(members) * training.outputs > MAX_PREDICTED_VALUES:
            raise ValueError(
                f"{count:,} rows x {len(members)} members x {training.outputs:,} outputs is over the limit "
                f"of {MAX_PREDICTED_VALUES:,} predictions. Use fewer rows, members or classes."
            )
        self.concentration_ = check_concentration(self._kept_concentration(), [m.name for m in members])
        self.varying_ = learn_varying(self.varying, training.rows, self.schema_)
        splits = None
        if held_out and not all(member.prefit for member in members):
            if count < 2:
                raise ValueError("X has 1 sample, and at least 2 are needed to hold one out.")
            splits = make_splits(
                self.cv,
                training.rows.table,
                training.y,
                groups,
                classify=classes is not None,
                seed=seed,
                refits=not all(member.keeps_folds for member in members),
                copies=training.copies,
                weights=training.weights,
            )
        options = self._sample_options(seed)
        self.committee_, values = cross_fit(
            members,
            training,
            splits,
            shortcuts=self.cv is None and groups is None,
            seed=seed,
            n_jobs=self.n_jobs,
            progressbar=bool(options.get("progressbar", True)) and not options.get("quiet"),
        )
        for place, member in enumerate(members):
            if member.prefit and held_out:
                refuse_if_memorised(member, training, values[:, place])
        coords: dict[str, Any] = {"row": np.arange(count), "member": list(self.committee_.names)}
        if classes is None:
            values, observed = values[..., 0], training.y
        else:
            coords["class"], observed = classes, classes[training.y]
        attrs = {"rows": "held_out" if held_out else "training"}
        scored = xr.DataArray(values, coords, dims=list(coords), name="predictions", attrs=attrs)
        scored.coords["observed"] = ("row", observed)
        if training.counts is not None:
            scored.coords["row_weight"] = ("row", training.counts.copy())
        return scored

    def _monitored(self, posterior: xr.Dataset) -> xr.Dataset:
        """The weights, the pool's scalars and the effects' scales; then slopes and offsets that fit."""
        sizes = {str(name): values[0, 0].size for name, values in posterior.data_vars.items()}
        names = ["weights", *(n for n in sizes if posterior[n].ndim == 2 and n != "weights_choice")]
        terms = self.varying_.terms if self.varying_ else ()
        slopes = [f"{term.stem('weights')}_effect" for term in terms if term.effect == "linear"]
        for name in [*slopes, "weights_offsets"]:
            if name in sizes and sum(sizes[shown] for shown in [*names, name]) <= MAX_PANELS:
                names.append(name)
        return posterior[names]

    def _checked(self, trace: xr.DataTree, warn: bool) -> xr.DataTree:
        """Judge every member's weight, even if too many to plot, unless it only marks a discrete choice."""
        super()._checked(trace, warn=False)
        if warn:
            posterior = trace["posterior"].to_dataset()
            names = [
                name for name in self._monitored(posterior) if self.method_ == "bmc" or name != "weights"
            ]
            warn_if_unconverged(posterior[names], trace)
        return trace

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
        rows, start = self._new_rows(X), 0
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
