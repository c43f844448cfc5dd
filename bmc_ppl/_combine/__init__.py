"""Combining models that are already fitted.

In: `members` reads what each member says of each observed variable, matched by `alignment` and vetted by
`plausibility`. `outcomes` puts them all on the outcome's scale, with `scales` and `counts`. `rows` says which
values are scored together, and `scores` scores them, through `importance` for traces. `fitting` runs it all.

Out: `combination` is the result, with its `model`. `evaluation` scores it, `stacking` and `pseudo_bma` on
rows that they did not see, `calibration` gives its LOO-PIT, and `seen` knows the fitting rows again.
`predictive` reads members' draws, and `mixing` mixes them by the weights of `weighting`. `weighted` is
what the result shares with a pool of forecasts.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
