"""`Run`: one replication, as a part sees it."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import MAX_LOGGED_ROWS
from jitterlab.base.streams import Streams
from jitterlab.display.export import jsonable
from jitterlab.engine import ledger
from jitterlab.engine.board import Board
from jitterlab.engine.clock import Environment
from jitterlab.engine.core import Core, CoreTimes
from jitterlab.engine.events import Events, Occupied
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.report import require_table_name
from jitterlab.engine.system import System
from jitterlab.engine.task import Task
from jitterlab.engine.threads import Threads
from jitterlab.noise.model import NoiseModel
from jitterlab.workloads.context import Context
from jitterlab.workloads.ops import Thread
from jitterlab.workloads.tasks import named_owner

_Kind = TypeVar("_Kind")
_OWN_COLUMNS = ("time_ns", "replication", "part")
_CPU = (ledger.WORK, ledger.SPIN, ledger.STALL)  # the accounts of a task's own time


def _as_it_is(value: object) -> object:
    if isinstance(value, int | float | np.number):
        return value
    plain = jsonable(value)
    return plain.encode(errors="backslashreplace").decode() if isinstance(plain, str) else plain


class Run:
    """One replication: SimPy's `env`, in nanoseconds, the `cores`, the `tasks`, and the `system` that schedulers see.

    Each part has its own view of it, in which `key` is that part's key. In the `ideal` run there is no noise.
    """

    def __init__(
        self, env: Environment, board: Board, noise: NoiseModel, streams: Streams, threads: Threads, ideal: bool
    ) -> None:
        self.env, self.board, self.noise, self.streams, self.threads = env, board, noise, streams, threads
        self.ideal = ideal
        self.key = "run"
        self.replication = streams.replication
        self.events: Events = threads.events
        self.cores: list[Core] = threads.dispatcher.hardware
        self.tasks: list[Task] = threads.tasks
        self.system: System = threads.dispatcher
        self.metrics: dict[tuple[str, str], float] = {}
        self.logs: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
        self._attached: dict[str, tuple[Any, Run]] = {}

    @property
    def now(self) -> int:
        """The simulated time, in nanoseconds."""
        return int(self.env.now)

    @cached_property
    def accounts(self) -> list[str]:
        """The names of the ledger's accounts, which events give by number."""
        return ledger.account_names(self.noise.names)

    @cached_property
    def rng(self) -> np.random.Generator:
        """The part's own random numbers. They follow from the seed, the replication and its key alone."""
        return np.random.default_rng(self.streams.key(f"part\0{self.key}") % 2**64)

    def part(self, kind: type[_Kind]) -> _Kind | None:
        """Return this run's copy of the first part of a class, once it has attached, or None if there is none."""
        for key, part in self.board.parts.items():
            if isinstance(part, kind) and (key in self._attached or self._takes(key)):
                return self._attach(key)  # type: ignore[no-any-return]
        return None

    def listen(self, event_type: type[_Kind], listener: Callable[[_Kind], object]) -> None:
        """Call `listener` with each event of a type of `jl.events`, or of your own. Listening changes no result."""
        if not (isinstance(event_type, type) and callable(listener)):
            raise InputError("listen() takes a type of event and a function, as in listen(jl.events.Switched, print).")
        self.events.listeners(event_type).append(listener)

    def send(self, event: object) -> None:
        """Hand an event of your own type to the parts that listen for it."""
        self.events.send(event)

    def metric(self, name: str, value: float) -> None:
        """Set a figure of this run. Its last value counts, and the summary has its mean over the replications."""
        if not (isinstance(name, str) and name and isinstance(value, Real | np.bool_)):
            raise InputError(f"metric() takes a name and a number, and was given {shown(name)} and {shown(value)}.")
        self.metrics[self.key, name] = float(value)

    def log(self, table: str, /, **row: object) -> None:
        """Add a row to a table of the result, which also gets its `time_ns` and `replication`.

        A list or a dict is copied, and an object such as a task becomes its text, so that a row says what was so then.
        """
        require_table_name(table)
        if taken := row.keys() & _OWN_COLUMNS:
            raise InputError(f"Each row of {table} gets its {taken.pop()} by itself. Give your column another name.")
        rows = self.logs[table]
        if len(rows) >= MAX_LOGGED_ROWS:
            raise InputError(f"The table {table} passes the limit of {MAX_LOGGED_ROWS:,} rows a run. Log less often.")
        rows.append({"time_ns": self.now, "part": self.key} | {key: _as_it_is(value) for key, value in row.items()})

    def set_speed(
        self, core: int | Core, factor: float, *, stall_ns: int = 0, clock: bool = True, cpi: float = 1.0
    ) -> None:
        """Multiply a core's speed by `factor`, in place of this part's earlier one. Different parts' factors multiply.

        The core first stalls for `stall_ns`. Without `clock`, its frequency stays, and only its work is affected.
        Its work also takes `cpi` times as many cycles.
        """
        if not isinstance(core, PacedCore):
            if not isinstance(core, Core) and core not in range(len(self.cores)):
                raise InputError(f"There is no core {shown(core)}. Give numbers from 0 to {len(self.cores) - 1}.")
            core = core if isinstance(core, Core) else self.cores[core]
            if not isinstance(core, PacedCore):
                raise InputError("This run's cores keep one speed. Set varies_pace = True in the class of the part.")
        for each in (factor, cpi):
            if not ((type(each) is float or isinstance(each, Real)) and 1e-6 <= each <= 1e6):  # Real alone is slow
                raise InputError(f"{shown(each)} is not a factor of a core's speed. Give one above zero, such as 0.5.")
        if not isinstance(stall_ns, int) or stall_ns < 0:
            raise InputError(f"{shown(stall_ns)} is not a stall. Give whole nanoseconds, 0 or more.")
        factor = float(factor)
        core.scale(self.key, int(self.env.now), factor / float(cpi), factor if clock else 1.0, int(stall_ns))

    def start_thread(self, thread: Thread) -> None:
        """Start a thread now. One that is `background` is interference, as a daemon is."""
        if not isinstance(thread, Thread):
            raise InputError(f"start_thread() was given {shown(thread)}. Give it an ops.Thread.")
        if not thread.background and (part := self.board.parts.get(self.key)) and not part.in_ideal_run:
            raise InputError(
                f"Thread {thread.name!r} would count as the program's own work, which the ideal run lacks. "
                "Give it background=True, or set in_ideal_run = True in the class of the part."
            )
        context = Context(thread.name, 0, named_owner(f"{self.key}\0{thread.name}"), self.streams, lambda: self.now)
        self.threads.start(thread, context, node=self.threads.nodes.of_child(thread, 0))

    def handle(self, operation: type[_Kind], handler: Callable[[Task, _Kind], object]) -> None:
        """Call `handler(task, it)` whenever a thread yields an object of this type, which so is an operation.

        It takes no time itself. It may leave other operations in `task.pending`, or call `task.block`.
        """
        if operation in self.threads.handlers:
            raise InputError(f"{operation.__name__} has a handler already. Give each part its own type of operation.")
        self.threads.handlers[operation] = handler

    def task(self, name: str) -> Task:
        """Return the first task of this name."""
        for task in self.tasks:
            if task.name == name:
                return task
        raise InputError(f"There is no task {shown(name)}. {suggest(name, (t.name for t in self.tasks), 'tasks')}")

    def counters(self, name: str = "cores") -> pd.DataFrame:
        """Return the counts so far of the "cores", "sources" or "tasks", or one of a part's tables, such as "caches".

        The index says whose they are and every column is a number, so `later - earlier` is what happened between.
        Reading them changes no result.
        """
        own = {"cores": self._core_counters, "sources": self._source_counters, "tasks": self._task_counters}
        if name in own:
            return own[name]()
        tables = {
            key: table for part, view in self._attached.values() for key, table in part.read_counters(view).items()
        }
        if name not in tables:
            raise InputError(f"There are no counters {shown(name)}. {suggest(name, [*own, *tables], 'counters')}")
        return tables[name]  # type: ignore[no-any-return]

    def _core_counters(self) -> pd.DataFrame:
        return pd.DataFrame([core.times for core in self.cores], columns=[*CoreTimes._fields]).rename_axis("core")

    def _source_counters(self) -> pd.DataFrame:
        stolen = np.sum([core.current_ledger()[ledger.FIRST_SOURCE :] for core in self.cores], axis=0, dtype=np.int64)
        return pd.DataFrame({"stolen_ns": stolen}, pd.Index(self.noise.names, name="source"))

    def _task_counters(self) -> pd.DataFrame:
        cpu = {task: task.cpu_ns for task in self.tasks}
        for core, task in zip(self.cores, self.system.running, strict=True):
            if task in cpu:  # an interrupt's handler is none of the run's tasks
                spans: list[Occupied] = []
                core.current_ledger(spans.append)
                cpu[task] += sum(
                    end - start for _, account, name, start, end in spans if account in _CPU and name == task.name
                )
        index = pd.MultiIndex.from_arrays([[task.name for task in cpu], range(len(cpu))], names=["task", "number"])
        return pd.DataFrame({"cpu_ns": [*cpu.values()]}, index)

    def _takes(self, key: str) -> bool:
        return bool(self.board.parts[key].in_ideal_run or not self.ideal)

    def _attach(self, key: str) -> Any:
        if key not in self._attached:
            own, view = self.board.parts[key].copy_for_run(), Run.__new__(Run)  # a part cannot drive the run
            vars(view).update(vars(self), key=key)
            vars(view).pop("rng", None)
            self._attached[key] = own, view
            if own.attach(view) is not None:
                raise InputError(
                    f"{key}: {type(own).__name__}.attach() must neither yield nor return. Put the loop in a method of "
                    "its own, and start it with run.env.process(self.loop(run))."
                )
        return self._attached[key][0]

    def __repr__(self) -> str:
        return f"<Run {self.replication} at {self.now:,} ns>"
