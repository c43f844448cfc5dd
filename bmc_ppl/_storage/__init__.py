"""Saving and loading.

`files` reads and writes a fit in the form that `plain` gives it, with `packing` for forests and
`foreign` for other libraries' values. `writing` replaces the file safely.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
