"""Write the program of a plan as a GOAL schedule."""

from collections.abc import Callable

from jitterlab.base import files
from jitterlab.base.distributions import Constant
from jitterlab.base.errors import InputError
from jitterlab.cluster.collectives import collective, message_size
from jitterlab.cluster.goal.writer import blocks_of_phases, require_writable_size, write_goal
from jitterlab.simulation import report
from jitterlab.simulation.plan import Plan
from jitterlab.workloads.phases import Phases


def prepare_export(plan: Plan, path: files.PathLike) -> Callable[[], None]:
    """Refuse a program that cannot be written as GOAL text, or return what writes it."""
    files.require_writable(path, report.inputs(plan), option="--export-goal")
    workload, ranks, factor = plan.scenario.workload, plan.scenario._ranks, plan.board.work_factor
    if sized := plan.sized:
        if plan.fabric is None:
            raise InputError("A barrier that costs nothing cannot be written as GOAL. Give --network.")
        require_writable_size(sized.operations)
        return lambda: write_goal(path, ranks, sized.blocks(factor), plan.fabric)
    if not (isinstance(workload, Phases) and isinstance(workload.work, Constant) and plan.fabric):
        raise InputError("Only phases of constant work on a network can be written as GOAL. Give --work and --network.")
    pattern, size = (
        collective(workload.collective or "barrier", ranks),
        message_size(workload.collective, workload.size),
    )
    require_writable_size(workload.phases * (pattern.messages + ranks))
    works = [int(workload.work.value * factor + 0.5)] * workload.phases
    return lambda: write_goal(path, ranks, blocks_of_phases(pattern, ranks, lambda _: works, size))
