"""A clone's scripts as arrays: the sort of each step, and for each sort its numbers in the order in which they come.

Work is rounded, and what that leaves is added to the next. Rows are numbered anew, in each thread's order.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from jitterlab.recordings.instructions.clone import Arrays
from jitterlab.recordings.sync.calls import thread_name
from jitterlab.recordings.sync.holds import Claim
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.workloads import ops
from jitterlab.workloads.replay.steps import (
    Create,
    Enter,
    Follow,
    Give,
    Idle,
    Join,
    Meet,
    Round,
    Step,
    Take,
    ThreadScript,
)

_SORTS = (int, ops.Sleep, Take, Give, Enter, Follow, Meet, Create, Join, Idle)
_KINDS = (*range(len(SYNC_KINDS)), None)
_COARSE, _FINE, _ROW_SHIFT = 2**0.5, 2 ** (1 / 64), 32


def _amounts(fine_from: int) -> list[int]:
    """Return the amounts that work is rounded to. They are 41% apart up to `fine_from`, and then 1%."""
    amounts = [1]
    while amounts[-1] < 2**56:
        amounts.append(int(amounts[-1] * (_COARSE if amounts[-1] < fine_from else _FINE)) + 1)
    return amounts


class _Packer:
    def __init__(self, scripts: list[ThreadScript], fine_from: int) -> None:
        self.columns: defaultdict[str, list[int]] = defaultdict(list)
        self._amounts, self._locks, self._rounds = _amounts(fine_from), dict[int, int](), dict[Round, int]()
        self._rows = {
            step.row: (place, ordinal)
            for place, script in enumerate(scripts)
            for ordinal, step in enumerate(each for each in script.steps if isinstance(each, Enter))
        }
        for script in scripts:
            self._latest: defaultdict[object, int] = defaultdict(int)
            self._left = 0
            creator = 0 if script.creator is None else script.creator + 1
            self.columns["threads"] += script.number, creator, len(script.steps), script.work
            for step in script.steps:
                self._add(step)

    def _add(self, step: Step) -> None:
        columns = self.columns
        columns["sorts"].append(_SORTS.index(type(step)))
        if isinstance(step, int):
            amounts, wanted = self._amounts, step + max(min(self._left, step // 4), -(step // 4))
            place = bisect_left(amounts, wanted)
            place -= place > 0 and wanted - amounts[place - 1] < amounts[place] - wanted
            self._left += step - amounts[place]
            columns["work"].append(place)
        elif isinstance(step, ops.Sleep):
            columns["sleeps"].append(step.time_ns)
        elif isinstance(step, Take):
            self._add_claim(step.claim)
        elif isinstance(step, Give):
            lock = self._locks.setdefault(step.lock, len(self._locks))
            columns["gives"].append(0 if lock == self._latest[Take] else lock + 1)
        elif isinstance(step, Enter):
            columns["kinds"].append(_KINDS.index(step.kind))
        elif isinstance(step, Follow):
            columns["kinds"] += _KINDS.index(step.kind), step.then is not None
            self._add_rows(step.calls)
            if step.then is not None:
                self._add_claim(step.then.claim)
        elif isinstance(step, Meet):
            columns["rounds"] += self._step(Meet, self._rounds.setdefault(step.round, len(self._rounds))), step.waits
        elif isinstance(step, Create | Join):
            columns["children"].append(step.thread)
        elif isinstance(step, Idle):
            columns["kinds"] += step.until is not None, step.is_woken
            self._add_rows(step.until or ())

    def _step(self, of: object, number: int) -> int:
        """Return the difference from the thread's last such number, with its sign in the lowest bit."""
        step, self._latest[of] = number - self._latest[of], number
        return 2 * abs(step) - (step < 0)

    def _add_claim(self, claim: Claim) -> None:
        self._latest[Take] = lock = self._locks.setdefault(claim.lock, len(self._locks))
        self.columns["locks"].append(lock)
        self.columns["permits"] += claim.permits, claim.out_of

    def _add_rows(self, rows: Iterable[int]) -> None:
        found = [self._rows[row] for row in rows]
        self.columns["needs"] += len(found), *(place for place, _ in found)
        self.columns["rows"] += (self._step(*each) for each in found)


