"""Resampling schemes: how many times each row counts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

type Counts = NDArray[np.float64]


def _with_replacement(rng: np.random.Generator, units: int, picks: int) -> Counts:
    return rng.multinomial(picks, np.full(units, 1 / units)).astype(np.float64)


def _dirichlet(rng: np.random.Generator, units: int, picks: int) -> Counts:
    # This concentration matches the multinomial's variance. It is flat when picks equals units.
    return picks * rng.dirichlet(np.full(units, picks / units))


# Each shares `picks` among `units`, exchangeably.
SCHEMES: dict[str, Callable[[np.random.Generator, int, int], Counts]] = {
    "bootstrap": _with_replacement,
    "bayesian": _dirichlet,
}


@dataclass(frozen=True, eq=False)
class Resampling:
    """A way to resample rows. ``bagged`` describes the fields.

    Examples
    --------
    >>> Resampling("bayesian").draw(np.random.default_rng(0), rows=50).sum().round()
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

    def units(self, rows: int) -> int:
        """How many things there are to pick from: groups, or else rows. Raises if ``rows`` does not suit."""
        units = rows
        if self.groups is not None:
            if len(self._group_of_row) != rows:
                raise ValueError(f"`groups` has {len(self._group_of_row)} labels, but there are {rows} rows.")
            units = int(self._group_of_row.max(initial=-1)) + 1
        if units < 2 and (self.groups is not None or not rows):
            raise ValueError(f"There is nothing to resample: the data has {rows} rows in {units} groups.")
        if self.block is not None and self.block >= rows:
            raise ValueError(f"`block` must be shorter than the {rows} rows, not {self.block}.")
        return units

    def expected_count(self, rows: int) -> float:
        """The mean of every row's count."""
        return 1.0 if self.size is None else self.size / self.units(rows)

    def draw(self, rng: np.random.Generator, rows: int) -> Counts:
        """One resample, as a count for each row."""
        share = SCHEMES[self.scheme]
        units = self.units(rows)
        picks = self.size or units
        if self.block is None:
            counts = share(rng, units, picks)
            return counts if self.groups is None else counts[self._group_of_row]
        # Blocks wrap round the end, so that the first and last rows count as often as the rest.
        counts = np.zeros(rows)
        whole, left_over = divmod(picks, self.block)
        for blocks, length in ((whole, self.block), (1, left_over)):
            if blocks and length:
                starts = share(rng, rows, blocks)
                running = np.concatenate([starts[-length:], starts]).cumsum()
                counts += running[length:] - running[:rows]
        return counts
