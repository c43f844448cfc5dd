"""Lee's Bayesian neural network.

`builder` states the model, after the `checks` on its arguments and the `scaling` of its data. `function` is
the network's op, which Numba runs on the `kernels`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
