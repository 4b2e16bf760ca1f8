"""A rank's rows of the table `mpi`: the time between calls is work, unless it was spent polling."""

from collections import Counter
from collections.abc import Iterator
from itertools import dropwhile, groupby

from jitterlab.recordings.formats.liballprof.operations import Deed, Operation

COLUMNS = ("call", "count", "work_ns", "start_ns", "end_ns", "op", "peer", "tag", "comm", "bytes", "request")
Row = tuple[str, int, int, int, int, str, int, int, int, int, int]
_POLLS = frozenset({"Test", "Testall", "Testany", "Testsome", "Iprobe", "Improbe", "Request_get_status"})
_RECEIVES = ("Recv", "Irecv", "Mrecv", "Imrecv")
_NOTHING = [Operation("local")]
_LOOP_NS = 10_000  # a loop that only polls comes round sooner than this


def rows_of(deeds: list[Deed], began: int, doubts: Counter[str]) -> Iterator[Row]:
    """Yield the rows. `doubts` gains the time that was taken for polling, and the calls that overlap another."""
    ends = [began, *(deed.call.end for deed in deeds)]
    gaps = [deed.call.start - end for deed, end in zip(deeds, ends, strict=False)]
    doubts["overlaps"] += sum(gap < 0 for gap in gaps)
    waiting = _polling_gaps(deeds, gaps)
    doubts["polling_ns"] += sum(max(gaps[index], 0) for index in waiting)
    first = 0
    for index, deed in enumerate(deeds):
        call, goes_on = deed.call, index + 1 in waiting
        if goes_on and not deeds[index + 1].operations and deeds[index + 1].call.name == call.name:
            continue
        work = 0 if first in waiting else max(gaps[first], 0)
        start = max(deeds[first].call.start - began, 0)
        end = max((deeds[index + 1].call.start if goes_on else call.end) - began, start)
        count, first = index + 1 - first, index + 1
        for each in deed.operations or _NOTHING:
            name = f"MPI_{call.name}"
            yield name, count, work, start, end, each.op, each.peer, each.tag, each.comm, each.bytes, each.request
            count, work, start = 0, 0, end


def _polling_gaps(deeds: list[Deed], gaps: list[int]) -> set[int]:
    """Return the calls before which the rank only waited: each follows a poll that found nothing, and polls again.

    A loop that polls until it succeeds lasts as long as its message takes, whatever it does meanwhile. Polls that
    only keep messages moving, amid work, end in no success.
    """
    waiting: set[int] = set()
    has_failed = [deed.call.name in _POLLS and not deed.operations for deed in deeds]
    for failed, group in groupby(range(len(deeds)), has_failed.__getitem__):
        if not failed:
            continue
        run = list(group)
        inner, after = run[1:], deeds[run[-1] + 1] if run[-1] + 1 < len(deeds) else None
        if after and after.call.name in _POLLS:
            inner.append(run[-1] + 1)
            if after.call.name.endswith(("any", "some")):  # some of the run succeeded unseen, and led to work
                inner = sorted(inner, key=gaps.__getitem__, reverse=True)[len(after.operations) - 1 :]
        elif not (after and after.call.name in _RECEIVES and deeds[run[-1]].call.name.endswith("probe")):
            inner = [index for index in inner if gaps[index] < _LOOP_NS]
        if inner and gaps[max(inner)] < _LOOP_NS:  # it ends in a tight loop, so what came before that was work
            inner = list(dropwhile(lambda index: gaps[index] >= _LOOP_NS, sorted(inner)))
        waiting.update(inner)
    return waiting
