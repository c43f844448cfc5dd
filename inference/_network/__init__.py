"""Sampling the network.

`graph` finds it in a model, and `problem` converts its data. The `kernel` is one cycle, built on `algebra`
and `trajectory`; a `chain` tunes it. `sampler`, `step` and `bagging` run chains, and
`out_of_bag` scores the last on the rows that they left out.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
