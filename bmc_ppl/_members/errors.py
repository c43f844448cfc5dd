"""Name the member that failed, and keep Ctrl-C an interrupt."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# No other form of the data would mend these.
FATAL = (MemoryError, OSError, ImportError, ArithmeticError, RuntimeError, NameError)


class MemberError(ValueError):
    """A member's own error, which is also the cause."""

    @property
    def is_refusal(self) -> bool:
        """Whether the member might take the data in another form."""
        return not isinstance(self.__cause__, FATAL)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Name the member in any error. Compiled code may wrap an interrupt in one, which is unwrapped."""
    earlier = sys.exception()
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None and cause is not earlier:
            if isinstance(cause, KeyboardInterrupt) or isinstance(cause.__cause__, KeyboardInterrupt):
                raise KeyboardInterrupt from None
            cause = cause.__context__
        raise MemberError(f"Member {name!r} failed with {type(error).__name__}: {error}") from error


@contextmanager
def interruptible() -> Iterator[None]:
    """Raise an interrupt that the body swallowed, as a search and scikit-learn's networks do."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupted = False

    def handle(*_: Any) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    except Exception:
        if not interrupted:
            raise
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupted:
        raise KeyboardInterrupt
