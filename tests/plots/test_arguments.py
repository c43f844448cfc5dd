import arviz as az
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import bmc_ppl as bmc
from tests.plots.drawn import NEW, NEW_Y, blend, varying

PLOTS = {
    "weights": (bmc.plot_weights, "BMCClassifier or BMCRegressor"),
    "varying": (lambda fit: bmc.plot_varying_weights(fit, "day"), "if it was given `varying`"),
    "band": (lambda fit: bmc.plot_prediction_band(fit, NEW), "BCMACRegressor or BNNRegressor"),
    "calibration": (bmc.plot_calibration, "classifier with `predict_proba`"),
    "diagnostics": (bmc.plot_diagnostics, "Bayesian estimator"),
    "over time": (bmc.plot_weights_over_time, "`combine_forecasts`"),
    "forecasts": (bmc.plot_forecasts, "`combine_forecasts`"),
}


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_says_which_kinds_of_fit_it_takes(name):
    plot, kinds = PLOTS[name]
    prior = az.from_dict({"prior": {"x": np.zeros((1, 2))}})
    wrong = [None, NEW, {"a": prior}, prior, Ridge().fit([[0], [1]], [0, 1])]
    for fit in wrong + [blend(2)] * (name in ("varying", "band", "over time", "forecasts")):
        with pytest.raises(ValueError, match=f"takes .*{kinds}.* cannot draw this {type(fit).__name__}"):
            plot(fit)
    for fit in (bmc.BMCRegressor(), bmc.BMCClassifier(), bmc.BCMACRegressor()):
        with pytest.raises(ValueError, match=f"takes .*{kinds}.* an unfitted"):
            plot(fit)


def test_other_mistakes_say_what_to_give():
    trace = az.from_dict({"posterior": {"w": np.ones((1, 2, 2)), "sigma": np.ones((1, 2))}})
    classifier = LogisticRegression().fit([[0], [1]], ["no", "yes"])
    mistakes = {
        r"as `var_name`. Its vectors are \['w'\]": lambda: bmc.plot_weights(trace),
        "`top` must be": lambda: bmc.plot_weights(blend(2), top=0),
        "`prob` must be": lambda: bmc.plot_varying_weights(varying(), "day", prob=89),
        r"They vary with \['site', 'day'\]": lambda: bmc.plot_varying_weights(varying(), "count"),
        "one of X's columns": lambda: bmc.plot_prediction_band(varying(), NEW, x="age"),
        "numbers or dates": lambda: bmc.plot_prediction_band(varying(), NEW, NEW_Y, x="site"),
        "`X` and `y` are needed": lambda: bmc.plot_calibration(varying(), NEW),
        "none of the classes": lambda: bmc.plot_calibration(classifier, [[0], [1]], [0, 1]),
    }
    for message, mistake in mistakes.items():
        with pytest.raises(ValueError, match=message):
            mistake()
