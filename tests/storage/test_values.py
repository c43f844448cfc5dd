"""Whatever a fit holds comes back as it was, or `save` refuses it."""

import datetime as dt
import re
from collections import OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sklearn
import xarray as xr
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer, recall_score
from sklearn.model_selection import GridSearchCV

import bmc_ppl as bmc
from tests.fits import fitted

WEIGHTS = {False: 5, True: 1}
Pair = namedtuple("Pair", "first second")


@dataclass
class Record:
    held: object


class Handle(Record):
    def __getstate__(self):
        return vars(self)


KEYS = [None, "None", 1, "1", 2.5, np.nan, (1, "a"), dt.date(2020, 1, 1), b"b", frozenset([1]), "__bmc_ppl__"]
PLAIN = [
    WEIGHTS,
    dict(zip(KEYS, KEYS[::-1], strict=True)),
    {np.False_: 0, np.int8(3): 1, np.float32(0.1): 2, np.str_("a"): 3, np.datetime64("2020-01-01"): 4},
    {"__bmc_ppl__": "date", "fields": 1},
    OrderedDict(WEIGHTS),
    defaultdict(list, WEIGHTS),
    sklearn.utils.Bunch(weights=WEIGHTS),
    [{dt.date(2020, 1, 1)}, frozenset([(1, 2)]), deque([1], 3), range(1, 9, 2), slice(np.int64(1), None)],
    [1, 1.0, True, None, "1", np.inf, np.nan, 10**30] * 3,
    tuple("a long tuple of letters"),
    [np.array([[(1, 2)], [(3, 4)]], "i8,i8").astype(object), np.array(None), np.empty((0, 2), object)],
    np.array(["a", "b"], dtype="T"),
    np.ma.masked_array([WEIGHTS, None], [False, True]),
    [dt.datetime(2020, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), dt.datetime(9999, 1, 1), dt.time(9, 30)],
    [dt.timedelta(1, 2, 3), pd.Timedelta(1, "ns"), pd.Timedelta(np.timedelta64(10**6, "D")), pd.NaT, pd.NA],
    [pd.Timestamp("2020", tz="Europe/Paris"), pd.Timestamp("2020-01-01 00:00:00.000000001+05:30")],
    [pd.Period("2020Q2"), pd.Interval(0, 1), Decimal("1.50"), UUID(int=1), np.log, "log", np.float32],
    pd.CategoricalDtype(["b", "a"], ordered=True),
]
DAYS = pd.date_range("2020", periods=2, tz="Asia/Tokyo", name="day")
STACKED = pd.MultiIndex.from_arrays([["a", None], DAYS], names=["site", "day"])
TABLE = pd.DataFrame(
    {
        "ordered": pd.Categorical(["low", None], ["low", "high"], ordered=True),
        "bins": pd.cut([1, 5], 2),
        "zone": DAYS,
        "offset": DAYS.tz_convert(dt.timezone(dt.timedelta(hours=2))),
        "naive": DAYS.tz_localize(None).as_unit("s"),
        "wait": DAYS - DAYS[0],
        "month": pd.period_range("2020", periods=2, freq="M"),
        "large": pd.array([2**60 + 1, None]),
        "flag": pd.array([True, None]),
        "text": ["a", None],
        "objects": pd.Series(["a", "b"], dtype=object),
        "arrow": pd.array([1, None], "int8[pyarrow]"),
        "arrow text": pd.array(["a", None], pd.ArrowDtype(pa.string())),
    }
)
TABLES = [
    TABLE,
    TABLE[[]],
    TABLE[["text", "text"]].set_axis(["same", "same"]),
    pd.DataFrame(np.eye(2), STACKED, STACKED),
    *(pd.DataFrame({0: [1, 2]}, pd.Index(TABLE[name])) for name in TABLE),
    pd.DataFrame({0: [1, 2, 3]}, pd.date_range("2020", periods=3, freq="MS")),
]


@pytest.fixture
def reloaded(tmp_path):
    def reload(value, trusted=()):
        fit = fitted("cmac")
        fit.held_ = value
        bmc.save(fit, tmp_path / "fit")
        return bmc.load(tmp_path / "fit", trusted=trusted).held_

    return reload


def test_containers_and_scalars_keep_their_values_and_types(reloaded):
    for before, after in zip(PLAIN, reloaded(PLAIN), strict=True):
        assert (type(after), repr(after)) == (type(before), repr(before))


def test_tables_keep_their_dtypes_and_labels(reloaded):
    for before, after in zip(TABLES, reloaded(TABLES), strict=True):
        pd.testing.assert_frame_equal(after, before, check_index_type=True, check_column_type=True)
    arrays = [
        xr.DataArray([1, 2], {"day": DAYS}),
        xr.DataArray(np.eye(2), {"a": [True, False], "b": ["x", "y"]}).stack(row=["a", "b"]),
    ]
    for before, after in zip(arrays, reloaded(arrays), strict=True):
        xr.testing.assert_identical(after, before)


def test_random_generators_go_on_where_they_were(reloaded):
    generators = [
        np.random.RandomState(1),
        np.random.default_rng(1),
        np.random.Generator(np.random.Philox(1)),
    ]
    for generator in generators:
        generator.normal()
    assert [each.normal() for each in reloaded(generators)] == [each.normal() for each in generators]


def test_keys_survive_inside_other_peoples_objects(reloaded):
    held = reloaded([Record(WEIGHTS), Pair(WEIGHTS, 1), partial(np.add, WEIGHTS)], [Record, Pair, partial])
    assert held[0].held == held[1].first == held[2].args[0] == WEIGHTS

    X, y = np.arange(12.0)[:, None], np.arange(12) % 2 == 0
    line = LogisticRegression(class_weight=WEIGHTS)
    members = [
        VotingClassifier([("line", line), ("forest", RandomForestClassifier(2, class_weight=WEIGHTS))]),
        CalibratedClassifierCV(line, cv=2),
        GridSearchCV(line, {"class_weight": [WEIGHTS, None]}, cv=2, scoring=make_scorer(recall_score)),
    ]
    members = [member.fit(X, y) for member in members]
    with pytest.raises(ValueError, match="not trusted") as error:
        reloaded(members)
    voting, calibrated, search = reloaded(members, re.findall(r"'([\w.]+)'", str(error.value)))
    assert [member.class_weight for member in voting.named_estimators_.values()] == [WEIGHTS] * 2
    assert calibrated.calibrated_classifiers_[0].estimator.class_weight == WEIGHTS
    assert search.cv_results_["param_class_weight"].tolist() == [WEIGHTS, None]
    assert search.score(X, y) == members[2].score(X, y)


def local():
    def local():
        """Its name would load the function around it."""

    return local


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (local(), "local.<locals>.local"),
        (Handle(WEIGHTS), "Handle.*False, True"),
        (pa.table({"a": [1]}), "Table"),
    ],
)
def test_what_would_come_back_changed_is_refused(value, message, reloaded):
    with pytest.raises(ValueError, match=f"cannot be saved.*{message}"):
        reloaded(value)


def test_requests_for_metadata_survive(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        fit = fitted("cmac").set_score_request(sample_weight="counts")
        fit.member_ = Ridge().set_fit_request(sample_weight=True)
        bmc.save(fit, tmp_path / "fit")
        loaded = bmc.load(tmp_path / "fit")
        assert sklearn.clone(loaded).get_metadata_routing().score.requests == {"sample_weight": "counts"}
        assert loaded.member_.get_metadata_routing().fit.requests == {"sample_weight": True}
