"""Combining forecasts over time.

In: `layout` names a long table's columns, `reading` turns its rows into `submissions`, and `outcomes` matches
what happened to their tasks. `history` puts them in the order in which they became known. It gives `points`
an error distribution, leaves wild forecasts to `screening`, and keeps each member's `record`, from which
`tuning` learns the settings. `quantiles` has the arithmetic that they share.

Out: a `snapshot` is the PyMC model as of one date, and its predictions. `backtest` takes one for each round
of forecasts. `pool` is the result, and `fitting` makes it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
