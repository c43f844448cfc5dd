"""Sampling a combination's weights.

`term` finds the combination in a model, and `design` lays its data out for the compiled `likelihood`. The
`kernel` proposes from a `surrogate`, at a tuned `pace`. `sampler` runs whole chains of it, and `step` runs it
inside ``pm.sample``. `prediction` predicts from the draws.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
