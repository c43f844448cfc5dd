"""Columns as they come out of files: read as the clean column is, or refused with the cell."""

import datetime as dt
import io
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bmc_ppl._tables.columns import Column
from tests.tables.reader import Reader

NAN = np.nan
RNG = np.random.default_rng(0)
AMOUNTS = RNG.uniform(5, 3000, 120).round(2)
PLAIN = [f"{amount:.2f}" for amount in AMOUNTS]
MOMENTS = pd.Timestamp("2020") + pd.to_timedelta(RNG.integers(10**6, size=120), "min")
DAYS = MOMENTS.normalize()
TIMES = MOMENTS - DAYS
POSTCODES = [f"{code:05}" for code in RNG.integers(1000, 99999, 50)] * 3


def fit(values):
    return Reader().fit(pd.DataFrame({"x": values}))


def read(reader, values):
    return reader.read(pd.DataFrame({"x": values}))[:, 0]


def assert_reads_as(values, clean):
    reader, expected = fit(values), read(fit(clean), clean)
    assert reader.schema_.columns[0].kind == fit(clean).schema_.columns[0].kind
    for form in (values, clean):
        np.testing.assert_allclose(read(reader, form), expected, rtol=1e-14)
    for row in range(0, len(values), 12):
        np.testing.assert_allclose(read(reader, values[row : row + 1]), expected[row], rtol=1e-14)


