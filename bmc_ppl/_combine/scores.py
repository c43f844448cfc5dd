"""Members' log densities of each row or group: left out by PSIS for fitting, or as they are for new rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl.inference._bagging import is_bagged

from .alignment import row_dims
from .importance import FEWEST_DRAWS, good_k, left_out_weights, log_sum_exp, relative_efficiency
from .members import Member, by_name, in_one_order, numbers, read_member
from .outcomes import on_outcome_scale
from .rows import Groups, Rows
from .scales import Scale


@dataclass(frozen=True)
class Evidence:
    """What all members say, lined up.

    ``variables`` has, for each observed variable, the members that score each of its rows. Those in
    ``summed`` have only one score for a whole group, or for several variables together.
    """

    names: list[Any]
    named: bool
    variables: list[list[Member]]
    shapes: list[xr.DataArray]
    summed: dict[Any, Member]
    rows: Rows
    groups: Groups | None

    @classmethod
    def read(cls, members: Any, var_name: Any, groups: Groups | None) -> Self:
        sources, named = by_name(members)
        read = {name: read_member(name, source, var_name) for name, source in sources.items()}
        if len({len(parts) for parts in read.values() if parts[0].is_trace}) > 1:
            raise ValueError("`var_name` must name as many variables for every trace.")
        count = max(map(len, read.values()))
        summed = {name: parts[0] for name, parts in read.items() if len(parts) < count}
        if groups is not None and len(groups.index) < len(groups.codes):
            sizes = {name: parts[0].array.size for name, parts in read.items() if not parts[0].is_trace}
            summed |= {name: read[name][0] for name, size in sizes.items() if size == len(groups.index)}
        if len(summed) == len(read):
            raise ValueError("Every member has one score a group already, so leave `groups` out.")
        pointwise = [parts for name, parts in read.items() if name not in summed]
        shapes, variables = zip(
            *(in_one_order(list(each)) for each in zip(*pointwise, strict=True)), strict=True
        )
        rows = Rows.of(list(shapes))
        if groups is not None and len(groups.codes) != len(rows.index):
            raise ValueError(
                f"`groups` has {len(groups.codes)} rows, but the members have {len(rows.index)}."
            )
        return cls(list(read), named, list(variables), list(shapes), summed, rows, groups)

    @property
    def index(self) -> pd.Index:
        """Of what is scored: rows or groups."""
        return (self.rows if self.groups is None else self.groups).index.rename("row")

    @cached_property
    def _by_member(self) -> dict[Any, list[Member]]:
        return {each[0].name: list(each) for each in zip(*self.variables, strict=True)}

    def parts(self, name: Any) -> list[Member]:
        """What a member says about each variable."""
        return [self.summed[name]] if name in self.summed else self._by_member[name]

    def observed(self, observed: Any) -> list[NDArray | None]:
        """The user's outcomes for each variable, as (rows, values of a row)."""
        if observed is None:
            return [None] * len(self.variables)
        if len(self.variables) > 1 and not (
            isinstance(observed, Mapping) and len(observed) == len(self.variables)
        ):
            raise ValueError("With several variables, `observed` must be a dict with the values of each.")
        outcomes: list[NDArray | None] = []
        for members, shape in zip(self.variables, self.shapes, strict=True):
            given = observed
            if isinstance(observed, Mapping):
                if not (keys := [member.array.name for member in members if member.array.name in observed]):
                    raise ValueError(f"`observed` lacks {members[0].array.name!r}.")
                given = observed[keys[0]]
            self.rows.check_order(observed=given)
            values = numbers(given, "`observed`")
            if values.shape[: shape.ndim] != shape.shape and values.shape != (shape.size,):
                raise ValueError(
                    f"`observed` has the shape {values.shape}, but the members have {shape.shape}."
                )
            outcomes.append(values.reshape(shape.size, -1))
        return outcomes

    def total(self, parts: list[NDArray]) -> NDArray:
        """Each variable's (..., rows) log densities, added up to (..., what is scored)."""
        values = self.rows.join(parts)
        return values if self.groups is None else self.groups.total(values)

    def rescaled(
        self, name: Any, scales: list[Scale], outcomes: list[NDArray | None], models: Mapping[Any, Any]
    ) -> NDArray:
        """A member's (any draws, what is scored) log densities of the outcome itself."""
        if name not in self.summed:
            parts = zip(self.parts(name), scales, outcomes, strict=True)
            return self.total([on_outcome_scale(*part, models.get(name)) for part in parts])
        if not all(scale.is_plain for scale in scales):
            raise ValueError(f"To undo its transform, {name!r} needs a score for each row of each variable.")
        scores = self.summed[name].array
        if self.groups is not None and scores.size == len(self.groups.index):
            return self.groups.in_order(name, scores)
        if len({span.start for span in self.rows.spans}) == 1:
            _, (_, member) = in_one_order(
                [Member(self.variables[0][0].name, None, self.shapes[0]), self.summed[name]]
            )
            return self.total([member.log_density])
        if scores.size != len(self.rows.index):
            raise ValueError(
                f"Member {name!r} has {scores.size} scores, but the variables have {len(self.rows.index)} "
                "rows."
            )
        return self.total([scores.to_numpy().ravel()])

    def as_given(self) -> pd.DataFrame:
        """Each row's score before any rescaling, a trace's being its mean density. NaN if `summed`."""
        table = np.full((len(self.rows.index), len(self.names)), np.nan)
        for place, name in enumerate(self.names):
            if name not in self.summed:
                table[:, place] = mean_density(
                    self.rows.join([part.log_density for part in self.parts(name)])
                )
        return pd.DataFrame(table, self.rows.index)

    def table(self, columns: list[NDArray]) -> xr.DataArray:
        log_density = np.column_stack(columns)
        if (log_density == np.inf).any():
            row, member = np.argwhere(log_density == np.inf)[0]
            raise ValueError(
                f"Member {self.names[member]!r} has a log density of +inf at row {self.index[row]!r}."
            )
        coords = {"row": self.index, "member": pd.Index(self.names, name="member", tupleize_cols=False)}
        dims = [len(row_dims(shape)) for shape in self.shapes]
        attrs = {"scored_dims": dims[0] if len(dims) == 1 else dims, "named": self.named}
        return xr.DataArray(log_density, coords, ("row", "member"), attrs=attrs)


