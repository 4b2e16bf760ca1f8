"""Write spans as a trace that Perfetto opens (the JSON trace event format)."""

import json
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jitterlab.base import files


class Span(NamedTuple):
    """Something that held a track for a time. Spans on one track must not overlap."""

    track: int
    name: str
    category: str
    start_ns: int
    duration_ns: int


class Sample(NamedTuple):
    """The value that a counter, which has a track of its own, takes at a time."""

    counter: str
    unit: str
    time_ns: int
    value: float


def _microseconds(nanoseconds: int) -> str:
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03d}"


def write_trace(
    path: files.PathLike, title: str, tracks: Mapping[int, str], spans: Iterable[Span], samples: Iterable[Sample] = ()
) -> None:
    """Write one process called `title`, with a thread for each track. Spans are written as they come."""
    # Thread 0 is the kernel's idle task to Perfetto, so the numbers start at 1.
    labels = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": title}}]
    for track, name in tracks.items():
        thread = {"ph": "M", "pid": 1, "tid": track + 1}
        labels.append(thread | {"name": "thread_name", "args": {"name": name}})
        labels.append(thread | {"name": "thread_sort_index", "args": {"sort_index": track}})
    with files.atomic_path(path) as partial, open(partial, "w", encoding="ascii") as stream:
        stream.write('{"displayTimeUnit": "ns", "traceEvents": [\n' + ",\n".join(map(json.dumps, labels)))
        for span in spans:
            stream.write(
                f',\n{{"ph": "X", "pid": 1, "tid": {span.track + 1}, "name": {json.dumps(span.name)}, '
                f'"cat": {json.dumps(span.category)}, "ts": {_microseconds(span.start_ns)}, '
                f'"dur": {_microseconds(span.duration_ns)}}}'
            )
        for name, unit, time, value in samples:
            stream.write(
                f',\n{{"ph": "C", "pid": 1, "name": {json.dumps(name)}, "ts": {_microseconds(time)}, '
                f'"args": {json.dumps({unit: value})}}}'
            )
        stream.write("\n]}\n")
