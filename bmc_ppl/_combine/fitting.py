"""Combine models that are already fitted."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bmc_ppl import inference
from bmc_ppl._tables import weight_unit
from bmc_ppl.inference._core import warn_if_unconverged
from bmc_ppl.models._combination import Varying, as_varying
from bmc_ppl.models._core import check_row_weights

from .combination import Combination
from .importance import MOST_UNRELIABLE
from .outcomes import check_atoms, own_outcome, settle_counts, shared_outcome
from .plausibility import INSIST, check_jacobian, check_log_densities, check_unseen_outcomes
from .record import Record
from .rows import Groups
from .scales import Scale, read_scale
from .scores import Evidence, left_out
from .seen import remember


def combine(
    members: Any,
    *,
    var_name: Any = None,
    groups: Any = None,
    transforms: Mapping[Any, Any] | None = None,
    models: Mapping[Any, Any] | None = None,
    observed: Any = None,
    row_weights: Any = None,
    concentration: Any = 1.0,
    varying: Any = None,
    check: bool = True,
    random_seed: Any = None,
    **sample_kwargs: Any,
) -> Combination:
    """Sample the posterior over the weights of a mixture of fitted models.

    Parameters
    ----------
    members
        By name: PyMC or Bambi traces with a log likelihood, which go through PSIS-LOO; results of
        ``az.loo(pointwise=True)`` or ``az.loo_kfold``; or held-out log densities. Or those log
        densities as one (rows, members) table. NaN means that a member has no prediction for a row.
    var_name
        Where traces have several observed variables: the one to score, a list, or a dict of those by member.
    groups
        Each row's group. Whole groups are then left out and scored, which asks how well a new group is
        predicted. Plain log densities must come from folds that hold whole groups.
    transforms
        By member, the transform of the outcome that it models: ``"log"``, ``"log1p"``, ``"log2"``,
        ``"log10"``, ``"sqrt"``, ``"logit"``, ``"linear"`` (any shift and stretch, such as standardising), or
        a pair of a function and its inverse. Its scores and its draws are taken to the outcome's own scale.
    models
        By member, the PyMC or Bambi model of a member that has a density while the outcome is a count. It is
        scored by the probability that its draw rounds to each count.
    observed
        The outcome on its own scale, where no trace shows it. A transform needs it, and so does the check for
        a transform that was not named.
    row_weights
        Whole numbers count rows. Other weights mean the same at any scale.
    concentration, varying
        As in `models.combination`.
    check
        False skips the checks that rest on signs and not on proof: that numbers look like log densities of
        the same outcome, that densities do not meet masses, and that PSIS can leave out a group.
    random_seed, **sample_kwargs
        For `inference.sample`.

    Examples
    --------
    >>> held_out = {"linear": [-1.0, -3.0, -0.5, -2.5], "spline": [-1.5, -0.5, -1.0, -0.5]}
    >>> blend = combine(held_out, random_seed=0)
    >>> blend.weights.idxmax()
    'spline'
    >>> list(blend.evaluate().index)
    ['bmc', 'stacking', 'pseudo_bma_plus', 'equal', 'linear', 'spline']
    """
    evidence = Evidence.read(members, var_name, None if groups is None else Groups.read(groups))
    for option, given in {"transforms": transforms, "models": models}.items():
        if not isinstance(given, Mapping | None) or not set(given or ()) <= set(evidence.names):
            raise ValueError(f"`{option}` must be a dict whose keys are among the members {evidence.names}.")
    for name in evidence.names if check else ():
        check_log_densities(evidence.parts(name)[0])
    evidence.rows.check_order(
        groups=groups, row_weights=row_weights, varying=getattr(varying, "table", varying)
    )
    counts, varying = _counts(row_weights, evidence), _covariates(as_varying(varying), evidence)

    outcomes, scales = _scales(evidence, evidence.observed(observed), transforms, models or {}, check)
    scores = _held_out(evidence, scales, outcomes, models or {})
    if counts is not None:
        scores["row_weight"] = "row", counts
    _check_rows(scores)
    if check:
        _check_unseen(evidence, scales, outcomes, scores["log_density"].to_numpy())

    blend = Combination(scores, concentration, varying)
    variables = [[part.variable for part in evidence.parts(name)] for name in evidence.names]
    blend._record = Record(evidence.names, variables, list(scales.values()), remember(evidence, outcomes))
    _report_pareto_k(blend, refuse=check and groups is not None)
    warn = sample_kwargs.pop("compute_convergence_checks", True)
    blend.trace = inference.sample(
        blend.model, random_seed=random_seed, compute_convergence_checks=False, **sample_kwargs
    )
    monitored = blend.monitored_
    if warn:
        warn_if_unconverged(blend.trace["posterior"].to_dataset()[monitored], blend.trace)
    return blend


def _scales(
    evidence: Evidence, observed: list[NDArray | None], transforms: Any, models: Mapping, check: bool
) -> tuple[list[NDArray | None], dict[Any, list[Scale]]]:
    """Each variable's outcome, and each member's scale for each variable."""
    for name, given in (transforms or {}).items():
        variables = [part.array.name for part in evidence.parts(name)]
        if isinstance(given, Mapping) and not set(given) <= set(variables):
            raise ValueError(f"The transforms of {name!r} name {list(given)}, but it scores {variables}.")
    count, outcomes = len(evidence.variables), []
    scales = {
        name: [read_scale(transforms, name, part.array.name, count) for part in evidence.parts(name)]
        for name in evidence.names
    }
    for place, members in enumerate(evidence.variables):
        outcome, found = shared_outcome(members, [scales[m.name][place] for m in members], observed[place])
        for member, scale in zip(members, settle_counts(members, found, outcome, models, check), strict=True):
            scales[member.name][place] = scale
        if check:
            check_atoms(members)
        outcomes.append(outcome)
    return outcomes, scales


def _held_out(
    evidence: Evidence, scales: dict, outcomes: list[NDArray | None], models: Mapping
) -> xr.Dataset:
    results = [
        left_out(evidence, name, evidence.rescaled(name, scales[name], outcomes, models))
        for name in evidence.names
    ]
    columns, shapes, thresholds = zip(*results, strict=True)
    scores = evidence.table(list(columns)).to_dataset(name="log_density")
    if any(k is not None for k in shapes):
        shapes = [np.full(len(evidence.index), np.nan) if k is None else k for k in shapes]
        scores["pareto_k"] = ("row", "member"), np.column_stack(shapes)
        scores["good_k"] = "member", np.array(thresholds, dtype=float)
    return scores


def _check_unseen(
    evidence: Evidence, scales: dict, outcomes: list[NDArray | None], log_density: NDArray
) -> None:
    """Look for an unnamed transform in members that do not show what they observed."""
    parts = [evidence.parts(name)[0] for name in evidence.names]
    unseen = [own_outcome(p) is None and scales[p.name][0].is_plain for p in parts]
    if evidence.groups is not None:
        log_density = log_density / np.bincount(evidence.groups.codes)[:, None]
    elif len(outcomes) == 1 and outcomes[0] is not None and outcomes[0].shape[1] == 1:
        check_jacobian(parts, unseen, log_density, outcomes[0][:, 0])
    check_unseen_outcomes(parts, unseen, log_density)


def _counts(row_weights: Any, evidence: Evidence) -> NDArray | None:
    if row_weights is None:
        return None
    flat = np.ravel(row_weights) if np.shape(row_weights) == evidence.shapes[0].shape else row_weights
    weights = check_row_weights(flat, len(evidence.rows.index))
    if evidence.groups is not None:
        weights = evidence.groups.one_each("row_weights", pd.DataFrame(weights)).to_numpy()[:, 0]
    if not weights.any():
        raise ValueError("`row_weights` is zero in every row.")
    return weights / weight_unit(weights)


def _covariates(varying: Varying | None, evidence: Evidence) -> Varying | None:
    if varying is None:
        return None
    if evidence.groups is not None:
        table = evidence.groups.one_each("varying", varying.table)
        return Varying(table, {term.column: term.effect for term in varying.terms})
    if len(varying.table) != len(evidence.index):
        raise ValueError(
            f"`varying` has {len(varying.table)} rows, but the members have {len(evidence.index)}."
        )
    return varying


def _check_rows(scores: xr.Dataset) -> None:
    log_density = scores["log_density"].to_numpy()
    counted = (
        scores["row_weight"].to_numpy() > 0 if "row_weight" in scores else np.ones(len(log_density), bool)
    )
    present = ~np.isnan(log_density) & counted[:, None]
    if not present.any(axis=0).all():
        name = scores.indexes["member"][present.any(axis=0).argmin()]
        raise ValueError(
            f"Member {name!r} is NaN in every row or group that counts, so nothing can weigh it."
        )
    if (impossible := present.any(axis=1) & ~(log_density > -np.inf).any(axis=1)).any():
        raise ValueError(
            f"Every member gives row {scores.indexes['row'][impossible.argmax()]!r} a log density of -inf, "
            "so no weights can explain it. Drop the row, or add a member that allows it."
        )


def _report_pareto_k(blend: Combination, refuse: bool) -> None:
    unreliable = {name: count for name, count in blend._high_pareto_k().items() if count > 0}
    total = blend.scores.sizes["row"]
    if refuse and (failed := {n: c for n, c in unreliable.items() if c > MOST_UNRELIABLE * total}):
        raise ValueError(
            f"PSIS cannot leave out this many of the {total} groups for these members: {failed}. That is "
            "usual where each group has its own effect. Give their log densities from K-fold "
            "cross-validation whose folds hold whole groups, such as `az.loo_kfold(..., group_by=groups)`. "
            f"{INSIST}"
        )
    if unreliable:
        warnings.warn(
            f"PSIS-LOO is unreliable on this many rows of these members: {unreliable}. Their weights may "
            "be too high. See `.scores.pareto_k`, and give K-fold log densities for them instead.",
            stacklevel=3,
        )