def mean_density(log_density: NDArray) -> NDArray:
    """Average over draws, if there are any."""
    if log_density.ndim == 1:
        return log_density
    parts = np.array_split(log_density, 1 + log_density.size // (1 << 20), axis=1)
    return np.concatenate([log_sum_exp(part, axis=0) for part in parts]) - np.log(len(log_density))


def fitted_log_likelihood(evidence: Evidence, name: Any) -> NDArray:
    """The (draws, what is scored) terms that made a trace's posterior, checked for importance sampling."""
    trace = evidence.parts(name)[0].source
    if "posterior" not in trace.children or not trace.children["posterior"].data_vars:
        raise ValueError(
            f"Member {name!r} has no posterior, which PSIS-LOO needs beside the log likelihood. Give the "
            "whole trace, or held-out log densities."
        )
    if is_bagged(trace):
        raise ValueError(
            f"Member {name!r} is bagged, and PSIS-LOO does not hold for a bagged posterior. "
            "Give its log densities from K-fold cross-validation instead."
        )
    values = evidence.total([part.log_density for part in evidence.parts(name)])
    if values.ndim < 2 or len(values) < FEWEST_DRAWS:
        raise ValueError(f"Member {name!r} has too few draws for PSIS-LOO, which needs hundreds.")
    odd = np.flatnonzero(~np.isfinite(values.sum(axis=0)))
    whole = np.isnan(values[:, odd]).all(axis=0) | (values[:, odd] == -np.inf).all(axis=0)
    if not whole.all():
        row = odd[whole.argmin()]
        value = values[~np.isfinite(values[:, row]), row][0]
        raise ValueError(
            f"Member {name!r} has a log likelihood of {value} at row {evidence.index[row]!r} in some draws. "
            "A posterior draw cannot rule out a row that it was fitted to: look for overflow in the model, "
            "or give K-fold log densities."
        )
    return values


def left_out(evidence: Evidence, name: Any, log_density: NDArray) -> tuple[NDArray, NDArray | None, float]:
    """A member's held-out scores, with their Pareto k values and its threshold where PSIS made them.

    A trace's weights undo the likelihood that it was fitted with, and average ``log_density``, which may be
    another.
    """
    member = evidence.parts(name)[0]
    if member.is_trace:
        fitted = fitted_log_likelihood(evidence, name)
        scores, k = np.empty((2, fitted.shape[1]))
        for chunk, log_weights, k[chunk] in left_out_weights(fitted, relative_efficiency(member.source)):
            scores[chunk] = log_sum_exp(log_weights + log_density[:, chunk].T)
        return scores, k, good_k(len(fitted))
    if getattr(member.source, "pareto_k", None) is None:
        return log_density, None, np.nan
    if evidence.groups is not None and member.array.size > len(evidence.index):
        raise ValueError(
            f"Member {name!r} left out one row at a time, so the rest of each group informed its scores. "
            "Give its trace, or K-fold scores whose folds hold whole groups."
        )
    k = member.source.pareto_k
    if name in evidence.summed:
        k = replace(evidence, summed={name: Member(name, None, k)}).rescaled(name, [], [], {})
        return log_density, k, member.source.good_k
    return log_density, evidence.total([member.flat(k)[:, 0]]), member.source.good_k
