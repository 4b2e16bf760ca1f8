"""Hardware threads that share a physical core, and slow one another."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, Self, cast

from pydantic import BeforeValidator, Field, model_validator

from jitterlab.base.config import ConfigError, Integer, Number, Parsed, dotted
from jitterlab.base.kinds import Registry
from jitterlab.display.boxes import Box
from jitterlab.engine import ledger
from jitterlab.engine.board import Board, Domain
from jitterlab.engine.clock import Process
from jitterlab.engine.core import FOREVER, Core
from jitterlab.engine.events import Dispatched
from jitterlab.engine.paced_core import PacedCore
from jitterlab.engine.part import Cost, Part
from jitterlab.engine.rules import Facts, Rule
from jitterlab.engine.run import Run
from jitterlab.noise.model import THROTTLING
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.workloads.phases import Phases
from jitterlab.workloads.tasks import Tasks

_Speeds = Annotated[
    tuple[Annotated[Number, Field(ge=0.01, le=1)], ...],
    BeforeValidator(
        lambda value: value if isinstance(value, list | tuple) else [value], json_schema_input_type=float | list[float]
    ),
]


def _nothing_spins(_: object, facts: Facts) -> bool:
    return facts.workload_is(Tasks) or (type(facts.workload) is Phases and not facts.workload.spin)


class Smt(Part):
    """Each `threads` neighbouring cores are siblings on one physical core. Work goes at `speed` beside a busy sibling.

    A list gives the speed beside one busy sibling, two, and so on. A sibling is busy unless it is idle or throttled,
    so also in a detour. Spinning counts if `spin_is_busy`.
    """

    registry: ClassVar[Registry] = Registry("SMT model")
    _has_plain_kind = True
    exclusive_role = "SMT model"
    in_ideal_run = True
    draws_at_random = False

    threads: Annotated[Integer, Field(ge=2, le=64)] = 2
    speed: Parsed[_Speeds]
    spin_is_busy: bool = True

    @model_validator(mode="after")
    def _check_speeds(self) -> Self:
        if len(self.speed) not in (1, self.threads - 1):
            problem = f"{len(self.speed)} speeds do not fit {self.threads} threads."
            raise ConfigError("speed", f"{problem} Give one, or one for each number of busy siblings.")
        return self

    def speed_beside(self, busy: int) -> float:
        """Return a thread's speed beside this many busy siblings, over its speed alone."""
        return self.speed[min(busy, len(self.speed)) - 1] if busy else 1.0

    def core_domains(self, cores: int) -> Iterable[Domain]:
        return [Domain("threads", self.threads, is_one_core=True)]

    def check_board(self, board: Board) -> None:
        key, memory = f"{board.key_of(self)}.threads", board.find(MemoryConfig)
        if board.cores_per_node % self.threads:
            raise board.conflict(key, "cluster.cores_per_node", "a node has whole cores. Make one divide the other.")
        for name, cache in memory.caches.items() if memory else ():
            if cache.sharers(board.cores) % self.threads:
                problem = f"siblings share all their caches. Give {self.threads} for a cache of one physical core."
                raise board.conflict(dotted("machine", "memory", "caches", name, "shared_by"), key, problem)

    def needs_event_engine(self, board: Board) -> str | None:
        return "it has SMT siblings"

    def estimate_cost(self, board: Board, run_ns: float) -> Cost:
        return Cost(2 * board.cores * run_ns / 1e9 * board.noise.rate_hz)

    def reads_key(self, key: str) -> bool:
        return key == "spin" and self.spin_is_busy

    def key_rules(self) -> Iterable[Rule]:
        return [Rule(Smt, "spin_is_busy", _nothing_spins, "while no thread spins.")]

    def describe_boxes(self, board: Board) -> Iterable[Box]:
        speeds = ", ".join(f"{speed:g}" for speed in self.speed)
        return [Box("SMT core", [f"speed x{speeds} if shared"], shared_by=self.threads, level=0.5)]

    def attach(self, run: Run) -> None:
        self._has_job = [False] * len(run.cores)
        self._busy = [False] * len(run.cores)
        self._in_detour = [False] * len(run.cores)
        resting = (ledger.IDLE,) if self.spin_is_busy else (ledger.IDLE, ledger.SPIN)

        def dispatched(event: Dispatched) -> None:
            self._has_job[event.core] = has_job = event.account not in resting
            if not self._in_detour[event.core]:
                self._mark(run, event.core, has_job)

        run.listen(Dispatched, dispatched)
        for paced in cast(list[PacedCore], run.cores) if run.board.find(MemoryConfig) else ():
            paced.has_siblings = True
        for core in run.cores if run.noise.names else ():
            run.env.process(self._follow_detours(run, core))

    def _follow_detours(self, run: Run, core: Core) -> Process:
        """A core tells of a detour only once it is over, and its siblings must slow down as it begins."""
        number, is_code = core.number, [cause != THROTTLING for cause in run.noise.causes]
        for _, begin, end, source in core.detours_ahead():
            if begin > run.now:
                self._in_detour[number] = False
                self._mark(run, number, self._has_job[number])
                if begin >= FOREVER:
                    return
                yield run.env.timeout(begin - run.now)
            if end > run.now:
                self._in_detour[number] = True
                self._mark(run, number, is_code[source])
                yield run.env.timeout(end - run.now)

    def _mark(self, run: Run, core: int, busy: bool) -> None:
        if busy != self._busy[core]:
            self._busy[core], first = busy, core - core % self.threads
            flags = self._busy[first : first + self.threads]
            for sibling, own in enumerate(flags, first):
                if sibling != core:
                    run.set_speed(sibling, self.speed_beside(sum(flags) - own), clock=False)
