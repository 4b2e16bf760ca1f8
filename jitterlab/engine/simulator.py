"""Build one run of a board, run its SimPy processes, and gather what they did."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice

import numpy as np
import simpy
from simpy.core import StopSimulation

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError, JitterlabError, shown
from jitterlab.base.kinds import has_plug_in
from jitterlab.base.limits import MAX_THREADS, MAX_TIME_NS
from jitterlab.base.plug_ins import naming_plug_ins, watchdog
from jitterlab.base.streams import Streams
from jitterlab.base.units import exact_time, format_time
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import END_RANK, PAUSE_RANK, SCHEDULER_RANK, Alarm, CoreAlarms, Environment, Process
from jitterlab.engine.core import Core
from jitterlab.engine.events import Events
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.report import Outcome
from jitterlab.engine.run import Run
from jitterlab.engine.task import Task
from jitterlab.engine.threads import SYSTEM_CALL, Threads
from jitterlab.engine.waits import SLEEP
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.timeline import Cursors, detours_of, rewind
from jitterlab.workloads.context import Context
from jitterlab.workloads.ops import Thread

_PATIENCE_NS = 10 * 10**9
_LONGEST_HOLD_NS = 3600 * 10**9  # for which a part may keep the whole program blocked
_REPORTS, _SHORTEST_REPORT_NS = 1000, 100_000


class Simulator(Run):
    """A run, with the means to drive it. It is made at time zero, with its parts attached and its threads started."""

    def __init__(
        self,
        board: Board,
        noise: NoiseModel,
        streams: Streams,
        *,
        ideal: bool = False,
        paced: bool = False,
        observers: Iterable[Callable[["Simulator"], object]] = (),
    ) -> None:
        """`observers` are called with the run before any part is, to listen. `paced` lets speeds change."""
        env, events, emitters = Environment(), Events(), noise.emitters(streams)
        super().__init__(env, board, noise, streams, Threads(env, board, emitters, events, ideal), ideal)
        self.threads.delays.add_to_calls(noise, streams)
        self._ended_at: int | None = None
        self.failed = False  # whether an error cut an instant short
        self.at_end: list[Callable[[], object]] = []  # called once the whole ledger is booked
        self._has_plug_in = has_plug_in([board.workload, *board.parts.values()])

        keys = [key for key in board.parts if self._takes(key)]
        with naming_plug_ins():
            for key in () if ideal else keys:
                board.parts[key].calibrate_for(board)
        build: Callable[..., Core] = Core
        if paced or any(board.parts[key].varies_pace for key in keys):
            is_work = [account == ledger.WORK for account in range(ledger.FIRST_SOURCE)]
            build = partial(PacedCore, is_paced=is_work + noise.is_kernel_delay)
        alarms, cursors = CoreAlarms(env, board.cores), Cursors.allocate(emitters, board.cores)
        rewind(emitters, cursors, 0, board.cores)
        for number in range(board.cores):
            detours = detours_of(emitters, cursors, number)
            if board.warm_up_ns:
                detours = _postponed(detours, board.warm_up_ns)
            self.cores.append(build(env, alarms, number, self.system, detours, len(noise.names), events=events))

        with self._guarded():
            for observe in observers:
                observe(self)
            for key in keys:
                self._attach(key)
            self._start_workload()
        end = self.threads.finished
        if (duration := board.workload.duration) is None:
            env.process(_watch_for_starvation(env, self.tasks))
        else:
            end |= Alarm(env, int(duration), END_RANK)
        end.callbacks.append(self._end)

    @property
    def ended(self) -> bool:
        """Whether the workload is over."""
        return self._ended_at is not None

    def proceed(self, until: int | None = None, stop: Callable[[], object] | None = None) -> None:
        """Run to the end, or until all that is due at the time `until` has happened, or an instant ends in `stop`."""
        if self.failed:
            raise JitterlabError("This run was cut off by an error, and cannot go on. Start another.")
        env = self.env
        with self._guarded(), _rare_garbage_collection():
            while not self.ended:
                if until is not None and env.peek() > until:
                    if self.now >= until:
                        break
                    Alarm(env, until - self.now, PAUSE_RANK)
                instant, self.failed = env.peek(), True
                with suppress(StopSimulation):
                    if until is None and stop is None:
                        env.run()
                    while not self.ended and env.peek() == instant:
                        env.step()
                self.failed, self.threads.dispatcher.now = False, self.now
                if stop and stop():
                    break

    def report_progress(self, time_ns: int, report: Callable[[float], None]) -> None:
        """Tell `report` what part is done of a run that lasts about this long without stalls."""

        def reporting() -> Process:
            while self.now < MAX_TIME_NS:
                yield Alarm(self.env, max(max(time_ns, self.now) // _REPORTS, _SHORTEST_REPORT_NS), END_RANK)
                worked = max(core.ledger[ledger.WORK] for core in self.cores)
                report(min((self.now if self.board.workload.duration else worked) / time_ns, 1))

        self.env.process(reporting())

    def outcome(self) -> Outcome:
        """Run to the end, and return what the run did."""
        self.proceed()
        now, duration = self.now, self.board.workload.duration
        if now != self._ended_at:
            raise InputError("The clock was moved past the end of the run, by env.run or env.step. Use advance().")
        if duration is not None and now < duration:
            problem = f"{exact_time(duration)} outlasts the threads, which end at {format_time(now)}."
            raise ConfigError("workload.duration", f"{problem} Shorten or remove it.")
        for core in self.cores:
            core.book(now)
        while self.at_end:
            self.at_end.pop()()
        books = np.array([core.ledger for core in self.cores], np.int64)
        cpu: Counter[str] = Counter()
        for task in self.tasks:
            cpu[task.name] += task.cpu_ns
        work = sum(task.work_ns for task in self.tasks if not task.background)
        if (factor := self.board.work_factor) != 1:
            work = round(work / factor)  # as the workload states it, so that a faster clock gets more done
        with self._guarded():
            findings = {key: part.end_run(view) for key, (part, view) in [*self._attached.items()]}
        return Outcome(
            now,
            books[:, ledger.FIRST_SOURCE :].sum(axis=0, dtype=float),
            work,
            books,
            cpu,
            findings,
            any(task.background for task in self.tasks),
            self.threads.operations,
            frozenset(key for task in self.tasks for key in ("nice", "priority", "time_slice") if getattr(task, key)),
            self.metrics,
            dict(self.logs),
        )

    def _end(self, event: simpy.Event) -> None:
        self._ended_at = self.now
        StopSimulation.callback(event)

    def _guarded(self) -> ExitStack:
        guards = ExitStack()
        if self._has_plug_in:
            guards.enter_context(naming_plug_ins())
            guards.enter_context(watchdog(lambda: self.env.now, lambda: len(self.cores) + len(self.tasks)))
        return guards

    def _start_workload(self) -> None:
        workload, threads = self.board.workload, self.threads
        first = list(islice(workload.start(self.board.cores), MAX_THREADS + 1))  # the one too many is refused by name
        for thread in first:
            if not isinstance(thread, Thread):
                raise ConfigError("workload", f"start() gave {shown(thread)}. Give ops.Thread objects.")
        for index, (thread, node) in enumerate(zip(first, threads.nodes.deal(first), strict=True)):
            context = Context(thread.name, index, workload._owner(thread, index), self.streams, lambda: self.now)
            threads.start(thread, context, node=node)
        if all(task.background for task in self.tasks):
            raise ConfigError("workload", "there is no thread to measure. Start one that is not background.")


def _postponed(detours: Iterator[list[int]], start: int) -> Iterator[list[int]]:
    """Begin a core's timeline at `start`, in place of time zero."""
    for arrival, begin, end, source in detours:
        yield [start + max(arrival, 0), start + max(begin, 0), start + max(end, 0), source]


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """With many cores, alarms outlive Python's young collections and set off full ones, which find nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(max(usual[0], 1_000_000) if usual[0] else 0, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _watch_for_starvation(env: simpy.Environment, tasks: list[Task]) -> Process:
    """End in an error a run in which the scheduler, or a part, lets no foreground thread advance."""
    seen, patience = -1, _PATIENCE_NS
    while env.now < MAX_TIME_NS:
        yield Alarm(env, patience, SCHEDULER_RANK)
        foreground = [task for task in tasks if not task.background and not task.ended]
        progress = sum(task.cpu_ns for task in foreground)
        queued = [task for task in foreground if task.queued]
        running_or_asleep = any(not task.queued and (not task.blocked or task.asleep) for task in foreground)
        if queued and not running_or_asleep and progress == seen:
            raise InputError(
                f"Thread {queued[0].name!r} can run, but has had no core for {format_time(patience)}. Lower the "
                "priority of the background tasks, or make your scheduler wake a core when it takes a task."
            )
        held = [task for task in foreground if task.asleep and task.awaited not in (SLEEP, SYSTEM_CALL)]
        if held and progress == seen and patience > _LONGEST_HOLD_NS:
            raise InputError(
                f"Thread {held[0].name!r} waits for {held[0].awaited}, and no thread has run for "
                f"{format_time(patience)}. Make the part that blocked it call system.make_runnable."
            )
        seen = progress
        patience = patience if queued else 2 * patience
    raise InputError("The run has passed the limit of 36 years of simulated time. Check the workload's units.")
