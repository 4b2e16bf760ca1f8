"""When a thread's frames are released, and which periods an overrun skips."""

from itertools import chain, islice
from typing import Any, NamedTuple, cast

from jitterlab.base.errors import InputError
from jitterlab.base.units import exact_time
from jitterlab.engine.events import Created, Frame, Framed
from jitterlab.engine.run import Run
from jitterlab.engine.task import NO_FRAME, Task, Timing
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.workloads import ops

_MOST_SKIPPED = 10**6  # periods in a row; each is a row of the result
_LOOK_AHEAD = 8  # operations, enough to take a job from a locked queue


class Skipped(NamedTuple):
    """A thread was still busy at the release of one of its periodic frames, and so never ran it."""

    task: Task
    frame: Frame


class _Begin(NamedTuple):
    """What follows the wait for a periodic frame's release."""

    frame: Frame


def _name(task: Task, mark: ops.Frame) -> str:
    return task.name if mark.name is None else str(mark.name)


def _timing(release: int, mark: ops.Frame) -> Timing:
    return Timing(release, None if mark.deadline_ns is None else release + mark.deadline_ns, mark.period_ns)


def _operations(pending: list[object]) -> list[object]:
    """Return the pending steps that a program could have yielded, in order."""
    return [step for step in reversed(pending) if isinstance(step, ops.Operation)]


class Releases:
    """Carries out `ops.frame` and `ops.end_frame`, and tells the scheduler of deadlines."""

    def __init__(self, run: Run) -> None:
        self._system, events = run.system, run.events
        self._listeners, self._skip_listeners = events.listeners(Framed), events.listeners(Skipped)
        self._latest: dict[tuple[Task, str], Frame] = {}
        self._periodic: dict[Task, ops.Frame] = {}  # the mark of a periodic frame that the thread is in
        self._timings: dict[Task, Timing] = {}
        self._read_early: dict[Task, object] = {}
        self._scheduler = cast(Scheduler, run.part(Scheduler))
        self._looks_ahead = self._scheduler.reads_key("task.deadline")
        for task in run.tasks:
            task.timing = self._timing
        run.listen(Created, lambda event: setattr(event.thread, "timing", self._timing))
        run.handle(ops.Frame, self._mark)
        run.handle(_Begin, lambda task, step: self._send(task, step.frame))

    def _mark(self, task: Task, mark: ops.Frame) -> None:
        now = self._system.now
        frame = self._next(task, mark, now if task.released is None else task.released) if mark.begins else None
        self._periodic.pop(task, None)
        if mark.period_ns:
            self._periodic[task] = mark
        if frame and mark.period_ns and frame.number > 1:
            self._send(task, None)
            task.pending.extend((_Begin(frame), ops.Sleep(max(frame.release - now, 0))))
        else:
            self._send(task, frame)
        timing = _timing(frame.release, mark) if frame else NO_FRAME
        before, self._timings[task] = self._timings.get(task, NO_FRAME), timing
        if timing != before and not (frame and frame.release > now):
            self._scheduler.deadline_changed(task)

    def _timing(self, task: Task) -> Timing:
        """A new or woken thread is released for a frame if its next operation is the mark, so that is read early."""
        has_not_run = task.queued and task.released is not None and not task.left and task.awaited is None
        if self._looks_ahead and has_not_run and task not in self._periodic:
            mark = self._next_operation(task)
            is_mark = isinstance(mark, ops.Frame) and mark.begins
            # A later periodic mark ends the last frame only once it is carried out.
            if is_mark and not (mark.period_ns and (task, _name(task, mark)) in self._latest):
                self._timings[task] = _timing(cast(int, task.released), mark)
        return self._timings.get(task, NO_FRAME)

    def _next_operation(self, task: Task) -> Any:
        pending = task.pending
        if operations := _operations(pending):
            return operations[0]
        if not (pending and task in self._read_early and pending[0] is self._read_early[task]):
            try:
                self._read_early[task] = task.program.send(task.reply)
            except StopIteration:  # it ends once it has a core
                return None
            pending.insert(0, self._read_early[task])
            task.reply = None
        return pending[0]

    def _send(self, task: Task, frame: Frame | None) -> None:
        task.released = None
        for listener in self._listeners:
            listener(Framed(task.core or 0, task, frame, self._system.now))

    def _next(self, task: Task, mark: ops.Frame, ready: int) -> Frame:
        """Return the frame that a mark begins, for a thread that could have begun it at `ready`."""
        name = _name(task, mark)
        last, period = self._latest.get((task, name)), mark.period_ns

        if last is None or not period:
            frame = Frame(name, last.number + 1 if last else 1, ready, mark.deadline_ns)
        else:
            periods = max(-((last.release - ready) // period), 1)
            if periods > _MOST_SKIPPED:
                raise InputError(
                    f"Thread {task.name!r} overran its period of {exact_time(period)} more than {_MOST_SKIPPED:,} "
                    "times over. Check the units of the period and of the work."
                )
            *skipped, frame = (
                Frame(name, last.number + n, last.release + n * period, mark.deadline_ns) for n in range(1, periods + 1)
            )
            for each in skipped:
                for listener in self._skip_listeners:
                    listener(Skipped(task, each))
        self._latest[task, name] = frame
        return frame

    def is_at_mark(self, task: Task) -> bool:
        """Once a run is cut off, tell whether a thread has done a frame's last work at that very instant."""
        is_running = task.core is not None and self._system.running[task.core] is task
        if not is_running or task.left or task.pending or task.released is not None:
            return False
        return isinstance(self._next_operation(task), ops.Frame | None)

    def unmarked(self, task: Task, end: int) -> Frame | None:
        """Once a run is cut off, return the frame that a thread was released for and could not get to begin.

        It also tells of the periods that a thread has skipped since its last mark.
        """
        if begin := next((step for step in task.pending if isinstance(step, _Begin)), None):
            if begin.frame.release >= end:
                return None
            self._next(task, self._periodic[task], end)
            return begin.frame
        if task in self._periodic:
            self._next(task, self._periodic[task], end)
        elif task.awaited is None and task.released is not None and task.released < end:
            ahead = islice(chain(_operations(task.pending), task.program), _LOOK_AHEAD)  # none of it is carried out
            mark = next((step for step in ahead if not isinstance(step, ops.Lock | ops.Unlock)), None)
            if isinstance(mark, ops.Frame) and mark.begins:
                frame = self._next(task, mark, task.released)
                if mark.period_ns and frame.release < end:
                    self._next(task, mark, end)
                return frame if frame.release < end else None
        return None
