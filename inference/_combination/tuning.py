"""Tune how much work goes into each draw, so that a poor surrogate costs time and not mixing."""

import math

import numpy as np
from numpy.typing import NDArray

from .kernel import Settings
from .likelihood import Design
from .surrogate import Surrogate

WINDOW_DRAWS = 50
MAX_ROUNDS = 256


class Tuner:
    """One chain's `settings`, and the tuning draws that were made with them."""

    def __init__(self, design: Design, surrogate: Surrogate) -> None:
        # Spend about as long on moves as on the pass over the rows that follows them.
        unknowns = len(surrogate.centre) + surrogate.spread.shape[1]
        affordable = design.features.size // (500 + 5 * unknowns)
        moves = int(np.clip(affordable, 8 * unknowns, 30 * unknowns))
        self.settings = Settings(moves=moves, rounds=1, random_walk_share=0.1)
        self.positions: list[NDArray] = []
        self.acceptance: list[float] = []

    def learn(self, positions: NDArray, acceptance: NDArray) -> None:
        """Take in tuning draws, and revise the settings at the end of a window.

        One window shows only gross autocorrelation, so windows are pooled while the settings stay the same.
        """
        self.positions.extend(positions)
        self.acceptance.extend(acceptance)
        if len(self.positions) % WINDOW_DRAWS == 0:
            old, self.settings = (
                self.settings,
                _retune(self.settings, np.array(self.positions), np.array(self.acceptance)),
            )
            if self.settings.rounds != old.rounds:
                self.positions, self.acceptance = [], []


def _retune(settings: Settings, positions: NDArray, acceptance: NDArray) -> Settings:
    """Shorten rounds that are often rejected, and add rounds until draws decorrelate."""
    settings = settings._replace(
        random_walk_share=float(np.clip(3 * (0.9 - acceptance.mean()), settings.random_walk_share, 0.5))
    )
    if acceptance.mean() < 0.35 and settings.moves > 2:
        return settings._replace(
            moves=max(2, settings.moves // 4), rounds=min(MAX_ROUNDS, 2 * settings.rounds)
        )
    ranks = positions.argsort(axis=0, kind="stable").argsort(axis=0) - (len(positions) - 1) / 2
    correlation = ((ranks[1:] * ranks[:-1]).sum(axis=0) / (ranks**2).sum(axis=0))[
        np.ptp(positions, axis=0) > 0
    ]
    # The worst of many short series is high by chance, so discount it.
    worst = correlation.max(initial=0.0) - math.sqrt(math.log(1 + len(correlation)) / len(positions))
    if worst > 0.3 or acceptance.mean() < 0.2:
        return settings._replace(rounds=min(MAX_ROUNDS, settings.rounds * (4 if worst > 0.55 else 2)))
    return settings
