"""``python -m tests.storage.test_files`` writes a new format version's files. Never rewrite old ones."""

import datetime
import json
import re
from ast import literal_eval
from functools import partial
from pathlib import Path
from unittest import mock
from zipfile import ZIP_DEFLATED

import arviz as az
import numpy as np
import pandas as pd
import pytest
import skops.io
import xarray as xr
from lightgbm import LGBMRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import bmc_ppl as bmc
from bmc_ppl._members import library
from bmc_ppl._storage.files import FORMAT_VERSION
from tests.fits import BAYESIAN, KINDS, SEEDED, fitted, numbers, table, unknowns
from tests.forecasts import hub

SAVED = Path(__file__).parent.parent / "saved"
X, Y = table()
NEW, _ = table(5, seed=1)
SCORES = pd.DataFrame({"a": [-1.0, -3.0, -0.5], "b": [-2.0, -1.0, -np.inf]})


# The format version in which each kind was first saved.
SINCE = dict.fromkeys([*KINDS, "combination"], 1) | {"forecasts": 3}


def result(fit):
    if isinstance(fit, bmc.ForecastPool):
        return fit.predict(hub.latest(hub.hub(7)[0]))["value"]
    if isinstance(fit, bmc.Combination):
        return fit.score(SCORES, varying=NEW[:3], check=False)
    return numbers(fit, NEW)


@pytest.mark.parametrize(
    ("kind", "version"),
    [(kind, f"v{number}") for kind, first in SINCE.items() for number in range(first, FORMAT_VERSION + 1)],
)
def test_every_versions_files_open(kind, version):
    fit = bmc.load(SAVED / version / f"{kind}.nc")
    expected = json.loads((SAVED / version / "expected.json").read_text())[kind]
    np.testing.assert_allclose(result(fit), expected, rtol=1e-6)
    if kind != "cmac":
        model = fit.model_ if kind in BAYESIAN else fit.model
        assert unknowns(model) <= set(az.from_netcdf(SAVED / version / f"{kind}.nc").posterior)


def test_a_version_1_regressor_has_no_slope_and_saves_again(tmp_path):
    fit = bmc.load(SAVED / "v1" / "regressor.nc")
    assert fit.get_params()["slope_scale"] == 0
    bmc.save(fit, tmp_path / "fit")
    np.testing.assert_array_equal(bmc.load(tmp_path / "fit").predict_interval(NEW), fit.predict_interval(NEW))


def test_partial_fit_goes_on(tmp_path):
    fit, more = fitted("bcmac"), table(30, seed=2)
    bmc.save(fit, tmp_path / "fit")
    loaded = bmc.load(tmp_path / "fit")
    np.testing.assert_array_equal(loaded.partial_fit(*more).predict(NEW), fit.partial_fit(*more).predict(NEW))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([1, "one"], dtype=object),
        np.array(["2020-01-01", "2021-01-01"], dtype="datetime64[D]"),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array(list(pd.interval_range(0, 2))),
        np.array(["é/ü", "nan"]),
    ],
    ids=["bool", "mixed", "datetime", "date", "interval", "text"],
)
def test_labels_of_any_type_survive(labels, tmp_path):
    fit = bmc.BMCClassifier([("only", LogisticRegression())], **SEEDED).fit(X, labels[(Y > 0).astype(int)])
    bmc.save(fit, tmp_path / "fit")
    loaded = bmc.load(tmp_path / "fit")
    assert loaded.predict(NEW).tolist() == fit.predict(NEW).tolist()
    xr.testing.assert_identical(loaded.held_out_, fit.held_out_)
    xr.testing.assert_equal(loaded.trace_, fit.trace_)


def test_the_library_for_large_tables_needs_no_trust(tmp_path, monkeypatch):
    monkeypatch.setattr("bmc_ppl._members.library.LARGE", 100)
    X, y = table(200)
    X["town"] = [f"town {row % 50}" for row in range(200)]
    fit = bmc.BMCClassifier(**SEEDED).fit(X, y > 0.3)
    assert "deep_boosting" in fit.members_
    bmc.save(fit, tmp_path / "fit")
    np.testing.assert_array_equal(bmc.load(tmp_path / "fit").predict_proba(X), fit.predict_proba(X))


