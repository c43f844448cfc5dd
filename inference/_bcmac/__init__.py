"""Linear-Gaussian weights, such as the Bayesian CMAC's.

`linear_gaussian` finds them in a model, with `affine`, and `joint` and `scales` find what can be drawn with
them. `kalman` conditions them on a `summary` of the rows. `collapsed` integrates them out, so that
`scale_kernel` can draw their scales, or `quadrature` integrate those too. `sampler` and `step` run all this,
and `choice` says when the step pays. `evidence` chooses variances, and `tile_search` a tiling, from
`tile_moves`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
