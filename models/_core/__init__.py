"""What every builder shares.

`row_weights` wraps a likelihood whose rows count more or less than once, `rows` checks values given for each
row, `dimensions` adds labelled dimensions, and `symbolic` takes the user's own variables as inputs.
`precomputation` takes work on the data out of a gradient, and `totals` keeps a sampler's log likelihood apart
from the pointwise one. `gradients` keeps a gradient out of a term that cancels.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
