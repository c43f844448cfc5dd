"""Linear-Gaussian weights, such as the Bayesian CMAC's.

`linear_gaussian` finds them in a model, with `affine`. `kalman` conditions them on a `summary` of the rows,
and `collapsed` draws their scales with `scale_kernel`; `sampler` and `step` run both. `evidence` chooses
variances, and `tile_search` a tiling, from `tile_moves`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