def test_other_types_must_be_named_and_our_own_may_be_nested(tmp_path):
    members = [
        ("boosted", LGBMRegressor(n_estimators=3, verbose=-1)),
        ("network", FrozenEstimator(fitted("network"))),
    ]
    fit = bmc.BMCRegressor(members, **SEEDED).fit(X, Y)
    bmc.save(fit, tmp_path / "fit")
    with pytest.raises(ValueError, match=r"not trusted.*lightgbm") as error:
        bmc.load(tmp_path / "fit")
    named = literal_eval(re.search(r"trusted=(\[.*\])", str(error.value))[1])
    np.testing.assert_array_equal(bmc.load(tmp_path / "fit", trusted=named).predict(NEW), fit.predict(NEW))


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    path = tmp_path / "fit"
    path.write_text("earlier")
    member = make_pipeline(FunctionTransformer(lambda frame: frame[["dose $x$"]]), Ridge())
    with pytest.raises(ValueError, match="lambda"):
        bmc.save(bmc.BMCRegressor([("ridge", member)], **SEEDED).fit(X, Y), path)

    def interrupted(self, draft, **options):
        draft.write(b"half")
        raise KeyboardInterrupt

    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bmc.save(fitted("cmac"), path)
    assert path.read_text() == "earlier" and list(tmp_path.iterdir()) == [path]


def test_truncated_damaged_foreign_and_newer_files_are_named(tmp_path):
    path, content = tmp_path / "fit", (SAVED / "v1" / "cmac.nc").read_bytes()
    state = content.index(b"PK\x03\x04") + 100
    for broken in (
        content[: len(content) // 2],
        b"",
        b"a,b\n1,2\n",
        content[:state] + b"????" + content[state + 4 :],
    ):
        path.write_bytes(broken)
        with pytest.raises(ValueError, match="truncated, damaged, or not a file from"):
            bmc.load(path)
    xr.Dataset({"x": 1}).to_netcdf(path)
    with pytest.raises(ValueError, match=r"az\.from_netcdf"):
        bmc.load(path)
    tree = xr.load_datatree(SAVED / "v1" / "cmac.nc")
    tree["bmc_ppl"].attrs["format_version"] = FORMAT_VERSION + 1
    tree.to_netcdf(path)
    with pytest.raises(ValueError, match="Upgrade"):
        bmc.load(path)


if __name__ == "__main__":
    folder = SAVED / f"v{FORMAT_VERSION}"
    folder.mkdir(parents=True)
    # Small members and compressed archives keep the repository small.
    small = {
        "_forest_size": lambda *_: {"n_estimators": 20, "bootstrap": True, "min_samples_leaf": 5},
        "ObliviousBoosting": lambda *_, kind=library.ObliviousBoosting: kind(10, 3),
        "Network": partial(library.Network, width=4),
        "StoppedBoosting": partial(library.StoppedBoosting, depth=2),
    }
    with mock.patch.multiple(library, **small):
        fits = {kind: fitted(kind) for kind in KINDS}
    options = {"draws": 20, "chains": 1, "random_seed": 0, "quiet": True}
    fits["combination"] = bmc.combine(SCORES, varying=X[["dose $x$", "site"]][:3], **options)
    fits["forecasts"] = hub.fit(*hub.hub(4), draws=20)
    with mock.patch("skops.io.dumps", partial(skops.io.dumps, compression=ZIP_DEFLATED)):
        for kind, fit in fits.items():
            bmc.save(fit, folder / f"{kind}.nc")
    expected = {kind: np.asarray(result(fit)).tolist() for kind, fit in fits.items()}
    (folder / "expected.json").write_text(json.dumps(expected))
