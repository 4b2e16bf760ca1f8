"""Run copies of a recorded system: its threads, and the handlers that come with them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.engine.events import Created
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.parts.core.part import OutOfOrderCore
from jitterlab.parts.core.stints import LONGEST_PIECE, Piece
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.parts.superfunctions.execution import Execution
from jitterlab.parts.superfunctions.functions import Functions, SuperFunction
from jitterlab.parts.superfunctions.interrupts import Interrupts
from jitterlab.workloads.superfunctions.mix import Guest, chances
from jitterlab.workloads.superfunctions.types import APPLICATION
from jitterlab.workloads.superfunctions.workload import SuperFunctions


class _Copy:
    """One copy's place in its script. `due` is the `progress` of its next arrival.

    It begins in the stint `start`, after its `skipped` pieces.
    """

    def __init__(self, replay: "Replay", guest: Guest, number: int, start: int, offset: int) -> None:
        self.guest, self.script, self.start = guest, guest.script, start
        keys = map(replay.key, guest.owners(number))
        self.pages = replay.stints.copy(guest.trace, tuple(keys))
        self.pieces = self.pages.timed.pieces
        skipped = self.pieces[start][:-1][: offset // LONGEST_PIECE]
        self.skipped = len(skipped)
        self.progress = int(self.script.progress[start]) + sum(piece.instructions for piece in skipped)
        self.woken: Counter[int] = Counter()  # by row, the wake-ups that its thread has not come to yet
        self.asleep: dict[int, Task] = {}  # by the row that each waits for
        self._arrivals = self._laps(replay.loops)
        self.due, self.arrival = next(self._arrivals)

    def _laps(self, loops: bool) -> Iterator[tuple[int, tuple[int, int]]]:
        before = 0
        while loops or not before:
            for progress, delay_ns, row, due in self.script.arrivals:
                if before or due >= self.start:
                    yield before + progress, (delay_ns, row)
            before += int(self.script.progress[-1])
        yield 2**63, (0, 0)

    def take_arrival(self) -> tuple[int, int]:
        """Return the delay and the row of the arrival that is due."""
        arrival, (self.due, self.arrival) = self.arrival, next(self._arrivals)
        return arrival


@dataclass(slots=True)
class _Thread:
    """A thread's place: in its `rows`, and in the pieces of that stint. It is also the operation that goes on."""

    copy: _Copy
    rows: list[int]
    at: int
    piece: int = 0
    functions: dict[int, SuperFunction] = field(default_factory=dict)  # those that it is in, by recorded number


@dataclass(slots=True)
class _Handler:
    replay: "Replay"
    copy: _Copy
    rows: list[int]
    pieces: Iterator[Piece]

    def proceed(self, task: Task, core: int) -> bool:
        if piece := next(self.pieces, None):
            self.replay.begin(task, self.copy, piece)
        return piece is not None

    def finish(self, function: SuperFunction, core: int) -> None:
        follows = self.copy.script.follows
        for row in self.rows:
            for each in follows.get(row, ()):
                self.replay.set_off(self.copy, each, function, function.thread, core)


def _sleeps(task: Task, copy: _Copy, row: int) -> bool:
    """Block a thread if it must be woken before a row, and has not been."""
    if copy.script.waits[row] and not copy.woken[row]:
        copy.asleep[row] = task
        task.block("a wake-up")
    return task.blocked


