"""A mixture of experts: curves that are learnt together with the weights that combine them.

`builder` reads its `arguments`, lays out a `basis` that all experts share, and registers the outcome's
`distribution`. It returns a `result`, which reads each expert's weights and curve from a trace.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
