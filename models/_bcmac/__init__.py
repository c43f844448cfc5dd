"""The Bayesian CMAC.

`builder` puts a normal weight on each tile of a `tiling`. `layout` places the layers of tiles, and `lookup`
finds those that a row falls in. `lookup_op` does that inside a PyTensor graph, and `sum_op` adds up their
weights.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
