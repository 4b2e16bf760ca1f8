"""The five schedulers that specialise cores, as a scenario names them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, model_validator

from jitterlab.base.config import ConfigError, Count, Integer, PositiveTime, Time
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.units import parse_time
from jitterlab.engine.board import Board
from jitterlab.engine.rules import NO_CACHES, Rule
from jitterlab.parts.schedulers.scheduler import Scheduler
from jitterlab.workloads.profile import Fraction
from jitterlab.workloads.superfunctions.workload import SuperFunctions

if TYPE_CHECKING:
    from jitterlab.engine.system import System
    from jitterlab.parts.superfunctions.policy import Facilities, Policy

Amount = Annotated[Integer, Field(ge=0, le=10**9)]
_EPOCH = parse_time("3ms")
_MOST_EPOCHS = 10**7


class Technique(Scheduler):
    """A scheduler that places SuperFunctions. Its policy answers for it, and is made once the routines are known."""

    follows_affinity = False

    def needs_event_engine(self, board: Board) -> str | None:
        return "its scheduler places SuperFunctions"

    def check_board(self, board: Board) -> None:
        cores, workload = board.cores, board.workload
        if not isinstance(workload, SuperFunctions):
            problem = f"{self.kind} places SuperFunctions, and this workload has none."
            fix = 'Set workload.kind = "superfunctions", or use cfs.'
            raise board.conflict("scheduler.kind", "workload.kind", f"{problem} {fix}")
        if cores < 2:
            raise ConfigError("machine.cores", f"{self.kind} gives different code to different cores. Give 2 or more.")
        if (workload.duration or 0) > _MOST_EPOCHS * getattr(self, "epoch", MAX_TIME_NS):
            problem = f"the run would have more than the limit of {_MOST_EPOCHS:,} epochs."
            raise ConfigError("scheduler.epoch", f"{problem} Lengthen it.")
        super().check_board(board)

    def _policy(self, system: "System", facilities: "Facilities") -> "Policy":
        raise NotImplementedError


@register("schedtask")
class SchedTask(Technique):
    """Each `epoch`, cores go to the types of SuperFunction, unless the last two epochs' cosine reaches the `gate`.

    The overlap of two types comes from heatmaps of `heatmap_bits`, or with the `exact` ranking from their lines.
    TMigrate runs before each stint and TAlloc once an epoch, at one instruction a cycle. Heatmaps add to both.
    """

    epoch: PositiveTime = _EPOCH
    gate: Fraction = 0.98
    stealing: Literal["none", "same", "similar", "busiest"] = "similar"
    heatmap_bits: Annotated[Count, Field(le=2**16)] = 512
    ranking: Literal["heatmap", "exact"] = "heatmap"
    tmigrate_instructions: Amount = 0
    talloc_instructions: Amount = 0

    def key_rules(self) -> Iterable[Rule]:
        is_free = not (self.tmigrate_instructions or self.talloc_instructions)
        unranked = Rule(SchedTask, "ranking", lambda _, facts: is_free and facts.nobody_reads("profile"), NO_CACHES)
        return [*super().key_rules(), unranked]

    def _policy(self, system: "System", facilities: "Facilities") -> "Policy":
        from jitterlab.parts.superfunctions.tmigrate import TMigrate

        return TMigrate(self, system, facilities)


class Rival(Technique):
    """A technique that keeps Linux's scheduler, and spends `linux_cost` wherever that has to run."""

    linux_cost: Time = parse_time(0)


@register("selective-offload")
class SelectiveOffload(Rival):
    """Half of the cores run applications, and half the interrupts and the calls longer than `threshold` instructions.

    A thread keeps its application core during a call, until it blocks or its `time_slice` ends. With `overlap`,
    the next thread runs there meanwhile.
    """

    threshold: Amount = 100
    time_slice: PositiveTime = parse_time("10ms")
    overlap: bool = False

    def check_board(self, board: Board) -> None:
        if (cores := board.cores) % 2:
            problem = f"{self.kind} pairs each application core with an OS core, and {cores:,} is odd."
            raise ConfigError("machine.cores", f"{problem} Give twice the cores of the baseline.")
        super().check_board(board)

    def _policy(self, system: "System", facilities: "Facilities") -> "Policy":
        from jitterlab.parts.superfunctions.offloading import Offloading

        return Offloading(self, system, facilities)


@register("flexsc")
class FlexSc(Rival):
    """System calls have cores of their own, as many as the last epochs ask for."""

    epoch: PositiveTime = _EPOCH

    def reads_key(self, key: str) -> bool:
        return (key == "single_threaded" and self.linux_cost > 0) or super().reads_key(key)

    def _policy(self, system: "System", facilities: "Facilities") -> "Policy":
        from jitterlab.parts.superfunctions.regions import ExceptionLess

        return ExceptionLess(self, system, facilities)


@register("disaggregate-os")
class DisAggregateOs(Rival):
    """Each application and each subsystem's calls have cores of their own, as many as the last epochs ask for."""

    _keys_read = ("subsystem",)

    epoch: PositiveTime = _EPOCH

    def _policy(self, system: "System", facilities: "Facilities") -> "Policy":
        from jitterlab.parts.superfunctions.regions import Disaggregation

        return Disaggregation(self, system, facilities)


@register("slicc")
class Slicc(Rival):
    """A thread moves to a core whose i-cache has the last `matched` lines that it missed, or else to an idle one.

    It does so at any miss, once its own has had `fill_up` misses and `dilution` of its last `window` fetches missed.
    """

    fill_up: Amount = 256
    dilution: Annotated[Count, Field(le=1024)] = 10
    window: Annotated[Count, Field(le=10**9)] = 100
    matched: Annotated[Count, Field(le=8)] = 4
    time_slice: PositiveTime = parse_time("10ms")

    @model_validator(mode="after")
    def _check_dilution(self) -> Self:
        if self.dilution > self.window:
            problem = f"{self.dilution:,} misses cannot be among the window's {self.window:,} fetches."
            raise ConfigError("dilution", f"{problem} Lower it, or raise `window`.")
        return self

    def _policy(self, system: "System", facilities: "Facilities") -> "Policy":
        from jitterlab.parts.superfunctions.slicc import Collectives

        return Collectives(self, system, facilities)