def pack(scripts: list[ThreadScript], fine_from: int) -> Arrays:
    """Return the arrays of scripts whose work is instructions. From `fine_from` of those, it is kept within 1%."""
    columns = _Packer(scripts, fine_from).columns | {"fine_from": [fine_from]}
    return {f"script.{name}": np.array(values, np.int64) for name, values in columns.items()}


class _Unpacker:
    def __init__(self, arrays: Arrays) -> None:
        self._columns: defaultdict[str, Iterator[int]] = defaultdict(lambda: iter(()))
        for name, values in arrays.items():
            if name.startswith("script."):
                self._columns[name.removeprefix("script.")] = iter(values.tolist())
        self._amounts = _amounts(self._next("fine_from"))
        self._rounds: defaultdict[int, Round] = defaultdict(lambda: Round([]))
        self._shared: dict[Step, Step] = {}  # there can be millions of the same

    def _next(self, column: str) -> int:
        if (number := next(self._columns[column], -1)) < 0:
            raise ValueError(f"its scripts lack {column}")
        return number

    def script(self, place: int) -> ThreadScript:
        number, creator, length, total = (self._next("threads") for _ in range(4))
        self._latest: defaultdict[object, int] = defaultdict(int)
        self._place, self._rows = place, count(place << _ROW_SHIFT)
        steps = [self._read(_SORTS[self._next("sorts")]) for _ in range(length)]
        work = {at: step for at, step in enumerate(steps) if isinstance(step, int)}
        left = total - sum(work.values())
        for at in reversed(work):  # the rest of the rounding
            steps[at] = amount = max(work[at] + left, 1)
            if not (left := left + work[at] - amount):
                break
        return ThreadScript(thread_name(number), number, creator - 1 if creator else None, steps)

    def _read(self, sort: type) -> Step:
        if sort is int:
            return self._amounts[self._next("work")]
        if sort is ops.Sleep:
            return ops.Sleep(self._next("sleeps"))
        if sort in (Take, Give):
            step = self._take() if sort is Take else Give((self._next("gives") or self._latest[Take] + 1) - 1)
            return self._shared.setdefault(step, step)
        if sort is Enter:
            return Enter(next(self._rows), _KINDS[self._next("kinds")], None)
        if sort is Follow:
            kind, takes, calls = _KINDS[self._next("kinds")], self._next("kinds"), self._calls()
            return Follow(calls, kind, None, self._take() if takes else None)
        if sort is Meet:
            (meeting := self._rounds[self._number(Meet, self._next("rounds"))]).parties.append(self._place)
            return Meet(meeting, bool(self._next("rounds")), None)
        if sort is Idle:
            idles, is_woken, calls = self._next("kinds"), self._next("kinds"), self._calls()
            return Idle(tuple(calls) if idles else None, bool(is_woken))
        return (Create if sort is Create else Join)(self._next("children"))

    def _number(self, of: object, step: int) -> int:
        self._latest[of] += -((step + 1) // 2) if step & 1 else step // 2
        return self._latest[of]

    def _take(self) -> Take:
        self._latest[Take] = lock = self._next("locks")
        return Take(Claim(lock, self._next("permits"), self._next("permits")))

    def _calls(self) -> dict[int, int]:
        places = [self._next("needs") for _ in range(self._next("needs"))]
        return {(place << _ROW_SHIFT) + self._number(place, self._next("rows")): place for place in places}


def unpack(arrays: Arrays) -> list[ThreadScript]:
    """Return the scripts that `pack` was given, with their work rounded."""
    unpacker = _Unpacker(arrays)
    scripts = [unpacker.script(place) for place in range(len(arrays["script.threads"]) // 4)]
    if arrays.get("script.children", np.zeros(1, np.int64)).max() >= len(scripts):
        raise ValueError("its scripts name a thread that it has not")
    return scripts
