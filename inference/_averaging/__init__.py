"""Posteriors over candidate weightings.

`enumeration` scores every candidate, with `votes` to count the rows that each gets right. `candidates`
samples them with unknown noise. `adaptive` is the paper's search.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
