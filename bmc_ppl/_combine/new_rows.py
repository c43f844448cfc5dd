"""Score a combination on rows that neither it nor its members saw."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl.inference._combination import PoolDraws
from bmc_ppl.models._combination import as_frame

from .members import by_name
from .outcomes import own_outcome
from .plausibility import check_log_densities
from .record import Record
from .rows import Groups
from .scales import Scale, agree
from .scores import Evidence, mean_density
from .seen import are_copies, fitting_rows_error, refuse_fitting_rows
from .weighting import log_score, mean_weights


def score_new_rows(
    members: Any,
    scores: xr.Dataset,
    record: Record,
    draws: PoolDraws,
    covariates: Any,
    check: bool,
    *,
    var_name: Any,
    groups: Any,
    models: Mapping[Any, Any],
    observed: Any,
) -> pd.Series:
    members, named = by_name(members)
    if not named and len(members) != len(record.names):
        raise ValueError(f"`members` must have a column for each of {record.names}.")
    members = record.in_order(
        members if named else dict(zip(record.names, members.values(), strict=True)), ""
    )
    traces = {name: "log_likelihood" for name, member in members.items() if isinstance(member, xr.DataTree)}
    var_name = record.var_names(members, traces, var_name)
    evidence = Evidence.read(members, var_name, None if groups is None else Groups.read(groups))
    evidence.rows.check_order(groups=groups, varying=covariates)
    # A trace's own observed values are those that it was fitted to, whatever rows it has scored since.
    outcomes = evidence.observed(observed)
    scales = {
        name: [record.scale(name, part.variable, part.is_trace) for part in evidence.parts(name)]
        for name in record.names
    }
    if check:
        _check(evidence, scores, record, scales, outcomes[0], _same_covariates(draws, covariates))

    columns = [mean_density(evidence.rescaled(name, scales[name], outcomes, models)) for name in record.names]
    log_density = evidence.table(columns).to_numpy()
    if draws.varying and covariates is not None and evidence.groups is not None:
        table = as_frame(covariates).filter([term.column for term in draws.varying.terms])
        covariates = evidence.groups.one_each("varying", table)
    weights = mean_weights(draws, covariates, ~np.isnan(log_density))
    return pd.Series(log_score(log_density, weights), evidence.index, name="log_density")


def _check(
    evidence: Evidence,
    scores: xr.Dataset,
    record: Record,
    scales: dict[Any, list[Scale]],
    outcome: NDArray | None,
    same_covariates: bool,
) -> None:
    refuse_fitting_rows(evidence.as_given(), scores, record.rows, same_covariates)
    if "observed" in record.rows:
        fitted = record.rows["observed"].to_numpy()
        shown = [(own_outcome(member), scales[member.name][0]) for member in evidence.variables[0]]
        # A trace that shows the fitting rows' outcomes in another order was fitted again to those rows.
        shuffled = [scale.back(own).ravel() for own, scale in shown if own is not None]
        candidates = [own for own in shuffled if not agree(own, fitted)]
        for values in candidates + ([] if outcome is None else [outcome.ravel()]):
            if len(values) == len(fitted) and are_copies(values, fitted, same_covariates):
                raise fitting_rows_error()
    # Where the fitting scores were largely positive, a few new ones tell nothing by being so.
    old = scores["log_density"].to_numpy()
    for name, positive in zip(record.names, (old[:: 1 + len(old) // 2000] > 0).mean(axis=0), strict=True):
        if positive < 0.1:
            check_log_densities(evidence.parts(name)[0])


def _same_covariates(draws: PoolDraws, covariates: Any) -> bool:
    """Whether the covariates, in any order, could be those of all the fitting rows."""
    if not draws.varying or covariates is None:
        return True
    if len(as_frame(covariates)) != len(draws.varying.table):
        return False
    old, new = (draws.varying.data("", table).values() for table in (draws.varying.table, covariates))
    return all(np.isin(ours, theirs).all() for ours, theirs in zip(new, old, strict=True))
