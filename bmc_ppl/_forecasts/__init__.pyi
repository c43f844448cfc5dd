from .fitting import combine_forecasts as combine_forecasts
from .layout import as_frame as as_frame
from .pool import ForecastPool as ForecastPool
