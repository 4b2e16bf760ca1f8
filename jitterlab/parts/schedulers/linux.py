"""What the two Linux schedulers share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

from pydantic import Field

from jitterlab.base.config import Count, Number, PositiveTime
from jitterlab.engine.rules import NO_MOVES, Rule
from jitterlab.engine.task import Task
from jitterlab.parts.schedulers.balancing import Balancer, RunQueue
from jitterlab.parts.schedulers.scheduler import Scheduler

Imbalance = Annotated[Number, Field(ge=1)]
_MOST_CORES_THAT_SCALE = 8


class LinuxScheduler(Scheduler):
    """Keeps one of its `run_queues` for each core, and balances them. A task's `state` is its `SchedEntity`."""

    tick: PositiveTime = "1ms"
    scale_with_cores: bool = True
    balance_interval: PositiveTime = "1ms"
    busy_factor: Count = 16
    imbalance: Imbalance = 1.17
    active_push: bool = True

    def key_rules(self) -> Iterable[Rule]:
        balancing = "balance_interval busy_factor imbalance active_push"
        return [
            *super().key_rules(),
            Rule(LinuxScheduler, balancing, lambda _, facts: facts.nothing_moves, NO_MOVES),
            Rule(LinuxScheduler, "scale_with_cores", lambda _, facts: facts.board.cores_per_node == 1, "on one core."),
        ]

    def _balance(self, queues: Sequence[RunQueue], move: Callable[[Task, int, int], None], *, by_span: bool) -> None:
        self._balancer = Balancer(self.system, queues, self, move, by_span=by_span)

    def affinity_changed(self, task: Task) -> None:
        if len(task.cores) > 1:
            self._balancer.unpinned()

    def _scaling_factor(self, *, capped: bool = True) -> int:
        """Return what Linux multiplies its slices by: 1 + floor(log2(cores)). Later kernels count 8 cores at most."""
        cores = self.system.cores_per_node if self.scale_with_cores else 1
        return (min(cores, _MOST_CORES_THAT_SCALE) if capped else cores).bit_length()
