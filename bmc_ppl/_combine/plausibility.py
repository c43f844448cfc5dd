"""Refuse numbers that can hardly be log densities of one outcome."""

import re
import warnings

import numpy as np
from arviz_stats.utils import ELPDData
from numpy.typing import NDArray
from scipy.stats import spearmanr

from bmc_ppl.inference._core import OUR_FRAMES

from .members import Member
from .scales import Scale

INSIST = "To go on regardless, pass `check=False`."
ROWS_LOOKED_AT = 2000
# A density of e^20 belongs to a noise of about 1e-9.
LARGEST_USUAL = 20
# Fewer rows than this show no shape.
ENOUGH_ROWS = 20
# Of two fair models, each one's density averages about 1 times the other's.
LOW_DENSITY_RATIO = 0.5
# A Jacobian explains a member's lead if it leaves under this share of it, and the lead grows with the outcome
# at this significance level. Where fair models differ, the lead is greatest at both ends of the outcome.
UNEXPLAINED, TREND_LEVEL = 0.65, 0.05


def check_log_densities(member: Member) -> None:
    """Look at plain numbers: traces and ArviZ's results say for themselves what they hold."""
    if member.is_trace or isinstance(member.source, ELPDData):
        return
    values = member.array.to_numpy()
    values = values[:: 1 + len(values) // ROWS_LOOKED_AT]
    saved_index = re.fullmatch(r"Unnamed: \d+", str(member.name))
    if reason := "it is a saved table's index" if saved_index else _fault(values[np.isfinite(values)]):
        raise ValueError(
            f"Member {member.name!r} does not look like log densities: {reason}. Each member needs the log "
            "of the density or probability that it gave to each observed value; for point forecasts, use "
            f"`models.combination` with `noise`. {INSIST}"
        )


def _fault(values: NDArray) -> str | None:
    if len(values) and np.median(values) > LARGEST_USUAL:
        return f"its median is {np.median(values):.4g}, as an outcome's or a forecast's might be"
    if len(values) < 5 or np.ptp(values) == 0:
        return None
    if values.min() >= 0 and (values % 1 == 0).all():
        return "it holds whole numbers from 0 up, like an index, a count or a class"
    if values.min() >= 0 and values.max() <= 1:
        return "it lies between 0 and 1, like probabilities whose log was not taken"
    # Log densities crowd under the density's peak and trail off below it, however high that peak is.
    low, high = np.quantile(values, [0.05, 0.75])
    skew = np.mean(((values - values.mean()) / values.std()) ** 3)
    if len(values) >= ENOUGH_ROWS and (low > 0 or high > 2) and skew > -0.3:
        return "it is largely positive with no long lower tail, like forecasts or negated log densities"
    return None


def check_jacobian(members: list[Member], unseen: list[bool], log_density: NDArray, outcome: NDArray) -> None:
    """Refuse a best member whose lead over another is, row by row, the Jacobian of a usual transform."""
    complete = np.isfinite(log_density).all(axis=1) & np.isfinite(outcome)
    log_density, outcome = log_density[complete], outcome[complete]
    best = log_density.sum(axis=0).argmax()
    step = 1 + len(outcome) // ROWS_LOOKED_AT
    log_density, outcome = log_density[::step], outcome[::step]
    if not unseen[best] or len(outcome) < ENOUGH_ROWS or len(np.unique(outcome)) < 3:
        return
    scales = map(Scale, ("log", "log1p", "log10", "sqrt"))
    jacobians = [scale.log_jacobian(outcome) for scale in scales if np.isfinite(scale.forward(outcome)).all()]
    for other, lead in zip(members, log_density[:, best] - log_density.T, strict=True):
        left = min((np.median(np.abs(lead + jacobian)) for jacobian in jacobians), default=np.inf)
        explained = np.ptp(lead) > 0 and left < UNEXPLAINED * np.median(lead)
        if explained and spearmanr(lead, outcome, alternative="greater").pvalue < TREND_LEVEL:
            raise ValueError(
                f"Member {members[best].name!r} leads {other.name!r} by about the Jacobian of a log or a "
                "square root at each observed value, so it seems to model a transform of the outcome. Name "
                f"that in `transforms=`. {INSIST}"
            )


def check_unseen_outcomes(members: list[Member], unseen: list[bool], log_density: NDArray) -> None:
    """Look for signs that a member whose observed values cannot be seen modelled them on another scale."""
    names = [member.variable for member in members]
    advice = (
        "Give traces, whose observed values can be compared, or give the outcome as `observed=` and name any "
        "transform in `transforms=`. Scores that include the Jacobian already need neither."
    )
    logged = [
        bool(re.search(r"(?<![a-z])(log(1p|10|2|it)?|ln|sqrt)(?![a-z]|_?lik)", str(name))) for name in names
    ]
    plain = any(name is not None and not log for name, log in zip(names, logged, strict=True))
    for member, hidden, log in zip(members, unseen, logged, strict=True):
        if hidden and log and plain:
            raise ValueError(
                f"Member {member.name!r} scores {member.array.name!r}, which reads like a transform of what "
                f"the others score. {advice} {INSIST}"
            )
    complete = log_density[np.isfinite(log_density).all(axis=1)]
    if len(complete) < ENOUGH_ROWS or len(members) < 2:
        return
    best, second = np.argsort(-complete.sum(axis=0))[:2]
    # The median is unmoved by the few rows that suit the second member.
    ratio = np.exp(np.median(complete[:, second] - complete[:, best]))
    ahead = (complete[:, best] > complete[:, second]).mean()
    if unseen[best] and ratio < LOW_DENSITY_RATIO and ahead > 0.8:
        message = (
            f"Member {members[best].name!r} beats the next best on {ahead:.0%} of rows, typically by a "
            f"factor of {1 / max(ratio, 1e-300):.3g}. So would a model of the outcome's log, or in other "
            f"units. {advice}"
        )
        if None not in (names[best], names[second]) and names[best] != names[second]:
            raise ValueError(f"{message} {INSIST}")
        warnings.warn(f"{message} `check=False` silences this.", skip_file_prefixes=OUR_FRAMES)
