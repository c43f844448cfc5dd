"""The Bayesian CMAC.

`builder` puts a normal weight on each tile of a `tiling`. `layout` places the layers of tiles, `lookup` finds
those that a row falls in, and `lookup_op` does that inside a PyTensor graph.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
