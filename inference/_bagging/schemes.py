"""Resampling schemes: how many times each row counts.

A row's own weight is a number of rows. One of weight 3 is resampled as three rows are, and its count is the
mean of theirs, so that count x weight is how often it was drawn.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

type Counts = NDArray[np.float64]

MAX_WEIGHT = 2**53
MAX_ROWS_IN_BLOCKS = 50_000_000


def _with_replacement(rng: np.random.Generator, weights: Counts, picks: float) -> Counts:
    whole = max(1, round(picks))
    return rng.multinomial(whole, weights / weights.sum()) * np.float64(picks / whole)


def _dirichlet(rng: np.random.Generator, weights: Counts, picks: float) -> Counts:
    # This concentration matches the multinomial's variance. It is the weights when picks is their sum.
    return picks * rng.dirichlet(weights * (picks / weights.sum()))


# Each shares `picks` among units, in proportion to their positive weights on average.
SCHEMES: dict[str, Callable[[np.random.Generator, Counts, float], Counts]] = {
    "bootstrap": _with_replacement,
    "bayesian": _dirichlet,
}


@dataclass(frozen=True, eq=False)
class Resampling:
    """A way to resample rows. ``bagged`` describes the fields.

    Examples
    --------
    >>> Resampling("bayesian").draw(np.random.default_rng(0), np.ones(50)).sum().round()
    np.float64(50.0)
    """

    scheme: str = "bootstrap"
    size: int | None = None
    groups: ArrayLike | None = None
    block: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.scheme, str) and self.scheme in SCHEMES):
            raise ValueError(f"The resampling scheme must be one of {list(SCHEMES)}, not {self.scheme!r}.")
        for name, value in (("size", self.size), ("block", self.block)):
            if value is not None and (
                isinstance(value, bool) or not isinstance(value, Integral) or value < 1
            ):
                raise ValueError(f"`{name}` must be a whole number of at least 1, not {value!r}.")
        if self.groups is not None and self.block is not None:
            raise ValueError("Resample either `groups` or blocks, not both.")

    def __str__(self) -> str:
        text = self.scheme
        if self.groups is not None:
            text += f" of {self._group_of_row.max() + 1} groups"
        if self.block is not None:
            text += f" in blocks of {self.block}"
        return text if self.size is None else f"{text}, size {self.size}"

    @cached_property
    def _group_of_row(self) -> NDArray[np.intp]:
        labels = np.asarray(self.groups, dtype=object)
        if labels.ndim != 1:
            raise ValueError(f"`groups` must hold one label a row, but its shape is {labels.shape}.")
        codes, _ = pd.factorize(labels)
        if (codes < 0).any():
            raise ValueError(f"`groups` has a missing label at row {codes.argmin()}.")
        return codes

    def check(self, weights: Counts) -> None:
        """Raise unless rows of these weights can be resampled."""
        rows, total = len(weights), weights.sum()
        if self.groups is not None and len(self._group_of_row) != rows:
            raise ValueError(f"`groups` has {len(self._group_of_row)} labels, but there are {rows} rows.")
        units = np.count_nonzero(self._units(weights))
        if units < (1 if self.groups is None else 2):
            raise ValueError(f"There is nothing to resample: the data has {total:g} rows in {units} groups.")
        if self.block is not None and self.block >= round(total):
            raise ValueError(f"`block` must be shorter than the {total:g} rows, not {self.block}.")
        if total > (limit := MAX_WEIGHT if self.block is None else max(rows, MAX_ROWS_IN_BLOCKS)):
            raise ValueError(
                f"The rows' weights count as {total:.3g} rows to resample; the limit is {limit:,}. "
                "Weights are counts: if yours are only relative, divide them by their mean."
            )

    def _units(self, weights: Counts) -> Counts:
        """The weights of the things to pick from: rows, or groups, which count once unless they are empty."""
        return weights if self.groups is None else np.sign(np.bincount(self._group_of_row, weights))

    def unit_rows(self, weights: Counts) -> NDArray[np.intp]:
        """One row for each of the things that are picked from."""
        present = np.flatnonzero(weights)
        return present if self.groups is None else present[np.unique(self._group_of_row[present], True)[1]]

    def expected_count(self, weights: Counts) -> float:
        """The mean of every row's count."""
        return 1.0 if self.size is None else self.size / self._units(weights).sum()

    def draw(self, rng: np.random.Generator, weights: Counts) -> Counts:
        """One resample, as a count for each row."""
        if self.block is not None:
            return self._draw_blocks(rng, weights, self.block)
        units = self._units(weights)
        counts, present = np.zeros(len(units)), units > 0
        counts[present] = SCHEMES[self.scheme](rng, units[present], self.size or units.sum()) / units[present]
        return counts if self.groups is None else counts[self._group_of_row]

    def _draw_blocks(self, rng: np.random.Generator, weights: Counts, block: int) -> Counts:
        """Blocks wrap round the end, so that the first and last rows count as often as the rest."""
        edges = np.concatenate([[0], weights.cumsum()])
        slots = round(edges[-1])
        covered = np.zeros(slots)
        whole, left_over = divmod(self.size or slots, block)
        for blocks, length in ((whole, block), (1, left_over)):
            if blocks and length:
                starts = SCHEMES[self.scheme](rng, np.ones(slots), blocks)
                running = np.concatenate([starts[-length:], starts]).cumsum()
                covered += running[length:] - running[:slots]
        # Each row takes up as many successive slots as its weight.
        edges *= slots / edges[-1]
        drawn = np.diff(np.interp(edges, np.arange(slots + 1), np.concatenate([[0], covered.cumsum()])))
        return np.divide(drawn, np.diff(edges), out=np.zeros(len(weights)), where=np.diff(edges) > 0)
