"""An ensemble's members.

`cross_fitting` fits each `member` in `rounds`, on `splits` of the `training` rows, and returns a `committee`.
`forms` lists the inputs that a user's member is offered, `metadata` gets it weights and groups, `parts` seeds
it, and `fitting` makes one fit. `errors` names it when it fails, and `memorising` checks a prefit one.

`library` lists the built-in members: `boosting`, `kernel_ridge`, `relevance`, `bagged_tree`, and two that end
their training by `stopping`, with `summaries` of the targets as inputs: `stopped_boosting` and `network`.
`forests`, `flat_forest` and `blocks` predict quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
