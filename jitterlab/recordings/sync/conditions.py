"""Find which visits to a monitor needed which earlier ones, whether or not they happened to wait for them.

The predicate of a wait is not in a recording. But where signals and visits tally as the items of a queue do, each
item is needed by the visit that took it. Otherwise a visit that may have checked the condition needs all earlier
signals. A signal also stands for the silent visits before it, as when only the last worker tells the master.
"""

from collections import deque
from collections.abc import Container, Iterable, Iterator
from typing import Literal, NamedTuple

from jitterlab.recordings.sync.calls import NONE, Integers
from jitterlab.recordings.sync.monitors import Monitor, Visit

Edges = list[tuple[int, int]]  # a row, and another that it needs
_Item = list[tuple[Visit, int]]  # visits, each with its signal or else its last row
_MISMATCH = 0.25  # the share of a queue's items that may be left over, or be missing


class _Channel(NamedTuple):
    """One direction of a condition. Those `takers` that were seen to wait on it are its `waiters`."""

    condition: int
    givers: set[int]
    takers: set[int]
    waiters: set[int]
    usual: set[int]  # the conditions that are signalled on the way into or out of a wait on this one


def needs_of(monitor: Monitor, barriers: Container[int], start: Integers, timers: Container[int]) -> Edges:
    """Return what the visits need on account of all conditions but `barriers`. Those of `timers` only look."""
    conditions = [each for each in monitor.conditions if each not in barriers]
    if monitor.is_shared:
        return _of_shared(monitor.visits, set(conditions), start)
    return [edge for each in conditions for edge in _of_condition(monitor.visits, each, start, timers)]


def turns_of(monitor: Monitor, barriers: Container[int], start: Integers) -> Iterator[tuple[Edges, int]]:
    """For each condition on which threads took strict turns, yield what keeps them so, and how many they are.

    A turn lasts from a silent visit to the thread's signal. None overlaps another, and no thread has two running.
    """
    for condition in (each for each in monitor.conditions if each not in barriers and not monitor.is_shared):
        threads = {each.thread for each in monitor.visits if condition in each.signals}
        visits = [each for each in monitor.visits if each.thread in threads]
        if all(each.waits_on != condition for each in visits):
            continue
        edges: Edges = []
        holder, passed = NONE, _Item()
        for visit in (each for each in visits if each.signals or each.waits_on == NONE):
            has_just_had_one = bool(passed) and passed[0][0].thread == visit.thread
            if holder == NONE and not visit.signals and not has_just_had_one:
                holder = visit.thread
                edges += _edges(visit, passed, start)
            elif visit.thread != holder and passed:
                break
            if condition in visit.signals:
                holder, passed = NONE, [(visit, visit.signals[condition])]
        else:
            yield edges, len(threads)


def is_ambiguous(monitor: Monitor, barriers: Container[int]) -> bool:
    """Tell whether a visit may have needed only some of the signals before it, and the calls cannot say which.

    That is so unless each condition leads one way, from a single thread or to a single thread.
    """
    for condition in (each for each in monitor.conditions if each not in barriers):
        if monitor.is_shared:
            return True
        signallers = {each.thread for each in monitor.visits if condition in each.signals}
        waiters = {each.thread for each in monitor.visits if each.waits_on == condition}
        takers = waiters or {each.thread for each in monitor.visits} - signallers
        if signallers & waiters or (len(signallers) > 1 and len(takers) != 1):
            return True
    return False


def _of_shared(visits: list[Visit], conditions: set[int], start: Integers) -> Edges:
    """Visits to many objects tally with nothing, and a silent one is no part of another's signal."""
    edges: Edges = []
    history: _Item = []
    seen: dict[int, int] = {}
    for visit in visits:
        if visit.waits_on == NONE and (visit.woken_from != NONE or not visit.signals):
            edges += _news(visit, history, seen, start)
        history += [(visit, row) for condition, row in visit.signals.items() if condition in conditions]
    return edges


def _news(taker: Visit, history: _Item, seen: dict[int, int], start: Integers) -> Edges:
    """Need each thread's latest part of the history. `seen` has how much of it each taker has needed."""
    known, seen[taker.thread] = seen.get(taker.thread, 0), len(history)
    return _edges(taker, {each[0].thread: each for each in history[known:]}.values(), start)


def _edges(taker: Visit, givers: Iterable[tuple[Visit, int]], start: Integers) -> Edges:
    # A signal that is sent after its unlock can come later than the visit that took its item.
    return [
        (taker.take, row if start[row] < taker.time else giver.give)
        for giver, row in givers
        if giver.thread != taker.thread
    ]


