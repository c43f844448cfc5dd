"""How many cycles a chain needs to get from one resample's posterior to the next's."""

from numbers import Integral
from typing import Literal

import numpy as np
from arviz_stats.base import array_stats
from numpy.typing import NDArray

type Cycles = int | Literal["auto"]

# A draw whose correlation with the last resample's is r has a variance off by at most 2r.
MAX_CORRELATION = 0.02
MIN_CYCLES = 3
BURN_IN_CYCLES = 8
MAX_CYCLES = 200
# Up to this many draws, keeping every one needs no more cycles than keeping the last.
FEW_DRAWS = 250
MIN_RESAMPLES = 10


def check_cycles(cycles: Cycles) -> None:
    if cycles != "auto" and (isinstance(cycles, bool) or not isinstance(cycles, Integral) or cycles < 1):
        raise ValueError(f"`cycles` must be 'auto' or a whole number of at least 1, not {cycles!r}.")


def _monitored(positions: NDArray) -> NDArray:
    """Each element that varies and its square, centred. Hamiltonian samplers mix squares more slowly."""
    varying = positions[..., np.ptp(positions, axis=1).min(axis=0) > 0]
    centred = varying - varying.mean(axis=1, keepdims=True)
    squares = centred**2
    squares = squares[..., np.ptp(squares, axis=1).min(axis=0) > 0]
    return np.concatenate([centred, squares - squares.mean(axis=1, keepdims=True)], axis=-1)


def autocorrelation_time(positions: NDArray) -> float:
    """Iterations per independent draw of the slowest element, from (chain, draw, element) on fixed data."""
    chains, draws, _ = positions.shape
    if draws < 8:
        return 1.0
    monitored = _monitored(positions)
    if not monitored.size:
        return float(draws)
    return float(chains * draws / array_stats.ess(monitored, chain_axis=0, draw_axis=1, method="mean").min())


def cycles_to_decorrelate(correlation: float, cycles: int = 1) -> int:
    """The cycles that leave ``MAX_CORRELATION``, given that ``cycles`` leave ``correlation``."""
    needed = cycles * np.log(MAX_CORRELATION) / np.log(np.clip(correlation, MAX_CORRELATION, 0.999))
    return int(np.clip(np.ceil(needed), MIN_CYCLES, MAX_CYCLES))


def cycles_for_a_draw(positions: NDArray) -> int:
    """Cycles for each resample, from (chain, draw, element) on fixed data.

    Under a new resample the chain starts outside the typical set, so it needs a burn-in before it starts to
    decorrelate. NUTS halves the excess energy each cycle.
    """
    time = autocorrelation_time(positions)
    decorrelating = cycles_to_decorrelate((time - 1) / (time + 1))
    return min(decorrelating + min(decorrelating, BURN_IN_CYCLES), MAX_CYCLES)


def cycles_keeping_every_draw(positions: NDArray, draws: int) -> int:
    """As `cycles_for_a_draw`, for a chain of ``draws`` that also keeps those just after each resample.

    Those bias a variance in proportion to 1 / cycles, while its Monte Carlo error goes as the root of
    cycles / draws. Cycles that grow as the cube root of the draws keep the bias a fixed share of the error.
    """
    wanted = round(cycles_for_a_draw(positions) * max(1, draws / FEW_DRAWS) ** (1 / 3))
    # Where the cap binds, the effective sample size is low enough for PyMC to warn.
    return max(1, min(wanted, draws // MIN_RESAMPLES)) if draws else wanted


def lag_one_correlation(positions: NDArray) -> float:
    """The largest correlation between successive draws, or zero if chance explains it.

    With enough cycles the draws of (chain, resample, element) are independent, which makes this a
    direct check on the cycles.
    """
    monitored = _monitored(positions)
    if not monitored.size:
        return 0.0
    chains, draws, elements = monitored.shape
    correlation = (monitored[:, 1:] * monitored[:, :-1]).sum((0, 1)) / (monitored**2).sum((0, 1))
    chance = (np.sqrt(2 * np.log(elements)) + 2) / np.sqrt(chains * draws)
    return float(correlation.max()) if correlation.max() > MAX_CORRELATION + chance else 0.0
