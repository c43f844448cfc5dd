"""LOO-PIT: where each outcome falls in the combined prediction that was made without it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from .alignment import SAMPLE_DIMS
from .importance import MOST_UNRELIABLE, good_k, left_out_weights, relative_efficiency
from .members import Member
from .model import Scored, row_counts
from .outcomes import shared_outcome
from .predictive import read_draws
from .record import Record
from .rows import Groups, row_index
from .scales import Scale, agree
from .scores import Evidence, fitted_log_likelihood


def loo_pit(
    members: dict[Any, Any],
    observed: Any,
    scores: xr.Dataset,
    record: Record,
    left_out: Callable[[], NDArray],
    rng: np.random.Generator,
) -> tuple[pd.Series, NDArray]:
    """Each observed value's PIT, NaN where its row does not count, and its row's weight.

    ``left_out`` gives the weights of each `Scored` row. A value that the prediction can equal, such as a
    count, is spread uniformly over its probability.
    """
    smoothed = {
        name: "good_k" in scores and not np.isnan(scores["good_k"][at]) for at, name in enumerate(members)
    }
    held_out = {name: read_draws(name, m) for name, m in members.items() if not isinstance(m, xr.DataTree)}
    if in_sample := [name for name in held_out if smoothed[name]]:
        raise ValueError(f"Member {in_sample[0]!r} was scored by PSIS-LOO, so give its trace.")
    # One draw stands for a member's rows, to line them up with the others'.
    rows = {
        n: d.isel(dict.fromkeys(SAMPLE_DIMS, 0), drop=True, missing_dims="ignore")
        for n, d in held_out.items()
    }
    var_name = record.var_names(
        members, {name: "log_likelihood" for name in members if name not in rows}, None
    )
    evidence = Evidence.read(members | rows, var_name, None)
    if evidence.summed:
        raise ValueError(f"With several variables, member {next(iter(evidence.summed))!r} must be a trace.")
    order = _fitting_order(evidence, scores, record)
    units = record.rows["group"].to_numpy()[order] if "group" in record.rows else order
    evidence = replace(evidence, groups=Groups(units, scores.get_index("row")))

    weights = np.full(scores["log_density"].shape, np.nan)
    weights[Scored.of(scores).places] = left_out()
    values = []
    for place, given in enumerate(evidence.observed(observed)):
        parts, unit = evidence.variables[place], units[evidence.rows.spans[place]]
        scales = [record.scale(part.name, part.variable, part.is_trace) for part in parts]
        outcome = _outcome(parts, scales, given, record, order if len(evidence.variables) == 1 else None)
        tails = np.zeros((2, len(outcome)))
        for part, scale, weight in zip(parts, scales, weights[unit].T, strict=True):
            if part.is_trace:
                tails += weight * _left_out_tails(evidence, part, scale, outcome, unit, smoothed[part.name])
            else:
                draws = scale.back(part.flat(held_out[part.name])[..., 0])
                tails += weight * [(draws < outcome).mean(axis=0), (draws == outcome).mean(axis=0)]
        pit = np.clip(tails[0] + rng.random(len(outcome)) * tails[1], 0, 1)
        values.append(pd.Series(pit, row_index(evidence.shapes[place]), name="loo_pit"))
    names = [parts[0].array.name for parts in evidence.variables]
    counts = np.concatenate([row_counts(scores)[units[span]] for span in evidence.rows.spans])
    return values[0] if len(values) == 1 else pd.concat(values, keys=names), counts


def _fitting_order(evidence: Evidence, scores: xr.Dataset, record: Record) -> NDArray:
    """Each row's position among the fitting rows."""
    old, new = (record.rows if "as_given" in record.rows else scores).get_index("row"), evidence.rows.index
    if len(new) != len(old):
        raise ValueError(f"LOO-PIT needs the {len(old)} fitting rows, but these members have {len(new)}.")
    by_label = evidence.rows.labelled and old.is_unique and new.isin(old).all()
    return old.get_indexer(new) if by_label else np.arange(len(old))


def _outcome(
    members: list[Member],
    scales: list[Scale],
    observed: NDArray | None,
    record: Record,
    order: NDArray | None,
) -> NDArray:
    if order is not None and "observed" in record.rows:
        fitted = record.rows["observed"].to_numpy().reshape(len(order), -1)[order]
        if observed is not None and not agree(observed, fitted):
            raise ValueError("`observed` differs from the fitting rows' outcomes.")
        return _one_number(shared_outcome(members, scales, fitted, "the fitting rows")[0])
    return _one_number(shared_outcome(members, scales, observed)[0])


def _one_number(outcome: NDArray | None) -> NDArray:
    if outcome is None:
        raise ValueError("No member shows the observed values. Give them as `observed=`.")
    if outcome.shape[1] > 1:
        raise ValueError("LOO-PIT needs an outcome that is one number a row.")
    return outcome[:, 0]


def _left_out_tails(
    evidence: Evidence, member: Member, scale: Scale, outcome: NDArray, unit: NDArray, vetted: bool
) -> NDArray:
    """The probabilities of falling below each outcome and on it: (2, rows).

    `combine` has reported on the Pareto k values of a ``vetted`` member.
    """
    fitted, predictive = fitted_log_likelihood(evidence, member.name), member.beside("posterior_predictive")
    draws = None if predictive is None else member.flat(predictive)
    if draws is None or draws.shape != (len(fitted), len(outcome), 1):
        raise ValueError(
            f"Member {member.name!r} needs a posterior_predictive for the fitting rows, with one draw for "
            "each draw of its log likelihood. Call `pm.sample_posterior_predictive(trace, "
            "extend_inferencedata=True)`, or Bambi's `predict(trace, kind='response')`."
        )
    tails, k = np.empty((2, len(outcome))), np.empty(fitted.shape[1])
    for chunk, log_weights, k[chunk] in left_out_weights(fitted, relative_efficiency(member.source)):
        rows = np.flatnonzero((chunk.start <= unit) & (unit < chunk.stop))
        weights, values = np.exp(log_weights)[unit[rows] - chunk.start].T, scale.back(draws[:, rows, 0])
        tails[:, rows] = [
            (weights * tail).sum(axis=0) for tail in (values < outcome[rows], values == outcome[rows])
        ]
    if not vetted and (k > good_k(len(fitted))).mean() > MOST_UNRELIABLE:
        raise ValueError(
            f"PSIS cannot leave these rows out of member {member.name!r}. Give its predictive draws from "
            "K-fold cross-validation, as a (draws, rows) array."
        )
    return tails
