"""Reading and encoding users' data.

`table` reads ``X`` and weights, `batches` more rows of it, and `targets` ``y``. `frames` takes the user's
container apart, and `columns` reads each column. For text it asks `quantities`, `times` and `levels`, which
work on its `cells`. `report` says what was read. `encoding` gives learners the form that they take, `copies`
finds repeated rows, and `limits` bounds memory.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
