from .fitting import combine_forecasts as combine_forecasts
from .pool import ForecastPool as ForecastPool
