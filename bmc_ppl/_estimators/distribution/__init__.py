"""`BMCRegressor`'s distribution of a new observation.

`conditionals` makes four estimates of a row's quantiles, from `scaled_residuals` and from `quantile_forest`s
on `forest_inputs`. It fits them to the outcome's `support`, and widens them by `extrapolation`. `pool` learns
their weights, and predicts.
"""

from .conditionals import Conditionals, HeldOut
from .pool import NAME, Distribution, add_pool_of, join, sample_pool

__all__ = ["NAME", "Conditionals", "Distribution", "HeldOut", "add_pool_of", "join", "sample_pool"]
