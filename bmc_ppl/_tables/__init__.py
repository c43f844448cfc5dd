"""Reading and encoding users' data.

`table` reads ``X``, ``y`` and weights, with `columns` for each column. `encoding` gives learners the form
that they take, `copies` finds repeated rows, and `limits` bounds memory.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
