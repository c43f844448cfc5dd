"""Bagging during MCMC (Lee), for any model.

`model` multiplies the likelihood of the `rows` by `row_counts`, drawn by one of the `schemes`. The `driver`
takes each `chain` through the `schedule`, with some `cycles` on each resample. A method may offer its own
chains; `sampler` has those for any model, such as `nuts_chain` on a compiled `density`, and `recorder` names
their draws. `step` follows the same schedule inside ``pm.sample``. `mark` knows the result, and `mismatch`
compares it with the plain posterior; `mismatch_table` adds errors, from the rows' `influence`.
`formula` takes Bambi's models.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
