"""The half-life, scale and stretch, each averaged over candidates by how well they would have forecast.

A candidate is tried on every past task with the prior's mean weights of that task's day, which stand in for a
refit. Averaging, and not picking the best, keeps one lucky week from changing a setting.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from bmc_ppl._combine import among

from .quantiles import from_power, pinball, stretched, to_power, weighted, widened
from .record import TrackRecord, discounted, ever_negative

HALF_LIVES = 2.0 ** np.arange(1, 8)
HALF_LIFE_PRIOR = np.exp(-0.5 * (np.log(HALF_LIVES / 8) / 1.5) ** 2)
# The evidence on the half-life fades too, so that a long calm does not hide a change.
HALF_LIFE_MEMORY = 32.0
POWERS = np.array([0.25, 0.5, 1.0])
POWER_PRIOR = np.array([0.4, 0.4, 0.2])
LOG_STRETCHES = np.linspace(-2, 2, 41)
# A Cauchy: members are taken to be about calibrated, until the evidence is strong that they are not.
STRETCH_PRIOR = 1 / (1 + (LOG_STRETCHES / 0.1) ** 2)


@dataclass(frozen=True)
class Settings:
    """Each is indexed by the number of dates known."""

    half_life: NDArray
    power: NDArray
    stretch: NDArray

    @classmethod
    def learn(cls, record: TrackRecord, half_life: float | None, power: float | None) -> Self:
        """A setting that is given is the only candidate."""
        candidates = HALF_LIVES if half_life is None else np.array([half_life])
        prior_weights = np.array([record.prior_weights(each) for each in candidates])
        tried = [_pooled(record, each, 1.0) for each in prior_weights]
        probabilities = _probabilities(record, tried, HALF_LIFE_PRIOR[: len(candidates)], HALF_LIFE_MEMORY)
        half_lives = (candidates**probabilities).prod(axis=1)

        prior_weights = np.exp(np.einsum("kc,ckm->km", probabilities, np.log(prior_weights)))
        candidates = POWERS if power is None else np.array([power])
        tried = [_pooled(record, prior_weights, each) for each in candidates]
        probabilities = _probabilities(record, tried, POWER_PRIOR[: len(candidates)])
        powers = probabilities @ candidates
        pooled = np.einsum("tc,ctl->tl", probabilities[record.known], tried)
        if power is None:  # A root suits only what cannot be negative, and outcomes must show that first.
            linear = ever_negative(record.outcomes, record.dates) | (np.arange(len(powers)) == 0)
            powers[linear] = 1.0
            pooled = np.where(linear[record.known, None], tried[-1], pooled)

        tried = [stretched(pooled, each) for each in np.exp(LOG_STRETCHES)]
        return cls(half_lives, powers, np.exp(_probabilities(record, tried, STRETCH_PRIOR) @ LOG_STRETCHES))


def _pooled(record: TrackRecord, prior_weights: NDArray, power: float) -> NDArray:
    shares = among(prior_weights[record.known], record.present)
    return from_power(weighted(shares, widened(to_power(record.quantiles, power), shares)), power)


def _probabilities(
    record: TrackRecord, tried: list[NDArray], prior: NDArray, memory: float = np.inf
) -> NDArray:
    """(dates known, candidates): a generalised posterior, whose scale is the least mean loss.

    A whole date counts as one task here. A setting acts on all of a date's tasks in the same direction, as
    when every series rises at once, so they say little more about it than one does.
    """
    losses = [pinball(quantiles, record.outcomes) / record.sizes for quantiles in tried]
    shares = record.counts / np.bincount(record.dates, record.counts)[record.dates]
    totals = discounted((np.array([*losses, np.ones_like(shares)]) * shares).T, record.dates, memory)
    total, count = totals[:, :-1], totals[:, -1:]
    least = np.maximum(total.min(axis=1, keepdims=True), 1e-9 * total.max(axis=1, keepdims=True) + 1e-300)
    return softmax(np.log(prior) - count * total / least, axis=1)