def _of_condition(visits: list[Visit], condition: int, start: Integers, timers: Container[int]) -> Edges:
    edges: Edges = []
    for channel in _channels(visits, condition):
        tally = _Tally(visits, channel, start, timers)
        is_quiet = any(condition not in each.signals and each.thread in tally.producers for each in visits)
        found = tally.needs("visits") if is_quiet and channel.waiters else None
        found = tally.needs("signals") if found is None else found
        # Threads that signal a condition and never wait on it show nothing of needing it but by the tally.
        if found is None and (channel.waiters or not any(_signals(each, channel) for each in visits)):
            found = tally.needs(None)
        edges += found or []
    return edges


def _signals(visit: Visit, channel: _Channel) -> bool:
    return visit.thread in channel.takers and channel.condition in visit.signals


def _channels(visits: list[Visit], condition: int) -> Iterator[_Channel]:
    at_waits = [each for each in visits if each.waits_on == condition or each.woken_from == condition]
    waiters, users = {each.thread for each in at_waits}, {each.thread for each in visits}
    signallers = {each.thread for each in visits if condition in each.signals}
    usual = {condition}.union(*(each.signals for each in at_waits))
    master = _master(visits, condition, signallers) if waiters & signallers else None
    if master is None:
        if takers := waiters | (users - signallers):
            yield _Channel(condition, signallers, takers, waiters, usual)
        return
    yield _Channel(condition, {master}, users - {master}, waiters - {master}, usual)
    # The others signal for somebody's sake. If the master never had to wait, its silent visits are those that checked.
    if answering := signallers - {master}:
        yield _Channel(condition, answering, {master}, {master}, usual if master in waiters else set())


def _master(visits: list[Visit], condition: int, signallers: set[int]) -> int | None:
    """Return a thread that signalled in each wait after which another went on. Only its signals matter to them."""
    masters, since, signalled = set(signallers), dict[int, int](), dict.fromkeys(signallers, NONE)
    for place, visit in enumerate(visits):
        if visit.woken_from == condition and (visit.waits_on != condition or visit.signals):
            began = since.pop(visit.thread, NONE)
            masters = {each for each in masters if each == visit.thread or signalled[each] > began}
        if condition in visit.signals:
            signalled[visit.thread] = place
        if visit.waits_on == condition:
            since[visit.thread] = place
    return min(masters, default=None)


class _Tally:
    """Goes through a monitor's visits for one channel."""

    def __init__(self, visits: list[Visit], channel: _Channel, start: Integers, timers: Container[int]) -> None:
        self._visits, self._channel, self._start, self._timers = visits, channel, start, timers
        self.producers = channel.givers - channel.takers

    def needs(self, items_are: Literal["visits", "signals"] | None) -> Edges | None:
        """Return None if they do not tally as a queue whose `items_are` the producers' visits, or the signals."""
        condition, givers, takers, waiters, usual = self._channel
        producers = self.producers if items_are == "visits" else ()
        any_visit_takes = items_are == "visits" or (items_are == "signals" and not waiters)
        edges: Edges = []
        queue: deque[_Item] = deque()
        history: _Item = []
        seen: dict[int, int] = {}
        silent: dict[int, Visit] = {}
        puts = missing = 0
        for visit in self._visits:
            thread, _, take, give, woken_from, waits_on, signals = visit
            puts_one = (thread in producers and waits_on == NONE) or (condition in signals and thread in givers)
            only_looks = thread in self._timers and thread not in waiters
            took_one = False
            if thread in takers and take != NONE:
                if waits_on == condition:
                    if queue:  # it found nothing, where the tally has an item
                        return None
                    goes_on = woken_from == condition and bool(signals)
                else:
                    goes_on = any_visit_takes or not signals or signals.keys() <= usual
                if took_one := goes_on and bool(queue) and not (puts_one or only_looks):
                    edges += _edges(visit, queue.popleft(), self._start)
                elif goes_on:
                    missing += 1
                    if seen.get(thread, 0) < len(history) and not (queue and puts_one):
                        edges += _news(visit, history, seen, self._start)
            if puts_one:
                silent.pop(thread, None)
                item = [*((each, each.give) for each in silent.values()), (visit, signals.get(condition, give))]
                history += item
                puts, silent = puts + 1, {}
                if items_are:
                    queue.append(item)
            elif not (took_one or only_looks or thread in waiters):
                silent[thread] = visit
        if len(queue) > _MISMATCH * puts or (items_are == "visits" and missing > _MISMATCH * puts + len(takers)):
            return None
        return edges
