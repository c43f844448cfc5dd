"""Matching new cells to a category's levels."""

import re
import unicodedata
import warnings
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from .cells import GAP_MARKERS, MANY_LEVELS, Cells
from .quantities import TRUTH

DECIMAL = re.compile(r"(-?)0*(\d+)(?:\.(\d*?)0*)?")
# With fewer rows, it is no surprise if all have new levels.
ROWS_TO_WARN = 10


def fold(text: str) -> str:
    """What is left of a level after a change of case, of spacing, of Unicode form or of dtype."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if number := DECIMAL.fullmatch(text):
        return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip(".")
    return TRUTH.get(text, text)


class Lookup:
    """The codes of ``levels``, by their own spelling or else by another of the same `fold`."""

    def __init__(self, levels: tuple[str, ...]) -> None:
        self.levels = levels
        self.codes = {level: code for code, level in enumerate(levels)}

    @cached_property
    def folded(self) -> dict[str, list[int]]:
        codes: dict[str, list[int]] = {}
        for code, level in enumerate(self.levels):
            codes.setdefault(fold(level), []).append(code)
        return codes

    @cached_property
    def numbered(self) -> list[bool]:
        return [bool(DECIMAL.fullmatch(level)) for level in self.folded if level not in GAP_MARKERS]

    def read(self, cells: Cells, *, numeric: bool) -> NDArray[np.float64]:
        """Each row's code, or NaN for a new level. ``numeric`` says that the cells were numbers, not text."""
        codes = np.array([self.codes.get(text, np.nan) for text in cells.texts], dtype=np.float64)
        for place in np.flatnonzero(np.isnan(codes)):
            if len(found := self.folded.get(fold(cells.texts[place]), ())) > 1:
                spellings = " or ".join(repr(self.levels[code]) for code in found)
                cells.refuse(
                    place, f"which could be {spellings}. Spell each level in one way, also in `fit`."
                )
            if found:
                codes[place] = found[0]
        if np.isnan(codes).all():
            self._question(cells.without(GAP_MARKERS), numeric)
        return cells.by_row(codes)

    def _question(self, cells: Cells, numeric: bool) -> None:
        """No cell is a known level. Refuse codes for labels, and labels for codes."""
        if not cells.texts:
            return
        known = ", ".join(map(repr, self.levels[:3])) + (", ..." if len(self.levels) > 3 else "")
        several = len(cells.texts) > 1
        codes = numeric or (several and all(map(DECIMAL.fullmatch, cells.texts)))
        labels = several and not any(re.search(r"\d", text) for text in cells.texts)
        if (codes and not any(self.numbered)) or (labels and all(self.numbered)):
            cells.refuse(0, f"but its levels in `fit` were {known}. Give them in the same form.")
        if cells.rows >= ROWS_TO_WARN and len(self.levels) <= MANY_LEVELS:
            warnings.warn(
                f"Column {cells.name!r} of X has none of its levels from `fit` ({known}), so every row is a "
                f"gap. It has {cells.texts[0]!r}, for example.",
                stacklevel=2,
            )
