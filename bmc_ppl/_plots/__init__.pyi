from .band import plot_prediction_band as plot_prediction_band
from .calibration import plot_calibration as plot_calibration
from .diagnostics import plot_diagnostics as plot_diagnostics
from .forecasts import plot_forecasts as plot_forecasts
from .forecasts import plot_weights_over_time as plot_weights_over_time
from .varying import plot_varying_weights as plot_varying_weights
from .weights import plot_weights as plot_weights
