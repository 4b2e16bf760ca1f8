"""Run compiled work on all of the host's cores. No result depends on how many there are."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from jitterlab.base.cgroups import find_quota
from jitterlab.base.errors import InputError, shown

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def host_threads() -> int:
    """Return how many threads to use: JITTERLAB_THREADS, or else this process's CPUs, up to its quota."""
    wanted = os.environ.get("JITTERLAB_THREADS")
    if not wanted:
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        quota = find_quota()
        return allowed if quota is None else min(allowed, math.ceil(quota.cpus))
    if not wanted.isdecimal() or int(wanted) < 1:
        raise InputError(f"JITTERLAB_THREADS is {shown(wanted)}. Give a number from 1 up, or unset it.")
    return int(wanted)


@contextmanager
def thread_map(threads: int) -> Iterator[Map]:
    """Yield a `map` that keeps order. On an error or Ctrl-C, work that has not begun is dropped."""
    if threads <= 1:
        yield map
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
