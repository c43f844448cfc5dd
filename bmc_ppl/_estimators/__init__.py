"""The scikit-learn estimators.

The Bayesian ones extend `base`. `classifier` and `regressor` share `ensemble` and `covariates`. `bcmac` keeps
a `bcmac_state`, and `cmac` holds its baselines. `network` is Lee's. `intervals` serves the regressors,
and `distribution` and `outliers` serve `regressor`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
