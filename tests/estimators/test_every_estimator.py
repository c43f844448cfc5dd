"""Behaviour that every estimator shares."""

import copy
import pickle
import subprocess
import sys
from functools import cache

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

import bmc_ppl as bmc
from benchmarks.combination.members import log_densities
from tests.fits import BAYESIAN, FEW, KINDS, fitted, numbers, table, target, unknowns

X, Y = table()
NEW, NEW_Y = table(40, seed=1)
shared = cache(fitted)
every = pytest.mark.parametrize("kind", KINDS)
every_bayesian = pytest.mark.parametrize("kind", BAYESIAN)
FORMS = {
    "nullable": lambda frame: frame.convert_dtypes(),
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "category": lambda frame: frame.astype({"site": "category"}).set_axis([7] * len(frame)),
    "polars": pl.from_pandas,
}


@every
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_fit(kind, form):
    convert = FORMS[form]
    np.testing.assert_allclose(numbers(fitted(kind, convert(X)), convert(NEW)), numbers(shared(kind), NEW))


@every
def test_it_learns_and_matches_columns_by_name(kind):
    fit = shared(kind)
    assert fit.score(NEW, target(fit, NEW_Y)) > 0.3
    np.testing.assert_array_equal(numbers(fit, NEW.iloc[:, ::-1].assign(extra=1)), numbers(fit, NEW))
    np.testing.assert_allclose(numbers(fit, NEW[3:4]), numbers(fit, NEW)[3:4])
    assert np.isfinite(numbers(fit, NEW.assign(site="west", count=np.nan))).all()
    with pytest.raises(ValueError, match=r"lacks columns.*'site'"):
        fit.predict(NEW.drop(columns="site"))


@every
def test_bad_data_is_named_and_leaves_the_earlier_fit(kind):
    fit = copy.deepcopy(shared(kind))
    with pytest.raises(ValueError, match=r"'count'.*infinite"):
        fit.fit(X.assign(count=np.inf), target(fit, Y))
    with pytest.raises(ValueError, match="y is missing"):
        fit.fit(X[["site"]], pd.Series(target(fit, Y), X.index).where(np.arange(60) != 4))
    np.testing.assert_array_equal(numbers(fit, NEW), numbers(shared(kind), NEW))


@every_bayesian
def test_draws_summaries_and_predictions_agree(kind):
    fit = shared(kind)
    draws = fit.predict_draws(NEW)
    assert draws.dims[:3] == ("chain", "draw", "row") and list(draws["row"]) == list(NEW.index)
    mean, error = draws.mean(("chain", "draw")).values, draws.std(("chain", "draw")).values / np.sqrt(40)
    np.testing.assert_allclose(fit.predict_summary(NEW)["mean"], mean.ravel())
    np.testing.assert_array_less(np.abs(mean - numbers(fit, NEW)), 5 * error + 0.02)
    if not is_classifier(fit):
        (low, high), (inner_low, inner_high) = fit.predict_interval(NEW).T, fit.predict_interval(NEW, 0.5).T
        assert (np.diff([low, inner_low, fit.predict(NEW), inner_high, high], axis=0) > 0).all()


@every_bayesian
def test_fitting_inside_a_model_leaves_that_model_alone(kind):
    with pm.Model("mine") as model:
        fit = fitted(kind)
        assert unknowns(fit.model_) <= set(fit.trace_.posterior.data_vars)
    assert not model.named_vars and not model.coords


@every
def test_pickle_and_joblib_copy_a_fit(kind, tmp_path):
    fit = shared(kind)
    getattr(fit, "model_", None)
    joblib.dump(fit, tmp_path / "fit")
    for copied in (pickle.loads(pickle.dumps(fit)), joblib.load(tmp_path / "fit")):
        np.testing.assert_array_equal(numbers(copied, NEW), numbers(fit, NEW))


@every
def test_save_and_load_keep_everything(kind, tmp_path):
    with pytest.raises(NotFittedError):
        bmc.save(KINDS[kind](), tmp_path / "fit.nc")
    fit = shared(kind)
    bmc.save(fit, tmp_path / "fit.nc")
    loaded = bmc.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(numbers(loaded, NEW), numbers(fit, NEW))
    assert repr(loaded) == repr(fit)
    if kind in BAYESIAN:
        xr.testing.assert_equal(loaded.trace_, fit.trace_)
        assert set(loaded.model_.named_vars) == set(fit.model_.named_vars)


def texts(figure):
    figure = figure.viz["figure"].item()
    figure.canvas.draw()
    plt.close(figure)
    return [text.get_text() for text in figure.findobj(plt.Text) if text.get_text()]


@every_bayesian
def test_every_fit_can_be_plotted(kind):
    fit = shared(kind)
    assert "R-hat" in texts(bmc.plot_diagnostics(fit))
    assert "Calibration" in texts(bmc.plot_calibration(fit, NEW, target(fit, NEW_Y)))
    if not is_classifier(fit):
        assert r"dose \$x\$" in texts(bmc.plot_prediction_band(fit, NEW, NEW_Y, x="dose $x$"))


def test_two_hundred_members_stay_readable_and_their_names_stay_text():
    names = [rf"$\undefined{number}$" for number in range(200)]
    blend = bmc.combine(
        pd.DataFrame(log_densities(20, 200), columns=names), random_seed=0, **{**FEW, "tune": 0}
    )
    shown = texts(bmc.plot_weights(blend))
    assert sum("undefined" in text for text in set(shown)) == 25
    assert any(text.startswith("mean of 175 others") for text in shown)
    assert any(text.startswith("Worst mixing") for text in texts(bmc.plot_diagnostics(blend)))


def test_importing_changes_no_global_state():
    code = """
import logging, os, warnings
import arviz, matplotlib, numba, numpy, pymc, pytensor, skops.io, sklearn, sklearn.ensemble
def state():
    return (dict(os.environ), list(pymc.step_methods.STEP_METHODS), sklearn.get_config(), numpy.geterr(),
            dict(arviz.rcParams), numpy.random.get_state()[1].tolist(), logging.root.handlers[:],
            pytensor.config.mode, pytensor.config.floatX)
before = state()
import bmc_ppl
for package in (bmc_ppl, bmc_ppl.models, bmc_ppl.inference):
    for name in package.__all__:
        getattr(package, name)
print(state() == before)
"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "True"
    )
