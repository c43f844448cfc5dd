import datetime as dt
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from bmc_ppl._tables import read_features, read_labels, read_target, read_weights
from bmc_ppl._tables.encoding import dense_encoder
from tests.tables.reader import Reader

NAN = np.nan
COLUMNS = {
    "size": [1.5, None, 3.0],
    "count": [1, 2, None],
    "colour": ["red", None, "blue"],
    "flag": [True, False, None],
    "day": [dt.date(1970, 1, 2), None, dt.date(1970, 1, 11)],
    "wait": [dt.timedelta(hours=12), dt.timedelta(days=2), None],
}
MATRIX = np.array([[1.5, 1, 1, 1, 1, 0.5], [NAN, 2, NAN, 0, NAN, 2], [3, NAN, 0, NAN, 10, NAN]])
FRAME = pd.DataFrame(COLUMNS)
TABLES = {
    "pandas": FRAME,
    "objects": FRAME.astype(object),
    "nullable": FRAME.convert_dtypes(),
    "arrow dtypes": pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "categories": FRAME.astype({"colour": pd.CategoricalDtype(["red", "blue"]), "day": "datetime64[s]"}),
    "utc": FRAME.assign(day=pd.to_datetime(FRAME["day"], utc=True)),
    "decimals": FRAME.assign(size=[Decimal("1.5"), None, Decimal(3)]),
    "numbers as text": FRAME.assign(size=["1.5", None, "3"]),
    "polars": pl.DataFrame(COLUMNS),
    "polars categories": pl.DataFrame(COLUMNS).cast({"colour": pl.Categorical}),
    "polars enum": pl.DataFrame(COLUMNS).cast({"colour": pl.Enum(["blue", "red"])}),
    "arrow": pa.table(COLUMNS),
    "lists": [list(row) for row in zip(*COLUMNS.values(), strict=True)],
}


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("kind", TABLES)
def test_every_container_gives_the_same_matrix(kind):
    reader = Reader().fit(TABLES[kind])
    assert reader.schema_.categorical.tolist() == [False, False, True, False, False, False]
    for table in TABLES.values():
        np.testing.assert_array_equal(reader.read(table), MATRIX)


def test_a_float_array_is_not_copied():
    X = np.array([[1.0, NAN], [2.0, 3.0]])
    assert Reader().fit(X).read(X) is X


