"""Keep BLAS's threads from competing with chains, which can cost twenty times the time.

``pm.sample`` leaves all of them to each chain that it forks, so steps limit them too.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401 (its BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Limits:
    """The limit is the whole process's, and threads end in any order, so the last to end restores it."""

    def __init__(self) -> None:
        self.held: list[int] = []
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    @contextmanager
    def hold(self, threads: int) -> Iterator[None]:
        with self.lock:
            limiter = _blas().limit(limits=min([threads, *self.held]))
            if not self.held:
                self.first = limiter
            self.held.append(threads)
        try:
            yield
        finally:
            with self.lock:
                self.held.remove(threads)
                if self.held:
                    _blas().limit(limits=min(self.held))
                else:
                    self.first.restore_original_limits()


_LIMITS = _Limits()
if hasattr(os, "register_at_fork"):  # Another thread may hold the lock as `pm.sample` forks.
    os.register_at_fork(after_in_child=_LIMITS.renew_lock)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """This also makes results the same on any number of cores, as BLAS rounds differently on more threads."""
    with _LIMITS.hold(1):
        yield


def blas_shared_by(chains: int) -> AbstractContextManager[None]:
    threads = min((library["num_threads"] for library in _blas().info()), default=1)
    return _LIMITS.hold(max(1, threads // chains))
