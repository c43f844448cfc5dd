"""Bagging during MCMC (Lee), for any model.

`model` multiplies the likelihood of the `rows` by `row_counts`, drawn by one of the `schemes`. A `chain`,
such as `nuts_chain` on a compiled `density`, runs some `cycles` on each resample; `recorder` names its draws.
`step` resamples inside ``pm.sample``. `mismatch` compares the result with the plain posterior.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
