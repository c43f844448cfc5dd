import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from sklearn.exceptions import NotFittedError

from bmc_ppl._estimators import base
from bmc_ppl._estimators.base import BayesianEstimator, all_or_nothing, draw_seed
from bmc_ppl._tables.table import read_features

X = pd.DataFrame({"x": np.arange(7.0)}, index=list("abcdefg"))


class Slope(BayesianEstimator):
    def __init__(self, random_state=0):
        self.random_state = random_state

    def fit(self, X, interrupt=False):
        with all_or_nothing(self):
            read_features(self, X, reset=True)
            slope = np.random.default_rng(draw_seed(self.random_state)).normal(size=(2, 500))
            self.trace_ = xr.DataTree.from_dict({"posterior": xr.Dataset({"b": (("chain", "draw"), slope)})})
            if interrupt:
                raise KeyboardInterrupt
        return self

    def _build_model(self):
        with pm.Model() as model:
            pm.Normal("b", shape=self.n_features_in_)
        return model

    def _draws(self, inputs):
        return self.trace_["posterior"]["b"].to_numpy()[..., None] * inputs[:, 0]

    def _overview(self):
        return "<i>caption", pd.DataFrame({"<u>": [1.0]}, index=["<blink>"])


def test_an_interrupted_fit_leaves_the_earlier_one():
    fit = Slope().fit(X)
    earlier = fit.predict_draws(X)
    with pytest.raises(KeyboardInterrupt):
        fit.set_params(random_state=1).fit(np.ones((3, 2)), interrupt=True)
    xr.testing.assert_identical(fit.predict_draws(X), earlier)


def test_the_model_is_built_once_per_fit_and_not_pickled():
    with pytest.raises(NotFittedError):
        _ = Slope().model_
    fit = Slope().fit(X)
    model = fit.model_
    assert pickle.loads(pickle.dumps(fit)).model_["b"].type.shape == (1,)
    assert fit.model_ is model
    assert fit.fit(np.ones((3, 2))).model_["b"].type.shape == (2,)


def test_the_summary_in_chunks_is_arviz_summary(monkeypatch):
    monkeypatch.setattr(base, "VALUES_PER_CHUNK", 3000)
    fit = Slope().fit(X)
    expected = az.summary(fit.predict_draws(X).to_dataset(), kind="stats", round_to="none")
    summary = fit.predict_summary(X)
    assert list(summary.index) == list(X.index)
    assert list(summary.columns) == list(expected.columns)
    np.testing.assert_allclose(summary, expected, rtol=1e-3)


def test_too_many_draws_are_refused():
    with pytest.raises(ValueError, match="at most 250,000 rows"):
        Slope().fit(X).predict_draws(np.zeros((250_001, 1)))


def test_the_display_keeps_text_as_text():
    page = Slope().fit(X)._repr_mimebundle_()["text/html"]
    assert "&lt;blink&gt;" in page and "&lt;i&gt;caption" in page and "<u>" not in page
    assert "caption</p>" not in Slope()._repr_html_()
