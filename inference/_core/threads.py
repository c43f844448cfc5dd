"""Keep BLAS's threads from competing with chains, which can cost twenty times the time.

``pm.sample`` leaves all of them to each chain that it forks, so steps limit them too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """This also makes results the same on any number of cores, as BLAS rounds differently on more threads."""
    with _blas().limit(limits=1):
        yield


@contextmanager
def blas_shared_by(chains: int) -> Iterator[None]:
    threads = min((library["num_threads"] for library in _blas().info()), default=1)
    with _blas().limit(limits=max(1, threads // chains)):
        yield
