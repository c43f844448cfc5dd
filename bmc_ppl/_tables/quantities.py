"""Text that spells numbers. pandas parses it; the patterns here only decide what deserves an error."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .cells import GAP_MARKERS, MANY_LEVELS, Cells, sample

TRUTH = {"true": "1", "false": "0"}
TRUE_OR_FALSE = re.compile("|".join(TRUTH), re.IGNORECASE)
CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF)"
# A number as people write it: "$1,234.50", "(12)", "1 234,5 €", "<0.5", "12%", "70 kg".
WRITTEN_NUMBER = re.compile(
    rf"[-+\u2212(<>=~≤≥'\s]*{CURRENCY}?[-\u2212(\s]*"
    r"(?:\d+|\d{1,3}(?:,\d\d)*(?:[,.'\u2019\s]\d{3})+|(?=\.))(?P<fraction>[.,]\d+)?(?:[eE][-+]?\d+)?"
    rf"\s*(?:{CURRENCY}|%|(?P<unit>[A-Za-zµ°][A-Za-z/²³]{{0,7}}))?[-+)*]?"
)
# Among whole numbers, these show that all are codes, as of the families 136 and "136A".
LETTERED_CODE = re.compile(r"\d+[A-Da-d]|[A-Za-z]{1,2}\d+")
PATTERNS = (WRITTEN_NUMBER, TRUE_OR_FALSE)
ADVICE = (
    "Make the column numeric, for example with `pd.read_csv`'s `na_values`, `thousands` or `decimal`, or "
    "`.str.strip('$%')`. If it holds labels, use `.astype('category')`."
)


def holds_numbers(cells: Cells, markers: tuple[str, ...]) -> bool:
    """Whether text, without its gap ``markers``, is measurements and not labels.

    Measurements that pandas cannot parse are refused: as levels or ids they would be lost.
    """
    if all(map(TRUE_OR_FALSE.fullmatch, cells.texts)):
        return True
    if not any(map(WRITTEN_NUMBER.fullmatch, sample(cells.texts))):
        return False
    numbers = parse_numbers(cells.texts)
    plain = ~np.isnan(numbers)
    whole = bool((numbers[plain] == np.floor(numbers[plain])).all())
    if plain.all():
        # A few whole numbers are text only because of a marker, unless that may be a level beside them.
        marked = any(marker.lower() not in ("none", "missing", "unknown") for marker in markers)
        return not whole or ((marked or len(numbers) > MANY_LEVELS) and not _padded_codes(cells))
    if whole and all(LETTERED_CODE.fullmatch(cells.texts[place]) for place in np.flatnonzero(~plain)):
        return False
    found = {place: WRITTEN_NUMBER.fullmatch(cells.texts[place]) for place in np.flatnonzero(~plain)}
    written = {place: match for place, match in found.items() if match}
    whole = whole and not any(match["fraction"] for match in written.values())
    if whole and len({match["unit"] for match in written.values()} - {None}) > 2:
        written = {place: match for place, match in written.items() if not match["unit"]}  # Seats, like 12A.
    alike = plain.copy()
    alike[list(written)] = True
    if whole:
        # Whole numbers may be codes: of tickets, among others like "PC 17599", or of a few levels and "10+".
        among_words = not any(re.search(r"\d", cells.texts[place]) for place in np.flatnonzero(~alike))
        lost = cells.nearly_all(alike) or (among_words and cells.seldom_repeat(alike, MANY_LEVELS + 1))
        lost = lost and (bool(written) or not _postcodes(cells, plain))
    else:
        lost = cells.measured(alike)
    if lost:
        cells.refuse(plain.argmin(), f"which is no plain number, in a column of numbers. {ADVICE}")
    return False


def read_numbers(cells: Cells) -> NDArray[np.float64]:
    cells = cells.without(GAP_MARKERS)
    texts = [TRUTH.get(text.lower(), text) for text in cells.texts]
    if (faulty := np.isnan(parse_numbers(texts))).any():
        cells.refuse(faulty.argmax(), "but it held numbers in `fit`. Give a plain number, or NaN for a gap.")
    return cells.by_row(np.array(texts, dtype=object).astype(np.float64))  # `to_numeric` can be a bit off.


def parse_numbers(texts: list[str]) -> NDArray[np.float64]:
    return pd.to_numeric(np.array(texts, dtype=object), errors="coerce").astype(np.float64)


def _padded_codes(cells: Cells) -> bool:
    """Whether these are codes like "01234": long or few, with a leading zero, and repeating."""
    padded = next((text for text in cells.texts if text[0] == "0" and text.isdigit() and text != "0"), None)
    if padded is None:
        return False
    return len(cells.texts) <= MANY_LEVELS or (len(padded) >= 5 and len(cells.texts) < cells.rows)


def _postcodes(cells: Cells, plain: NDArray[np.bool_]) -> bool:
    """Whether the numbers have one long width, and either repeat often or stand among other codes."""
    texts = np.array(cells.texts, dtype=object)
    widths = {len(text) if text.isdigit() else 0 for text in texts[plain]}
    among_codes = all(re.search(r"\d", text) for text in texts[~plain])
    return len(widths) == 1 and min(widths) >= 4 and (among_codes or len(texts) <= cells.rows / 2)
