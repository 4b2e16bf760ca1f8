"""End as tidily on SIGTERM and SIGHUP as on Ctrl-C. A signal that is ignored, or has a handler, is left alone."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_ECHO_S = 1.0  # a dropped connection sends SIGHUP from the kernel and again from the shell


class _Unwinding:
    """The handler that raises KeyboardInterrupt, and remembers the signal."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._raised_at = -math.inf

    def __call__(self, number: int, _: object) -> None:
        self.received = self.received or number
        if time.monotonic() > self._raised_at + _ECHO_S:
            self._raised_at = time.monotonic()
            raise KeyboardInterrupt


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, Any], None]) -> Iterator[None]:
    in_main_thread = threading.current_thread() is threading.main_thread()
    usual = {number: signal.signal(number, handler) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, before in usual.items():
            signal.signal(number, before)


@contextmanager
def unwinding() -> Iterator[None]:
    """Raise KeyboardInterrupt on SIGTERM or SIGHUP. Once the outermost such block is left, the signal takes effect."""
    handler = _Unwinding()
    try:
        with _handling([number for number in _ENDING if signal.getsignal(number) == signal.SIG_DFL], handler):
            yield
    finally:
        if handler.received is not None:
            for stream in (sys.stdout, sys.stderr):
                with suppress(OSError, ValueError, AttributeError):
                    stream.flush()
            signal.raise_signal(handler.received)
            sys.exit(128 + handler.received)  # a container's first process is immune to it


def is_ending() -> bool:
    """Tell whether SIGTERM or SIGHUP has come, so that the process will end with the outermost `unwinding`."""
    return any(isinstance(handler, _Unwinding) and handler.received for handler in map(signal.getsignal, _ENDING))


@contextmanager
def deferred(notify: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Put off Ctrl-C, SIGTERM and SIGHUP until the block has ended. `notify` is called as one arrives."""
    pending: list[int] = []

    def note(number: int, _: object) -> None:
        pending.append(number)
        notify()

    heeded = [number for number in (signal.SIGINT, *_ENDING) if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    try:
        with _handling(heeded, note):
            yield
    finally:
        if pending:
            signal.raise_signal(next((number for number in pending if number in _ENDING), signal.SIGINT))
