"""An ensemble's members.

`cross_fitting` fits each `member` on `splits` of the rows, and returns a `committee`. `library` lists the
built-in members, among them `boosting`, `kernel_ridge` and `bagged_tree`. `forests` predicts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
