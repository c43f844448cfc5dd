"""A column as text: each different cell once, so that work on text does not grow with the rows."""

from dataclasses import dataclass
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MANY_LEVELS = 32
SAMPLE_CELLS = 200
# What no one means as a value: a blank, a question mark and a spreadsheet's errors.
NO_VALUE = frozenset(["", "?", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"])
# These are gaps among numbers and dates. Among words they may be levels: "NA" is Namibia.
GAP_MARKERS = NO_VALUE | {
    *("-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "...", "??", "\\n", "<na>"),
    *("na", "n/a", "n.a.", "nan", "nat", "null", "none", "missing", "unknown"),
}


@dataclass(frozen=True)
class Cells:
    """``texts[codes[row]]`` is a row's cell, without spaces around it. The code of a gap is -1."""

    name: Any
    codes: NDArray[np.intp]
    texts: list[str]

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        codes, distinct = factorize(values)
        return cls(values.name, codes, tidy(distinct))

    @property
    def rows(self) -> int:
        """The number of rows that are not gaps."""
        return int(np.count_nonzero(self.codes >= 0))

    def without(self, gaps: frozenset[str]) -> Self:
        """With gaps for the cells that are among ``gaps``, in any case of letters."""
        kept = np.array([text.lower() not in gaps for text in self.texts], dtype=bool)
        if kept.all():
            return self
        codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[self.codes]
        return type(self)(self.name, codes, [self.texts[place] for place in np.flatnonzero(kept)])

    def by_row(self, values: Any) -> NDArray[np.float64]:
        """From a number for each of ``texts`` to one for each row."""
        return np.append(values, np.nan)[self.codes]

    def refuse(self, place: Any, fault: str) -> NoReturn:
        row = np.argmax(self.codes == place)
        raise ValueError(f"Column {self.name!r} of X has {self.texts[place]!r} in row {row}, {fault}")

    def nearly_all(self, alike: NDArray[np.bool_]) -> bool:
        """Whether the ``alike`` cells are too many to be levels, and the others few enough to be slips."""
        count, others = alike.sum(), (~alike).sum()
        return bool(count > MANY_LEVELS and others <= max(3, count / 20))

    def seldom_repeat(self, alike: NDArray[np.bool_], least: int = 8) -> bool:
        """Whether most rows hold a different one of the ``alike`` cells, of which there are ``least``."""
        return bool(alike.sum() >= least and alike.sum() > self.rows / 2)

    def measured(self, alike: NDArray[np.bool_]) -> bool:
        """Whether the ``alike`` cells would be lost as levels."""
        return self.nearly_all(alike) or self.seldom_repeat(alike)


def factorize(values: pd.Series) -> tuple[NDArray[np.intp], pd.Index]:
    try:
        return pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"In column {values.name!r} of X, each argument must be a string, a date or a number: {error}"
        ) from error


def spell(value: Any) -> str:
    """Spell 1, 1.0 and "1" alike: a gap or a trip through a file changes the dtype."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def tidy(values: Any) -> list[str]:
    """An array's or index's values as text, without spaces around it."""
    return [
        value.strip()
        if type(value) is str
        else (value.decode(errors="backslashreplace") if isinstance(value, bytes) else spell(value)).strip()
        for value in values.tolist()
    ]


def sample(values: Any) -> Any:
    """A few hundred at most, evenly spread."""
    return values[:: 1 + len(values) // SAMPLE_CELLS]