def test_masked_values_are_gaps():
    X = np.ma.masked_equal([[1, -999], [2, 3]], -999)
    np.testing.assert_array_equal(Reader().fit(X).read(X), [[1, NAN], [2, 3]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    reader = Reader().fit(frame(COLUMNS))
    assert reader.feature_names_in_.tolist() == list(COLUMNS)
    shuffled = frame({"extra": [0, 0, 0], **dict(reversed(COLUMNS.items()))})
    np.testing.assert_array_equal(reader.read(shuffled), MATRIX)
    with pytest.raises(ValueError, match=r"lacks.*'colour'"):
        reader.read(frame({name: values for name, values in COLUMNS.items() if name != "colour"}))


def test_numbered_columns_are_matched_too():
    frame = pd.DataFrame([[1.0, 2.0]])
    np.testing.assert_array_equal(Reader().fit(frame).read(frame[[1, 0]]), [[1, 2]])


def test_levels_survive_a_change_of_dtype_and_new_ones_are_gaps():
    reader = Reader().fit(pd.DataFrame({"code": pd.Categorical([1, 2, 2])}))
    for values in ([2.0, 7.0, NAN], ["2", "new", None]):
        np.testing.assert_array_equal(reader.read(pd.DataFrame({"code": values}))[:, 0], [1, NAN, NAN])


def test_ids_and_empty_and_constant_columns_encode_to_constants():
    frame = pd.DataFrame({"id": [f"u{i}" for i in range(50)], "empty": None, "one": 1.0, "text": "a"})
    reader = Reader().fit(frame)
    encoded = dense_encoder(reader.schema_.categorical).fit_transform(reader.read(frame))
    assert np.ptp(encoded, axis=0).max() == 0
    assert np.isnan(reader.read(frame.assign(empty="late text"))[:, 1]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": [1, np.inf, 2]}, "'size'.*infinite.*row 1"),
        ({"size": ["1", "big", "2"]}, "'size'.*numbers"),
        ({"day": [1, 2, 3]}, "'day'.*dates"),
        ({"size": [1j, 2, 3]}, "Complex.*'size'"),
    ],
)
def test_a_bad_column_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        Reader().fit(FRAME).read(FRAME.assign(**change))


def test_sparse_matrices_are_taken_only_on_request():
    X = sparse.coo_array(np.eye(3))
    assert read_features(Reader(), X, reset=True, accept_sparse=True).format == "csr"
    with pytest.raises(TypeError, match="Sparse"):
        Reader().fit(X)
    with pytest.raises(ValueError, match=r"Column 1.*infinite"):
        read_features(Reader(), sparse.csr_array([[0, np.inf]]), reset=True, accept_sparse=True)


@pytest.mark.parametrize(
    "y",
    [
        ["b", "a", "b", "a"],
        [-7, 10**15, -7, -7],
        [0.5, 1.5, 0.5, 0.5],
        [True, False, True, True],
        ["a", 1, "a", 1],
        pd.Series([3, 1, 3, 3], dtype="Int64"),
        pd.Series(["b", "a", "b", "b"], dtype="category"),
        pl.Series(["b", "a", "b", "b"]),
        np.array(["2020-01-01", "2019-01-01"] * 2, dtype="datetime64[D]"),
    ],
)
def test_labels_come_back_as_given(y):
    classes, codes = read_labels(y, 4)
    assert list(classes[codes]) == list(y)
    assert len(classes) == 2


@pytest.mark.parametrize("read", [read_labels, read_target])
@pytest.mark.parametrize("y", [[1, None, 0], [1, NAN, 0], [1, np.inf, 0], ["a", NAN, "b"], ["a", pd.NA, "b"]])
def test_a_missing_or_infinite_target_is_located(read, y):
    with pytest.raises(ValueError, match=r"y is.*row 1"):
        read(y, 3)


@pytest.mark.parametrize("weights", [[1, -1], [1, NAN], [0, 0], [1], ["a", "b"]])
def test_bad_weights_are_named(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        read_weights(weights, 2)


@pytest.mark.parametrize(
    ("before", "after", "missing"),
    [
        ([2019, 2020], [2020, 2021], "2019"),
        ([2019, 2020], [2021, 2022], "2019, 2020"),
        ([1, 2], [0, 1], "2"),
        ([("a", 1), ("a", 2)], [("a", 2), ("b", 1)], "('a', 1)"),
    ],
)
def test_a_missing_column_is_named_whatever_its_name(before, after, missing):
    reader = Reader().fit(pd.DataFrame([[1.0, 2.0]], columns=pd.Index(before)))
    with pytest.raises(ValueError, match=re.escape(f"`fit`: {missing}.")):
        reader.read(pd.DataFrame([[1.0, 2.0]], columns=pd.Index(after)))


@pytest.mark.parametrize(
    ("names", "new"),
    [
        ([2019, 2020], pd.DataFrame({"2020": [2], "2019": [1]})),
        ([2019, 2020], pl.DataFrame({"2020": [2], "2019": [1]})),
        (["2019", "2020"], pd.DataFrame({2020: [2], 2019: [1]})),
        ([2019, 2020], pd.DataFrame([[1, 2]])),
        ([0, 1], pd.DataFrame({"b": [1], "a": [2]})),
        ([("a", 1), ("a", 2)], pd.DataFrame({("a", 2): [2], ("b", 1): [0], ("a", 1): [1]})),
    ],
)
def test_names_survive_a_file_and_positions_are_no_names(names, new):
    reader = Reader().fit(pd.DataFrame([[1.0, 2.0]], columns=pd.Index(names)))
    np.testing.assert_array_equal(reader.read(new), [[1, 2]])
    assert reader.columns_.index.tolist() == names


@pytest.mark.parametrize(
    ("read", "y", "message"),
    [
        (read_target, ["1.5", "?", "2"], r"'\?' in row 1"),
        (read_target, pl.Series(["1.5", "2", "1,5"]), "'1,5' in row 2"),
        (read_target, pd.to_timedelta([1, 2, 3], "D"), "durations"),
        (read_labels, ["yes", "?", "no"], r"'\?' in row 1.*gap"),
        (read_labels, ["yes", "no", " "], "row 2.*gap"),
        (read_labels, ["yes", "no", "Yes"], "'Yes' in row 2, and also 'yes'"),
        (read_labels, pd.Series(["a", "a ", "b"]), "'a ' in row 1, and also 'a'"),
        (read_labels, [1, "1", 0], "'1' in row 1, and also 1"),
        (read_labels, [f"{row / 7:.2f}" for row in range(50)], "continuous"),
    ],
)
def test_a_misleading_cell_of_y_is_located(read, y, message):
    with pytest.raises(ValueError, match=message):
        read(y, len(y))


@pytest.mark.parametrize(
    "y",
    [
        ["+", "-", "none"],
        ["AA", "Aa", "aa"],
        pd.Categorical(["?", "yes", "Yes"]),
        pl.Series(["?", "!", "."], dtype=pl.Categorical),
    ],
)
def test_odd_labels_that_are_meant_are_kept(y):
    classes, codes = read_labels(y, 3)
    assert list(classes[codes]) == list(y)


def test_columns_says_how_each_was_read_and_the_display_escapes_it():
    rows = range(40)
    X = pd.DataFrame(
        {
            "<i>dose": ["?", *(f"{row / 8}" for row in rows[1:])],
            "day": ["25/12/2021", "01/02/2021"] * 20,
            "site": ["<b>", "north"] * 20,
            "id": [f"u{row}" for row in rows],
            "blank": " ",
        }
    )
    assert not hasattr(Reader(), "columns_")
    reader = Reader().fit(X)
    assert reader.columns_.reset_index().to_numpy().tolist() == [
        ["<i>dose", "number", 0, "from text; gaps: '?'"],
        ["day", "date", 0, "from text; day first; in days since 1970"],
        ["site", "category", 2, "'<b>', 'north'"],
        ["id", "left out", 0, "ids: no value repeats"],
        ["blank", "left out", 0, "every row is a gap"],
    ]
    page = reader._repr_html_()
    assert "2 left out" in page and "&lt;b&gt;" in page and "<i>dose" not in page and "'<b>'" not in page
