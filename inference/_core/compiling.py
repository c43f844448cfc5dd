"""Say why a first call is slow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import event


class _Announcer(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if str(started.data["dispatcher"].py_func.__module__).startswith("bmc_ppl."):
            _announce()

    def on_end(self, ended: event.Event) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("bmc_ppl").warning("bmc_ppl is compiling its kernels. Later runs load them from disk.")


@contextmanager
def announcing_compiles() -> Iterator[None]:
    """Log once a process, if Numba compiles one of our functions meanwhile."""
    with event.install_listener("numba:compile", _Announcer()):
        yield
