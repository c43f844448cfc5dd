"""Bagging during MCMC (Lee), for any model.

The model: `model` copies it, and multiplies the log likelihood of its `rows` by the variable in `row_counts`,
which one of the `schemes` draws. `formula` takes the PyMC model out of a Bambi model.

Sampling: `driver` runs each `chain` through the `schedule` of resamples, and `cycles` says how long it stays
on each. A method may offer its own chains. `sampler` has those for any model, such as `nuts_chain` on a
compiled `density`, and `recorder` names their draws. `step` follows the same schedule inside ``pm.sample``.

The result: `mark` tells whether a trace is bagged, `mismatch` compares it with the plain posterior, and
`mismatch_table` adds that comparison's error, from the rows' `influence`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
