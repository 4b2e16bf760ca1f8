"""One run of a program on ranks: in step, as loops over all of them, or operation by operation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.base.streams import Streams
from jitterlab.base.threads import host_threads, thread_map
from jitterlab.cluster.fabric import Fabric
from jitterlab.cluster.goal import default_rules, loggopsim_rules
from jitterlab.cluster.goal.graph import Operations
from jitterlab.cluster.goal.loggopsim_noise import trace_of
from jitterlab.cluster.lockstep import run_lockstep
from jitterlab.cluster.messages import Messaging
from jitterlab.cluster.team import RANKS_A_THREAD, ThreadTeam
from jitterlab.cluster.work import Work
from jitterlab.noise.model import NoiseModel
from jitterlab.noise.timeline import Accounts, Times

Report = Callable[[float], None]  # hears what part is done
_RANKS_AT_ONCE, _OPERATIONS_AT_ONCE = 2**20, 2**25  # runs side by side each have their own state


class Finish(NamedTuple):
    """When each rank finished, what each source stole, and all ranks' time in each call, as far as those are known."""

    ranks: Times
    stolen: Accounts
    calls: Accounts


class InStep(NamedTuple):
    """`phases` of work, which end in the `messaging` or else in a barrier that costs nothing.

    `work` takes a replication's streams and a factor on its length, and `phase_ns` is a rank's mean work in a phase.
    """

    work: Callable[[Streams, float], Work]
    messaging: Messaging | None
    ranks: int
    phases: int
    phase_ns: float
    calls: int = 0

    @property
    def threads(self) -> int:
        """The host's threads that one run takes."""
        return max(min(host_threads(), self.ranks // RANKS_A_THREAD), 1)

    @property
    def side_by_side(self) -> int:
        """How many runs to make at once."""
        return min(host_threads() // self.threads, _RANKS_AT_ONCE // self.ranks)

    def run(self, noise: NoiseModel, streams: Streams, work_factor: float, report: Report) -> Finish:
        work, emitters = self.work(streams, work_factor), noise.emitters(streams)
        detours = int(self.phase_ns / 1e9 * noise.rate_hz)
        with thread_map(self.threads) as mapper:
            calls = self.calls if self.messaging else 0
            team = ThreadTeam(emitters, noise.cores, len(noise.names), self.threads, mapper, calls)
            if self.messaging:
                finish = self.messaging.run(work, emitters, team, self.phases, report, detours)
            else:
                finish = np.array([run_lockstep(work, emitters, team, self.ranks, self.phases, report, detours)])
            stolen = team.stolen_by(min(int(finish.max()), MAX_TIME_NS))
        return Finish(finish, stolen, np.sum([part.spent for part in team.partitions], axis=0))


class Scheduled(NamedTuple):
    """Any operations on a network, under jitterlab's `rules` or LogGOPSim's."""

    operations: Operations
    fabric: Fabric
    rules: str = "default"

    @property
    def side_by_side(self) -> int:
        """How many runs to make at once."""
        return min(host_threads(), _OPERATIONS_AT_ONCE // (len(self.operations.graph.operations) + 1))

    def run(self, noise: NoiseModel, streams: Streams, work_factor: float, report: Report) -> Finish:
        if self.rules == "default":
            emitters = noise.emitters(streams)
            return Finish(*default_rules.run(self.operations, self.fabric, emitters, len(noise.names), work_factor))
        trace = trace_of(noise, streams, self.operations.graph.cpus)
        finish = loggopsim_rules.run(self.operations, self.fabric.between_nodes, trace)
        return Finish(finish, np.full(len(noise.names), np.nan), np.zeros(0))