@pytest.mark.parametrize("marker", ["?", " ? ", "", "-", "n/a", "NULL", "#DIV/0!", "."])
@pytest.mark.parametrize(
    "clean", [AMOUNTS, AMOUNTS // 1000, DAYS, TIMES], ids=["fractions", "few", "dates", "durations"]
)
def test_a_gap_marker_is_a_gap(marker, clean):
    clean = pd.Series(clean)
    assert_reads_as([marker, *map(str, clean[1:])], clean.mask(clean.index == 0))


@pytest.mark.parametrize(
    ("written", "clean"),
    [
        *(
            (DAYS.strftime(form), DAYS)
            for form in ("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y")
        ),
        *(
            (MOMENTS.strftime(form), MOMENTS)
            for form in (
                "%Y-%m-%dT%H:%M:%SZ",
                "%d/%m/%Y %H:%M",
                "%m/%d/%Y %I:%M %p",
                "%a, %d %b %Y %H:%M GMT",
            )
        ),
        ([f" {day.day}/{day.month}/{day.year}" for day in DAYS], DAYS),
        (MOMENTS.tz_localize("UTC").tz_convert("Europe/Paris").astype(str), MOMENTS.tz_localize("UTC")),
        *((DAYS.to_period(unit), DAYS.to_period(unit).start_time) for unit in "MWY"),
        *((DAYS.to_period(unit).astype(str), DAYS.to_period(unit).start_time) for unit in "MQ"),
        *((MOMENTS.strftime(form), TIMES) for form in ("%H:%M", "%H:%M:%S", "%I:%M %p")),
        (MOMENTS.time, TIMES),
        (["TRUE", "true", "False"], [True, True, False]),
        (["unknown", *PLAIN], [NAN, *AMOUNTS]),
        ([f" {cell} " for cell in PLAIN], AMOUNTS),
        ([cell.encode() for cell in PLAIN], AMOUNTS),
    ],
)
def test_text_is_read_as_what_it_spells(written, clean):
    assert_reads_as(written, clean)


@pytest.mark.parametrize(
    "written",
    [
        *(
            [form.format(amount) for amount in AMOUNTS]
            for form in ("${:.2f}", "{:.1f}%", "{:.0f} kg", "({:.2f})", "\N{MINUS SIGN}{:.2f}", "€ {:,.0f}")
        ),
        [f"{amount + 1000:,.2f}" for amount in AMOUNTS],
        [f"{amount + 1000:,.2f}".replace(",", "\xa0").replace(".", ",") for amount in AMOUNTS],
        [cell.replace(".", ",") for cell in PLAIN],
        [cell.replace(".", ",") for cell in PLAIN[:12]],
        *([stray, *PLAIN] for stray in ("1,234.50", "<0.5", "see note", "1O.5")),
        ["Total", *PLAIN[:15]],
        ["ask", *(str(int(amount) + 50_000) for amount in AMOUNTS)],
        [f"note {row}" for row in range(30)] + PLAIN,
        ["01/02/2021", "01/03/2021", "01/04/2021"],
        ["12/25/2021", "25/12/2021"],
        ["2021-01-02", "25/12/2021"],
        ["2021-02-30", "2021-01-02"],
        ["2021-01-02 10:00", "2021-01-02 10:00+01:00"],
        ["pending", *DAYS.astype(str)],
        *(DAYS.strftime(form) for form in ("%m/%d/%y", "%d-%b-%y", "%d.%m.%y", "%G-W%V")),
        [f"{time.minute}:{time.hour:02}" for time in MOMENTS],
    ],
    ids=lambda cells: cells[0],
)
def test_what_would_be_lost_or_guessed_is_refused_with_its_cell(written):
    with pytest.raises(ValueError, match=f"'x' of X has {re.escape(repr(written[0]))} in row 0"):
        fit(written)
    assert fit(pd.Categorical([*written] * 2)).schema_.categorical.all()


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3+"] * 9,
        ["1", "2", "unknown"] * 9,
        [*map(str, range(10)), "10+"],
        ["0.5", "1.5", "control"] * 9,
        ["10%", "20%", "$5"] * 9,
        ["36 months", "60 months"] * 9,
        ["0-17", "18-25", "26+", "?"] * 9,
        ["NA", "None", "-", "FR"] * 9,
        ["AA", "Aa", "aa"] * 9,
        ["01", "02", "?"] * 9,
        ["1:10", "1:20"] * 9,
        ["May", "June", "Monday"] * 9,
        ["2020-01-01", "2020-06-01", "never"] * 9,
        [f"{year}-{(year + 1) % 100:02}" for year in range(1980, 2024)] * 2,
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEF"] * 2,
        [f"1.{minor}.{patch}" for minor in range(8) for patch in range(14)] * 2,
        [f"192.168.{row}.1" for row in range(60)] * 2,
        [f"{row % 7}_{row}" for row in range(60)] * 2,
        [f"{row * 371}" for row in range(90)] + [f"PC {row % 20}" for row in range(30)],
        [*map(str, range(60)), "36A", "c12"] * 2,
        POSTCODES,
        [*POSTCODES, "abroad"],
        [*POSTCODES[:60], "SW1A 1AA", "12345-6789"],
    ],
    ids=lambda cells: cells[-1],
)
def test_labels_that_resemble_numbers_or_dates_stay_labels(labels):
    assert fit(labels).schema_.columns[0].levels == tuple(sorted(set(labels)))


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (["Lyon", "Paris "], ["PARIS", " Paris", "lyon", "Nice", ""], [1, 1, 0, NAN, NAN]),
        (["Le Mans", "Orléans"], ["le\xa0 mans", "Orle\u0301ans", b"Le Mans"], [0, 1, 0]),
        (["01234", "99999"], [1234, 99999.0, 7], [0, 1, NAN]),
        (["1.50", "control"], [1.5], [0]),
        (["FALSE", "TRUE", "maybe"], [True, False], [1, 0]),
        ([False, True], ["TRUE", "false", "?"], [1, 0, NAN]),
        (["1", "2"], ["3+"], [NAN]),
        (["a", "b"], ["7"], [NAN]),
        (["a", "A"], ["A", "a"], [0, 1]),
        (["25/12/1970"], ["02/01/1970", "1970-01-03"], [1, 2]),
        ([dt.date(2020, 1, 1)], ["02/01/1970", "13/01/1970"], [1, 12]),
    ],
)
def test_new_rows_may_be_spelled_differently(before, after, expected):
    np.testing.assert_array_equal(read(fit(before), after), expected)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (["Lyon", "Paris"], [1]),
        (["Lyon", "Paris"], ["0", "1"]),
        (["no", "yes"], [True]),
        (pd.Categorical([0, 1]), ["Lyon", "Paris"]),
        (["Paris", "paris"], ["PARIS"]),
        (AMOUNTS, ["1,234"]),
        ([False, True], ["yes"]),
        (DAYS, ["02/12/2021"]),
        (DAYS.astype(str), ["02/12/2021"]),
        (["25/12/2021"], ["12/25/2021"]),
        (TIMES, ["5"]),
    ],
)
def test_new_rows_that_could_be_misread_are_refused(before, after):
    with pytest.raises(ValueError, match=f"'x' of X has '{after[0]}' in row 0"):
        read(fit(before), after)


