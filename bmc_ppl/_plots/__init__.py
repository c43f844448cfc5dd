"""The public plots, in `weights`, `varying`, `band`, `calibration`, `forecasts` and `diagnostics`.

`arguments` checks what they are given, and `panel` draws on ArviZ's figures, in any of its backends.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
