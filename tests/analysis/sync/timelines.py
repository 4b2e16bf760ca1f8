"""Recordings of calls, written by hand in microseconds."""

import pandas as pd
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.recordings.sync.calls import CALLS, RESULTS

US = 1000
MUTEX, CONDITION, BARRIER, SEMAPHORE = range(4)
_DEFAULTS = {"result": "ok", "object": -1, "mutex": -1, "parties": 0, "value": 0, "sleeps": 0}
_TIMES = ("off_before", "queued_before", "off", "queued")


def call(name, start, end=None, on=-1, **more):
    times = {f"{key}_ns": more.pop(key, 0) * US for key in _TIMES}
    span = {"start_ns": start * US, "end_ns": (start if end is None else end) * US}
    return _DEFAULTS | {"call": name, "object": on} | span | times | more


def lock(start, end=None, **more):
    return call("lock", start, end, MUTEX, **more)


def unlock(start, end=None, **more):
    return call("unlock", start, end, MUTEX, **more)


def wait(start, end, name="wait", **more):
    return call(name, start, end, CONDITION, mutex=MUTEX, **more)


def recording(*threads, cpus=None):
    """Each thread is a list of calls. One without a `start` has one at time zero."""
    rows = [
        {"thread": number} | row
        for number, own in enumerate(threads)
        for row in ([] if own[0]["call"] == "start" else [call("start", 0)]) + own
    ]
    table = pd.DataFrame(rows)
    span = max(int(table["end_ns"].max()), 1)
    return jl.Recording(quantity="sync", cpus=tuple(range(cpus or len(threads))), span_ns=span, sync=table)


def handover():
    """Main holds a mutex for 100 us. Its unlock takes 25 us, and the waiter returns 40 us after that began."""
    return recording(
        [lock(0), unlock(100, 125), call("exit", 130)],
        [lock(20, 140, off=120), unlock(200), call("exit", 300)],
    )


def barrier_rounds(delays, work=1000):
    """Two threads meet once for each delay. Main works longer, and the other wakes that much after it arrives."""
    main, other, now = [], [], 0
    for delay in delays:
        main.append(call("barrier", now + work, on=BARRIER, parties=2))
        other.append(call("barrier", now + work // 2, now + work + delay, BARRIER, parties=2))
        now += work + delay
        main.append(call("barrier", now - delay + 1, now + 2, BARRIER + 10, parties=2))
        other.append(call("barrier", now + 1, on=BARRIER + 10, parties=2))
        now += 2
    return recording([*main, call("exit", now)], [*other, call("exit", now)])


@st.composite
def any_calls(draw, names=CALLS[2:], results=("ok",) * 12 + RESULTS[:-1]):
    """Calls at any times and with any results, whether or not a real program could have made them."""
    count, threads = draw(st.integers(1, 4)), []
    names, results = st.sampled_from(names), st.sampled_from(results)
    for _ in range(count):
        now = draw(st.integers(0, 30))
        rows = [call("start", now, now := now + draw(st.integers(1, 60)))]
        for name in draw(st.lists(names, max_size=14)):
            gap, length = draw(st.integers(1, 30)), draw(st.integers(1, 60))
            absences = {key: draw(st.integers(0, 30)) for key in _TIMES}
            on = draw(st.integers(0, count - 1 if name in ("create", "join") else 1))
            more = {"mutex": 0, "parties": draw(st.integers(0, 3)), "value": draw(st.integers(0, 1)), "sleeps": 2}
            rows.append(call(name, now + gap, now + gap + length, on, result=draw(results), **absences, **more))
            now += gap + length
        threads.append([*rows, call("exit", now + 1)])
    return recording(*threads)
