"""Plots of `weights`, `predictions` and `diagnostics`, each drawn on a `panel` of an ArviZ figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
