"""Combining models that are already fitted.

`combination` learns weights from the members' `scores`, put in order by `alignment`. `mixing` mixes their
predictive draws, and `peers` gives other methods' weights.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
