"""Sampling a combination's weights.

`term` finds the combination among a model's `variables`, and `design` lays its data out in batches of rows.
`pools` and `quantile_pool` have each pool's compiled likelihood. `sampler` chooses a kernel, and `prediction`
predicts from the draws.

Fixed weights: the `kernel` proposes from a `surrogate` of the `likelihood`, or by a `random_walk`, and
`tuning` sets how many moves make a draw. `sampler` runs whole chains of it. `step` runs it inside
``pm.sample``, and `choice` says when to.

Varying weights: `gate_term` reads the `gate` from the graph. `gate_density` is `gate_likelihood` and the
priors, in `gate_coordinates` that are fitted to the Fisher information (`gate_information`); `packing`
carries their arrays. `gate_chain` tunes `gate_hamiltonian` moves on it, and `gate_sampler` runs whole chains.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
