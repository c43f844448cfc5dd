"""The ensembles' parameters: checking them, and `members` as parameters in their own right."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags, get_tags

from bmc_ppl._members import (
    Member,
    is_dropped,
    is_estimator,
    is_named_list,
    read_members,
    with_fit_parameters,
)

from .base import BayesianEstimator


class EnsembleOptions(BayesianEstimator):
    members: Any
    method: str
    concentration: Any
    cv: Any
    varying: Any
    n_jobs: int | None

    def _check_method(self, methods: list[str], members: list[Member]) -> None:
        if self.method not in methods:
            raise ValueError(f"`method` must be one of {methods}, not {self.method!r}.")
        if self.varying is not None and (self.method != "bmc" or len(members) < 2):
            raise ValueError("`varying` needs `method='bmc'` and at least two members.")
        if self.method != "bmc":
            self._refuse_unused("concentration", f"`method={self.method!r}`")

    def _kept_concentration(self) -> Any:
        """Without the entries of members that were dropped."""
        given, dropped = self.concentration, self._dropped()
        if dropped and isinstance(given, Mapping | pd.Series):
            return {name: value for name, value in given.items() if name not in dropped}
        if dropped and np.shape(given) == (len(self.members),):
            return [
                value for (name, _), value in zip(self.members, given, strict=True) if name not in dropped
            ]
        return given

    def _read_members(self, fit_params: Mapping[str, Any], *, classify: bool, built_in: bool) -> list[Member]:
        """The user's members, or none if the library is ours."""
        prefit = isinstance(self.cv, str) and self.cv == "prefit"
        if built_in and prefit:
            raise ValueError("`cv='prefit'` needs `members` to be a list of (name, fitted estimator) pairs.")
        members = [] if built_in else read_members(self.members, prefit=prefit, classify=classify)
        return with_fit_parameters(members, fit_params, self._dropped())

    def _dropped(self) -> list[str]:
        return [name for name, member in self._pairs() if is_dropped(member)]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn's ensembles, a member is a parameter, and ``name__depth`` is one of its own."""
        parameters = super().get_params(deep)
        for name, estimator in self._nested().items() if deep else ():
            own = {} if is_dropped(estimator) else estimator.get_params()
            parameters |= {name: estimator} | {f"{name}__{key}": value for key, value in own.items()}
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        self.members = parameters.pop("members", self.members)
        if replaced := {name: parameters.pop(name) for name in self._nested() if name in parameters}:
            self.members = [(name, replaced.get(name, estimator)) for name, estimator in self.members]
        return super().set_params(**parameters)

    def _pairs(self) -> Any:
        return self.members if is_named_list(self.members) else ()

    def _nested(self) -> dict[str, Any]:
        own = self._get_param_names()
        return {
            name: member
            for name, member in self._pairs()
            if name not in own and (is_dropped(member) or is_estimator(member))
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(member).input_tags for member in self._nested().values() if not is_dropped(member)]
        tags.input_tags.sparse = all(takes.sparse for takes in inputs)
        tags.input_tags.pairwise = any(takes.pairwise for takes in inputs)
        return tags
