"""The ensembles of Monteith et al. (2011), which average over candidate weightings.

`builder` adds the candidates, which `likelihood` scores. `means` scores them with a combination's noise.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
