"""Progress bars, on standard error and only where that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

_inside: ContextVar[bool] = ContextVar("inside", default=False)


def wanted() -> bool:
    """Tell whether somebody is watching, and no outer task is showing its progress already."""
    return sys.stderr is not None and sys.stderr.isatty() and not _inside.get()


@contextmanager
def progress(label: str, total: float, *, live: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done so far. With `live` off, only that call redraws."""
    if not wanted():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
    console = Console(stderr=True)
    bar = Progress(
        *columns, TimeRemainingColumn(), console=console, transient=True, auto_refresh=live, redirect_stdout=False
    )
    task = bar.add_task("".join(filter(str.isprintable, label)), total=total)

    def advance(done: float) -> None:
        with suppress(OSError):  # the terminal may be gone, which must not end the work
            bar.update(task, completed=done, refresh=not live)

    token = _inside.set(True)
    try:
        with suppress(OSError):
            bar.start()
        yield advance
    finally:
        _inside.reset(token)
        with suppress(OSError):
            bar.stop()
