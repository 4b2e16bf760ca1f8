"""Phases that end in a barrier which costs nothing."""

from collections.abc import Callable

from jitterlab.base.compiled import kernel
from jitterlab.cluster.team import Partition, ThreadTeam
from jitterlab.cluster.work import STEPS_A_CALL, TILE, Work, add_phase
from jitterlab.noise.emitters import NEVER, Emitters
from jitterlab.noise.timeline import Cursors, stretch


@kernel
def _run_phases(
    work: Work, noise: Emitters, cursors: Cursors, part: Partition, ranks: int, phases: tuple[int, int], now: int
) -> int:
    last_rank = min(part.end, ranks)
    for phase in range(*phases):
        latest = now
        for first in range(part.first, last_rank, TILE):
            count = min(TILE, last_rank - first)
            starts, ends = part.scratch[0, :count], part.scratch[1, :count]
            for place in range(count):
                starts[place] = now
            add_phase(work, noise, first, phase, starts, ends, part.stolen)
            stretch(noise, cursors, first, starts, ends, part.stolen, NEVER)
            for place in range(count):
                latest = max(latest, ends[place])
        now = latest
    return now


def run_lockstep(
    work: Work,
    noise: Emitters,
    team: ThreadTeam,
    ranks: int,
    phases: int,
    report: Callable[[float], None],
    detours: int = 0,
) -> int:
    """Return the run time. `report` hears what part is done, more often the more `detours` a rank has a phase."""
    now, at_once = 0, max(STEPS_A_CALL // (8 + detours) // ranks, 1) if len(team.partitions) == 1 else 1
    for first in range(0, phases, at_once):
        span = first, min(first + at_once, phases)
        now = max(team.each(lambda part: _run_phases(work, noise, team.cursors, part, ranks, span, now)))  # noqa: B023
        report(span[1] / phases)
    return now
