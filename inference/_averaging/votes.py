"""Count the rows that weightings of the members get right, looking only at rows where weights matter."""

import itertools
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from bmc_ppl.models._averaging import TIE_BREAK


class Contests(NamedTuple):
    """A contested row is right when the weighted margins over all its rival classes are positive.

    Row i has the rivals ``margins[starts[i]:starts[i + 1]]``, each with a margin for every member, and counts
    ``counts[i]`` times. Rows that are right under any weights add up to ``safe``; ``rows`` counts all rows.
    """

    margins: NDArray[np.float64]
    starts: NDArray[np.intp]
    counts: NDArray[np.float64]
    safe: float
    rows: float


def find_contests(probabilities: NDArray, y: NDArray, counts: NDArray, least: float, most: float) -> Contests:
    """Drop the rows and rivals that no votes between ``least`` and ``most`` can change.

    ``probabilities`` is (rows, members, classes), and 0 where a prediction does not count.
    """
    rows, _, classes = probabilities.shape
    mass = probabilities.sum(axis=2, keepdims=True)
    scores = probabilities - TIE_BREAK * np.arange(classes) * mass
    margins = (scores[np.arange(rows), :, y][..., None] - scores).transpose(0, 2, 1)
    gains, losses = np.maximum(margins, 0).sum(axis=2), np.minimum(margins, 0).sum(axis=2)
    rival = np.arange(classes) != y[:, None]
    possible = ~(rival & (most * gains + least * losses <= 0)).any(axis=1)
    open_ = rival & (least * gains + most * losses < 0) & possible[:, None]
    contested = open_.any(axis=1)
    return Contests(
        margins=np.ascontiguousarray(margins[open_]),
        starts=np.append(0, open_.sum(axis=1)[contested].cumsum()),
        counts=counts[contested],
        safe=float(counts[possible & ~contested].sum()),
        rows=float(counts[mass.any(axis=(1, 2))].sum()),
    )


def correct_by_votes(contests: Contests, least: int, most: int) -> NDArray[np.float64]:
    """Rows right under every assignment of votes, with the last member's vote changing fastest."""
    members = contests.margins.shape[1]
    first, second = (
        np.array(list(itertools.product(range(least, most + 1), repeat=half)), dtype=float).T.copy()
        for half in (members // 2, members - members // 2)
    )
    correct = np.full((first.shape[1], second.shape[1]), contests.safe)
    # Short calls keep an interrupt prompt.
    step = max(1, 200_000_000 // correct.size)
    for start in range(0, len(contests.counts), step):
        starts, counts = contests.starts[start : start + step + 1], contests.counts[start : start + step]
        _add_votes(contests.margins, starts, counts, first, second, correct)
    return correct.ravel()


@njit(nogil=True, cache=True)
def _add_votes(
    margins: NDArray, starts: NDArray, counts: NDArray, first: NDArray, second: NDArray, correct: NDArray
) -> None:
    """A margin is the sum of one from each half of the members, so two short tables give them all."""
    won = np.empty(second.shape[1])
    for row in range(len(counts)):
        rivals = margins[starts[row] : starts[row + 1]]
        left, right = _partial(rivals[:, : len(first)], first), _partial(rivals[:, len(first) :], second)
        for a in range(first.shape[1]):
            count, needed = counts[row], -left[0, a]
            if len(rivals) == 1:
                for b in range(len(won)):
                    correct[a, b] += count if right[0, b] > needed else 0.0
                continue
            for b in range(len(won)):
                won[b] = count if right[0, b] > needed else 0.0
            for rival in range(1, len(rivals)):
                needed = -left[rival, a]
                for b in range(len(won)):
                    won[b] *= right[rival, b] > needed
            for b in range(len(won)):
                correct[a, b] += won[b]


@njit(nogil=True, cache=True)
def _partial(margins: NDArray, votes: NDArray) -> NDArray:
    sums = np.zeros((len(margins), votes.shape[1]))
    for rival in range(len(margins)):
        for member in range(len(votes)):
            margin = margins[rival, member]
            for candidate in range(votes.shape[1]):
                sums[rival, candidate] += margin * votes[member, candidate]
    return sums
