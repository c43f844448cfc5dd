"""Plots of `weights`, `predictions`, `forecasts` and `diagnostics`, drawn on ArviZ's figures by `panel`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
