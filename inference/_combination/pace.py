"""Tune how much work goes into each draw, so that a poor surrogate costs time and not mixing."""

import math

import numpy as np
from numpy.typing import NDArray

from .kernel import Pace
from .likelihood import Design
from .surrogate import Surrogate

WINDOW_DRAWS = 50
MAX_ROUNDS = 256


def first_pace(design: Design, surrogate: Surrogate) -> Pace:
    """Spend about as long on moves as on the pass over the rows that follows them."""
    unknowns = len(surrogate.centre) + surrogate.spread.shape[1]
    affordable = design.features.size // (500 + 5 * unknowns)
    return Pace(moves=int(np.clip(affordable, 8 * unknowns, 30 * unknowns)), rounds=1, stroll_share=0.1)


def retune(pace: Pace, positions: NDArray, acceptance: NDArray) -> Pace:
    """After a window: shorten rounds that are often rejected, and add rounds until draws decorrelate."""
    pace = pace._replace(stroll_share=float(np.clip(3 * (0.9 - acceptance.mean()), pace.stroll_share, 0.5)))
    if acceptance.mean() < 0.35 and pace.moves > 2:
        return pace._replace(moves=max(2, pace.moves // 4), rounds=min(MAX_ROUNDS, 2 * pace.rounds))
    ranks = positions.argsort(axis=0, kind="stable").argsort(axis=0) - (len(positions) - 1) / 2
    correlation = ((ranks[1:] * ranks[:-1]).sum(axis=0) / (ranks**2).sum(axis=0))[
        np.ptp(positions, axis=0) > 0
    ]
    # The worst of many short series is high by chance, so discount it.
    worst = correlation.max(initial=0.0) - math.sqrt(math.log(1 + len(correlation)) / len(positions))
    if worst > 0.3 or acceptance.mean() < 0.2:
        return pace._replace(rounds=min(MAX_ROUNDS, pace.rounds * (4 if worst > 0.55 else 2)))
    return pace