class Replay:
    """With a duration, each copy begins at another point of its recording, and goes round. Else all run it once."""

    def __init__(
        self, run: Run, workload: SuperFunctions, parts: tuple[Functions, Execution, Interrupts], scheduler: Scheduler
    ) -> None:
        core = run.part(OutOfOrderCore)
        assert core is not None
        self.stints, self.loops, self.key = core.stints, workload.duration is not None, run.streams.key
        self._functions, self._execution, self._interrupts = parts
        self._system, self._function_changed = run.system, scheduler.function_changed
        self._longest_wait = MAX_TIME_NS if workload.longest_wait is None else int(workload.longest_wait)
        self._counts, self._guests, self._players = workload._copies(), workload._mix.guests, workload._players()
        self._invented = sum(count for name, count in workload._threads().items() if name in workload.programs)
        self._copies: dict[tuple[str, int], _Copy] = {}
        self._phases = {name: chances(self._interrupts.context(f"copies of {name}")) for name in self._counts}
        run.listen(Created, self._created)
        run.handle(_Thread, self._step)

    def _created(self, event: Created) -> None:
        """A thread that is asleep where its copy begins troubles no scheduler until it is woken."""
        task = cast(Task, event.thread)
        if task.number < self._invented or (player := next(self._players, None)) is None:
            return
        name, number, thread = player
        copy = self._copies.get((name, number)) or self._begin_copy(name, number, task.number % self._system.cores)
        rows = copy.script.threads[thread]
        at = bisect_left(rows, copy.start) % len(rows)
        task.pending.append(_Thread(copy, rows, at))
        _sleeps(task, copy, rows[at])

    def _begin_copy(self, name: str, number: int, core: int) -> _Copy:
        """Each has its own stretch to begin in. At even steps, copies of a periodic program could be in lock-step."""
        script, share = self._guests[name].script, (number + next(self._phases[name])) / self._counts[name]
        copy = _Copy(self, self._guests[name], number, *(script.place_at(share) if self.loops else (0, 0)))
        self._copies[name, number] = copy
        for row in script.under_way(copy.start):
            self.set_off(copy, row, None, None, core)
        self._arrive(copy, None, core)
        return copy

    def _step(self, task: Task, thread: _Thread) -> None:
        copy, row = thread.copy, thread.rows[thread.at]
        script, before = copy.script, task.function
        if before and before.stint:
            copy.progress += self._execution.end_stint(task)
            if thread.piece == len(copy.pieces[row]):
                if not self._end_row(task, thread, row):
                    return
                row = thread.rows[thread.at]
            if copy.progress >= copy.due:
                self._arrive(copy, task, task.core or 0)
        task.pending.append(thread)
        if not thread.piece:
            if (function := thread.functions.get(script.functions[row])) is None:
                routine, parent = copy.guest.routines[script.types[row]], thread.functions.get(script.parents[row])
                function = self._functions.begin(routine, parent, task, task.core or 0)
                thread.functions[script.functions[row]] = function
            task.function = function
            if script.waits[row]:
                if _sleeps(task, copy, row):
                    return
                copy.woken[row] -= 1
            if row == copy.start:
                thread.piece, copy.skipped = copy.skipped, 0
        self.begin(task, copy, copy.pieces[row][thread.piece])
        thread.piece += 1
        if task.function is not before:
            self._function_changed(task)

    def _end_row(self, task: Task, thread: _Thread, row: int) -> bool:
        """Tell whether the thread has another."""
        copy, function = thread.copy, task.function
        script = copy.script
        for each in script.follows.get(row, ()):
            self.set_off(copy, each, function, task, task.core or 0)
        if script.ends[row]:
            self._functions.end(thread.functions.pop(script.functions[row]))
            self._execution.rounds[copy.guest.name] += 1
        thread.at, thread.piece = thread.at + 1, 0
        if thread.at == len(thread.rows):
            thread.at = 0
            if not self.loops:
                for each_function in thread.functions.values():
                    self._functions.end(each_function)
                self._arrive(copy, task, task.core or 0)
                return False
        return True

    def _arrive(self, copy: _Copy, task: Task | None, core: int) -> None:
        """What comes from outside comes to the core of the thread that made it due."""
        while copy.progress >= copy.due:
            delay_ns, row = copy.take_arrival()
            arrive = partial(self.set_off, copy, row, task.function if task else None, task, core)
            if delay_ns := min(delay_ns, self._longest_wait):
                self._system.after(delay_ns, arrive)
            else:
                arrive()

    def set_off(self, copy: _Copy, row: int, cause: SuperFunction | None, thread: Task | None, core: int) -> None:
        """Raise the handler that begins with a row, or wake the thread that waits for it."""
        script = copy.script
        if rows := script.handlers.get(row):
            handler = _Handler(self, copy, rows, (piece for each in rows for piece in copy.pieces[each]))
            self._interrupts.start(copy.guest.routines[script.types[row]], cause, thread, core, handler)
        else:
            copy.woken[row] += 1
            if task := copy.asleep.pop(row, None):
                self._system.make_runnable(task, core)

    def begin(self, task: Task, copy: _Copy, piece: Piece) -> None:
        """Give a task a piece of its SuperFunction."""
        routine = task.function.routine
        work_ns = self.stints.begin(task, copy.pages, piece, routine.category != APPLICATION, routine.index)
        self._functions.begin_stint(task, piece.instructions, work_ns)
