"""The Fisher information on a gate's table, from the products of each row's derivatives."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .gate import Gate, GateState

# Bounds on the unknowns whose correlations are all removed, which costs their square for each gradient.
FEWEST_MIXED, MOST_MIXED = 64, 600
ROWS_AT_ONCE = 4096


class Probe(NamedTuple):
    """What the likelihood showed at one state."""

    state: GateState
    gradient: NDArray  # by the table
    rows: NDArray  # an even sample of the rows
    scores: NDArray  # (rows, members), scaled so that their products sum to the Fisher information


class Information(NamedTuple):
    """The blocks that `Coordinates` uses. The first lines are mixed, and some after them may be coupled."""

    lines: NDArray  # (lines, axes, axes): within each line
    mixed: NDArray  # square, with ``axes`` elements for each mixed line
    coupled: NDArray  # (coupled lines, axes, mixed elements)

    @classmethod
    def of(cls, gate: Gate, probes: Sequence[Probe], axes: NDArray) -> Self:
        """The mean over the probes, along the columns of the (members, axes) ``axes``."""
        matrix = gate.matrix[np.concatenate([probe.rows for probe in probes])]
        scores = np.concatenate([probe.scores for probe in probes]) @ axes / np.sqrt(len(probes))
        (mixed, coupled), count, squares = _count_lines(gate), axes.shape[1], matrix.power(2).T
        size = mixed * count
        within, across = np.zeros((size, size)), np.zeros((coupled, count, size))
        for start in range(0, len(scores), ROWS_AT_ONCE):
            rows, some = matrix[start : start + ROWS_AT_ONCE], scores[start : start + ROWS_AT_ONCE]
            wide = (rows[:, :mixed].toarray()[:, :, None] * some[:, None]).reshape(-1, size)
            within += wide.T @ wide
            groups = rows[:, mixed : mixed + coupled].T
            for axis in range(count if coupled else 0):
                across[:, axis] += (groups * some[:, axis]) @ wide
        return cls(
            np.stack([squares @ (scores * column[:, None]) for column in scores.T], axis=1), within, across
        )


def _count_lines(gate: Gate) -> tuple[int, int]:
    """How many lines are mixed, and how many after them are coupled. Each costs about a pass at most."""
    members = len(gate.concentration)
    affordable = int(np.clip(np.sqrt(4 * gate.rows * members), FEWEST_MIXED, MOST_MIXED)) // (members - 1)
    if affordable < gate.basis.shape[1]:
        return max(affordable, 1), 0
    mixed = gate.ends[gate.ends <= affordable][-1]
    groups = gate.ends[gate.ends > mixed][:1].sum() - mixed
    # Groups of few rows are held by their prior, and follow the mixed lines little.
    return mixed, groups if 0 < groups * mixed * members <= 16 * gate.rows else 0
