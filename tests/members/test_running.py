"""Seeds, the scale of weights, interrupts and progress."""

import signal
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, ShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import ExtraTreeRegressor

import bmc_ppl as bmc
from bmc_ppl._members.cross_fitting import Progress
from bmc_ppl._members.parts import seeded
from tests.fits import FEW, SEEDED

RNG = np.random.default_rng(0)
X = RNG.standard_normal((100, 2))
Y = X[:, 0] + RNG.standard_normal(100)
SHOPS = pd.DataFrame({"shop": [f"shop {k}" for k in RNG.integers(40, size=100)], "x": X[:, 0].round()})


def test_a_seed_reaches_encoders_splitters_and_estimators_in_grids():
    grid = {"ridge": [ExtraTreeRegressor(max_depth=3)]}
    search = GridSearchCV(make_pipeline(TargetEncoder(), Ridge()), grid, cv=ShuffleSplit(2))
    estimator = bmc.BMCRegressor([("search", search)], cv=KFold(2, shuffle=True), **SEEDED)
    first, second = (estimator.fit(SHOPS, Y).held_out_ for _ in range(2))
    np.testing.assert_array_equal(first, second)
    assert search.cv.random_state is None and estimator.cv.random_state is None
    assert (
        seeded(KFold(), 1).random_state is None and seeded(ShuffleSplit(random_state=5), 1).random_state == 5
    )


def test_the_library_is_seeded_and_takes_weights_at_any_scale():
    weights = RNG.uniform(0.2, 2, 100)
    first, second = (
        bmc.BMCRegressor(cv=3, **SEEDED).fit(SHOPS, Y, w) for w in (weights / weights.sum(), 1e3 * weights)
    )
    np.testing.assert_array_equal(first.predict_interval(SHOPS), second.predict_interval(SHOPS))
    assert first.held_out_["row_weight"].mean() == pytest.approx(1)


@pytest.mark.parametrize("kind", [bmc.BMCClassifier, bmc.BMCRegressor])
@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_rows_in_another_order_are_refused(kind, name):
    values = pd.Series(1 + (Y > 0))
    with pytest.raises(ValueError, match=f"{name} has the index of X in another order"):
        kind().fit(SHOPS, **{"y": values, name: values[::-1]})


class Interrupted(Ridge):
    """Meets Ctrl-C, and then does with it what its ``solver`` says."""

    def fit(self, X, y):
        try:
            signal.raise_signal(signal.SIGINT) if self.solver != "wraps" else signal.default_int_handler(
                2, None
            )
        except KeyboardInterrupt as interrupt:
            if self.solver == "wraps":
                raise SystemError("returned a result with an exception set") from interrupt
        if self.solver == "replaces":
            raise ValueError("the callback failed")
        self.coef_, self.intercept_ = np.zeros(2), 0.0
        return self


@pytest.mark.parametrize("what", ["wraps", "replaces", "swallows"])
def test_ctrl_c_in_a_member_stays_an_interrupt(what):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            cross_val_score(bmc.BMCRegressor([("slow", Interrupted(solver=what))], **SEEDED), X, Y)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, earlier)


class Slow(Ridge):
    def fit(self, X, y):
        time.sleep(0.05)
        return super().fit(X, y)


@pytest.mark.parametrize(
    ("delay", "progressbar", "shown"), [(0, True, True), (0, False, False), (60, True, False)]
)
def test_only_long_fits_show_progress(delay, progressbar, shown, monkeypatch):
    tasks = []
    monkeypatch.setattr("bmc_ppl._members.cross_fitting.SECONDS_BEFORE_PROGRESS_BAR", delay)
    monkeypatch.setattr(Progress, "start", lambda bar: tasks.extend(task.description for task in bar.tasks))
    bmc.BMCRegressor([("slow", Slow())], cv=2, sample_kwargs=FEW | {"progressbar": progressbar}).fit(X, Y)
    assert ("Fitting members" in tasks) == shown