def test_many_rows_with_no_known_level_warn():
    with pytest.warns(UserWarning, match="'x' of X has none of its levels.*'FR'"):
        assert np.isnan(read(fit(["France", "Spain"]), ["FR", "ES"] * 5)).all()


def test_a_time_zone_may_change_but_not_come_or_go():
    tokyo = pd.DataFrame({"x": MOMENTS.tz_localize("Asia/Tokyo")})
    naive = pd.DataFrame({"x": MOMENTS})
    expected = Reader().fit(naive).read(naive) - 9 / 24
    forms = [tokyo, tokyo.astype(str), tokyo.astype(object), pl.from_pandas(tokyo), pa.table(tokyo)]
    for form in forms:
        reader = Reader().fit(form)
        np.testing.assert_allclose(reader.read(form), expected, rtol=1e-14)
        np.testing.assert_allclose(read(reader, tokyo["x"].dt.tz_convert("UTC")), expected[:, 0], rtol=1e-14)
        with pytest.raises(ValueError, match="now has no time zone"):
            reader.read(naive)
        with pytest.raises(ValueError, match="had no time zone"):
            Reader().fit(naive).read(form)


def test_a_table_and_its_csv_file_are_read_alike_by_every_reader():
    table = pd.DataFrame(
        {
            "amount": np.where(AMOUNTS < 300, NAN, AMOUNTS),
            "moment": MOMENTS,
            "month": DAYS.to_period("M"),
            "time": MOMENTS.time,
            "wait": TIMES * 3,
            "town": RNG.choice(["Paris", "Lyon"], len(DAYS)),
        }
    )
    text = table.to_csv(index=False, na_rep="?")
    frame = pd.read_csv(io.StringIO(text))
    forms = [table, frame, *(pl.read_csv(text.encode(), try_parse_dates=flag) for flag in (False, True))]
    expected = Reader().fit(table).read(table)
    for reader in map(Reader().fit, forms):
        for form in forms:
            np.testing.assert_allclose(reader.read(form), expected, rtol=1e-14)
    for array in (frame.to_numpy(), frame.to_numpy().astype(str)):
        np.testing.assert_allclose(Reader().fit(array).read(array), expected, rtol=1e-14)


def test_columns_of_earlier_formats_are_read_as_they_were():
    def saved(kind, *levels):
        column = object.__new__(Column)
        column.__setstate__({"kind": kind, "levels": levels})
        return pickle.loads(pickle.dumps(column))

    town = saved("category", "", "Paris ", "2021-01-02")
    np.testing.assert_array_equal(town.read(pd.Series(["Paris ", "Paris", "", "2021-01-02"])), [1, NAN, 0, 2])
    assert np.isnan(town.read(pd.Series([0, 1]))).all()
    assert saved("date").read(pd.Series(["01/02/1970"])) == 1
    assert saved("date").read(pd.Series([pd.Timestamp("1970-01-02 09:00+09:00")])) == 1
    assert not pickle.loads(pickle.dumps(Column())).verbatim
