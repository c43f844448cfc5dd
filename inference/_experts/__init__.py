"""The compiled sampler of a mixture of experts.

`graph` reads a model into `arrays`, and `sampler` runs a `chain` of the `kernel`'s sweeps on them. A sweep
moves the `gate`, draws the rows' `assignments` to experts, updates each expert's curve (`kalman`), and
may let two experts trade rows (`crossover`).
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
