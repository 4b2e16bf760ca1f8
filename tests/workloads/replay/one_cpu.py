"""Record an invented program on one CPU, where each thread runs until it blocks. Times are in microseconds.

A thread is a generator of amounts of work, of calls such as ("lock", 0) or ("wait", condition, mutex), and of None
where it lets the others run.
"""

from collections import defaultdict, deque

from tests.analysis.sync.timelines import call, recording

_CALL = 0.001  # so that no two calls have the same time


class _Machine:
    def __init__(self, programs):
        self.now, self.rows = 0, [[call("start", 0)] for _ in programs]
        self.holders, self.waiters, self.ready = {}, defaultdict(deque), deque()
        self.ready.extend((number, self.thread(number, each)) for number, each in enumerate(programs))

    def run(self):
        while self.ready:
            thread = self.ready.popleft()
            if (awaited := next(thread[1], None)) == "cpu":
                self.ready.append(thread)
            elif awaited is not None:
                self.waiters[awaited].append(thread)
        assert not any(self.waiters.values())

    def wake(self, awaited, everyone=False):
        while self.waiters[awaited]:
            self.ready.append(self.waiters[awaited].popleft())
            if not everyone:
                break

    def thread(self, number, program):
        queued = self.now
        for step in _with_exit(program):
            if step is None:
                since = self.now
                yield "cpu"
                queued += self.now - since
                continue
            if isinstance(step, int):
                self.now += step
                continue
            name, on, *rest = step
            began = self.now = self.now + _CALL
            more = {"mutex": rest[0]} if name == "wait" else {"value": rest[0]} if rest else {}
            if name in ("unlock", "wait"):
                del self.holders[mutex := rest[0] if rest else on]
                self.wake(mutex)
            if name in ("signal", "broadcast"):
                self.wake(on, name == "broadcast")
            if name == "wait":
                yield on
                on, condition = rest[0], on
            while name in ("lock", "wait") and self.holders.setdefault(on, number) != number:
                yield on
            off, self.now = self.now - began, self.now + _CALL
            on = condition if name == "wait" else on
            self.rows[number].append(
                call(name, began, self.now, on, off=off, off_before=queued, queued_before=queued, **more)
            )
            queued = 0


def _with_exit(program):
    yield from program
    yield "exit", -1


def recorded(*programs):
    machine = _Machine(programs)
    machine.run()
    rounded = [
        [{key: round(value) if key.endswith("_ns") else value for key, value in row.items()} for row in rows]
        for rows in machine.rows
    ]
    return recording(*rounded, cpus=1)
