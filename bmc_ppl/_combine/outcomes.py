"""Make members' scores comparable: the same observed values, on the same scale, of the same kind."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .counts import log_mass, observed_variable
from .members import Member
from .plausibility import INSIST
from .scales import Scale, agree, fit_linear, transform_between

# Whole numbers that are all above this, such as prices, are not taken for counts unless a member says so.
SMALL_COUNT = 20
# Continuous draws equal their row's outcome far more rarely than this, even in float32.
LEAST_ATOM = 1e-3


def own_outcome(member: Member) -> NDArray[np.float64] | None:
    """The values that a trace observed, on its own scale: (rows, values of a row)."""
    array = member.beside("observed_data")
    return None if array is None or array.dtype.kind not in "biuf" else member.flat(array).astype(float)


def shared_outcome(
    members: list[Member], scales: list[Scale], observed: NDArray | None, source: str = "`observed`"
) -> tuple[NDArray | None, list[Scale]]:
    """The outcome on its own scale if it can be seen, and the scales with any linear ones learnt."""
    own = [own_outcome(member) for member in members]
    outcome = observed
    for place in sorted(range(len(members)), key=lambda place: scales[place].kind is not None):
        if outcome is None and (values := own[place]) is not None and scales[place].kind != "linear":
            source, outcome = f"member {members[place].name!r}", scales[place].inverse(values)
            if scales[place].kind and agree(outcome, np.rint(outcome)):
                outcome = np.rint(outcome)
    learnt = []
    for member, scale, values in zip(members, scales, own, strict=True):
        if scale.kind and outcome is None:
            raise ValueError(
                f"The transform of {member.name!r} needs the observed values on the outcome's own scale, "
                "which no member shows. Give them as `observed=`."
            )
        if outcome is not None and scale.kind == "linear":
            if values is None or values.shape != outcome.shape:
                raise ValueError(
                    f"The transform 'linear' is learnt from a trace's observed values, and {member.name!r} "
                    "shows none. Give a pair of the function and its inverse."
                )
            scale = fit_linear(outcome, values)
        if outcome is not None:
            _check_values(member, scale, values, outcome, source)
        learnt.append(scale)
    return outcome, learnt


def _check_values(member: Member, scale: Scale, own: NDArray | None, outcome: NDArray, source: str) -> None:
    moved = scale.forward(outcome)
    if scale.kind and not np.isfinite(moved[~np.isnan(outcome)]).all():
        raise ValueError(f"The transform of {member.name!r} is not finite at every observed value.")
    if scale.kind == "custom" and not agree(scale.inverse(moved), outcome):
        raise ValueError(f"The second function in the transform of {member.name!r} does not undo the first.")
    if own is None or agree(moved, own):
        return
    advice = "Fit them to the same rows in the same order, and name any transform in `transforms=`."
    if scale.kind and agree(outcome, own):
        advice = f"{member.name!r} observed the outcome itself, so leave it out of `transforms`."
    elif name := transform_between(outcome, own):
        advice = f"Pass `transforms={{{member.name!r}: {name!r}}}`."
    elif name := transform_between(own, outcome):
        advice = f"Give {source} the transform {name!r} in `transforms=`."
    raise ValueError(f"Member {member.name!r} and {source} observed different values. {advice}")


def settle_counts(
    members: list[Member], scales: list[Scale], outcome: NDArray | None, models: Mapping, check: bool
) -> list[Scale]:
    """Mark the densities that must become masses, because the outcome is a count."""
    kinds = [has_mass(member, scale, models) for member, scale in zip(members, scales, strict=True)]
    scales = [
        scale._replace(mass=bool(kind and scale.kind)) for scale, kind in zip(scales, kinds, strict=True)
    ]
    densities = [member for member, kind in zip(members, kinds, strict=True) if kind is False]
    whole = outcome is not None and (outcome % 1 == 0).all()
    asked = whole and any(member.name in models for member in densities)
    suspected = outcome is not None and whole and None in kinds and np.abs(outcome).min() < SMALL_COUNT
    if not densities or not (asked or (check and (True in kinds or suspected))):
        return scales
    for member in densities:
        if not (member.is_trace and member.name in models):
            raise ValueError(
                f"Member {member.name!r} has a density, which cannot be compared with the probabilities that "
                "models of counts give. Give its trace, and its PyMC or Bambi model as "
                f"`models={{{member.name!r}: model}}`, to score it by the mass within 1/2 of each count. If "
                f"every member has a density: {INSIST[0].lower()}{INSIST[1:]}"
            )
    if outcome is None or not whole or outcome.shape[1] > 1:
        raise ValueError("A density can become a mass only where each row's outcome is seen to be one count.")
    lowest = 0.0 if outcome.min() >= 0 else -np.inf
    return [s._replace(lowest=lowest) if kind is False else s for s, kind in zip(scales, kinds, strict=True)]


def check_atoms(members: list[Member]) -> None:
    """Refuse a density beside a hurdle or censored member, which has a mass at values that were observed."""
    hits = {}
    for member in members:
        draws = member.beside("posterior_predictive")
        if draws is not None and draws.dtype.kind == "f" and (outcome := own_outcome(member)) is not None:
            first = member.flat(draws.isel(draw=slice(100), missing_dims="ignore"))
            if first.shape[1:] == outcome.shape and (first % 1 > 0).any():
                hits[member.name] = (first == outcome).mean()
    if hits and max(hits.values()) > LEAST_ATOM and min(hits.values()) < max(hits.values()) / 100:
        raise ValueError(
            f"Member {max(hits, key=hits.__getitem__)!r} gives a probability to exact values that were "
            f"observed, as a hurdle or censored model does, and {min(hits, key=hits.__getitem__)!r} only a "
            f"density. They cannot be compared: give every member the same hurdle or censoring. {INSIST}"
        )


def has_mass(member: Member, scale: Scale, models: Mapping) -> bool | None:
    """True for probabilities, False for densities, and None if nothing tells."""
    if member.is_trace and member.name in models:
        return not observed_variable(member, models[member.name]).dtype.startswith("float")
    if (draws := member.beside("posterior_predictive")) is not None:
        first = draws.isel(draw=slice(5), missing_dims="ignore").to_numpy()
        return bool((first[np.isfinite(first)] % 1 == 0).all())
    # PyMC casts what a variable observes to that variable's type.
    if (observed := member.beside("observed_data")) is not None:
        return observed.dtype.kind != "f"
    return False if scale.kind else None


def on_outcome_scale(
    member: Member, scale: Scale, outcome: NDArray | None, model: Any
) -> NDArray[np.float64]:
    """The member's log density, or log mass, of the outcome itself."""
    if scale.is_plain or scale.mass:
        return member.log_density
    if outcome is None:
        raise ValueError(
            f"Member {member.name!r} is on another scale, so give these rows' outcomes as `observed=`; or, "
            "if its scores are already those of the outcome itself, pass `rescale=False`."
        )
    if scale.lowest is not None:
        if model is None or not member.is_trace:
            raise ValueError(
                f"Member {member.name!r} is scored by its mass at each count, which needs its trace, and its "
                "model in `models=`. If these are its log masses, pass `rescale=False`."
            )
        if ((outcome % 1 != 0) | (outcome < scale.lowest)).any():
            raise ValueError("`observed` must hold counts, as the fitting rows did.")
        return log_mass(member, model, scale, outcome[:, 0])
    jacobian = scale.log_jacobian(outcome).sum(axis=1)
    if not np.isfinite(jacobian).all():
        row = np.argmin(np.isfinite(jacobian))
        raise ValueError(
            f"The transform of {member.name!r} has no finite slope at the outcome {outcome[row].squeeze()} "
            f"of row {row}, so it gives no density there. For counts, give its model in `models=`."
        )
    return member.log_density + jacobian
