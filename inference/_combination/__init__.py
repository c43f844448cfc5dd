"""Sampling a combination's weights.

`term` finds the combination among a model's `variables`, and `design` lays its data out in tiles. `tile` has
each pool's compiled likelihood. `sampler` chooses a kernel, and `prediction` predicts from the draws.

Fixed weights: the `kernel` proposes from a `surrogate` of the `likelihood`, or takes a `stroll`, at a tuned
`pace`. `sampler` runs whole chains of it. `step` runs it inside ``pm.sample``, and `choice` says when to.

Varying weights: `gate_term` reads the `gate` from the graph. `gate_density` is `gate_likelihood` and the
priors, in the coordinates of a `frame` that is fitted to the Fisher `information`; `packing` carries their
arrays. `gate_chain` tunes `hamiltonian` moves on it. `gate_sampler` runs whole chains, and `gate_move` lends
one to a sampler whose members change.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
