"""What a combination keeps of its members and rows, beyond their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .scales import Scale


@dataclass(frozen=True)
class Record:
    """For each member, the names of the variables that it was scored on, and its `Scale` for each.

    ``rows`` is from `seen.remember`.
    """

    names: list[Any]
    variables: list[list[Any]]
    scales: list[list[Scale]]
    rows: xr.Dataset

    @classmethod
    def plain(cls, scores: xr.Dataset) -> Self:
        names = list(scores.indexes["member"])
        return cls(names, [[None]] * len(names), [[Scale()]] * len(names), xr.Dataset())

    def as_fields(self) -> tuple:
        """In the plain containers that a file holds."""
        return self.variables, [[tuple(scale) for scale in own] for own in self.scales], self.rows

    @classmethod
    def from_fields(cls, scores: xr.Dataset, variables: list, scales: list, rows: xr.Dataset) -> Self:
        return cls(
            list(scores.indexes["member"]), variables, [[Scale(*s) for s in own] for own in scales], rows
        )

    def unscaled(self) -> Self:
        return replace(self, scales=[[Scale()] * len(own) for own in self.scales])

    def in_order(self, members: Any, what: str) -> dict[Any, Any]:
        if not isinstance(members, Mapping):
            raise ValueError(f"Give a dict of each member's {what}, by name.")
        if set(members) != set(self.names):
            raise ValueError(f"The members are {self.names}, but these are {list(members)}.")
        return {name: members[name] for name in self.names}

    def point(self, weights: Any) -> NDArray[np.float64]:
        """Point weights, given in order or by name."""
        if isinstance(weights, Mapping | pd.Series):
            weights = list(self.in_order(dict(weights), "weight").values())
        weights = np.asarray(weights, dtype=float)
        if weights.shape != (len(self.names),) or (weights < 0).any() or not np.isclose(weights.sum(), 1):
            raise ValueError("`weights` must hold one weight for each member, and sum to 1.")
        return weights

    def var_names(self, members: Mapping[Any, Any], groups: Mapping[Any, str], var_name: Any) -> Any:
        """``var_name`` if it is set, or else the scored variables of each trace whose group holds them."""
        if var_name is not None:
            return var_name
        return {
            name: variables
            for name, variables in zip(self.names, self.variables, strict=True)
            if name in groups and set(variables) <= set(members[name].children.get(groups[name], ()))
        }

    def scale(self, name: Any, variable: Any, from_trace: bool) -> Scale:
        """A member's scale for a variable. An array that is not from a trace stands for what was scored."""
        variables, scales = self.variables[self.names.index(name)], self.scales[self.names.index(name)]
        if variable in variables:
            return scales[variables.index(variable)]
        if all(scale.is_plain for scale in scales) or (
            len(scales) == 1 and (not from_trace or variables == [None])
        ):
            return scales[0]
        raise ValueError(
            f"Member {name!r} has a transform for {variables}, but this is {variable!r}. If it is on the "
            "same scale, give it as an array; if it is on the outcome's, pass `rescale=False`."
        )
