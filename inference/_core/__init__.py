"""What every sampler shares.

`graph` reads a model, and `parts` splits it. `chains` runs a sampler's chains, `trace` labels their draws,
`monitoring` picks a few and `convergence` judges them. `nuts`, `metric` and `stats` are compiled NUTS.
`jit`, `compiling`, `vector_math`, `threads` and `distinct` serve the kernels.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
