"""Bayesian model combination.

`builder` reads its `arguments` (variables there, arrays in `predictions`), adds the Dirichlet `prior`, and
calls `observation`, which registers the outcome's `distribution`. A pool (`pools`, `class_pools`,
`noise_pools`) turns the members' weighted mean into that distribution. `varying` makes the weights depend on
covariates.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
