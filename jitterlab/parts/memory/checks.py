"""What detailed memory would cost, told before it runs."""

from jitterlab.base.config import ConfigError
from jitterlab.base.units import counted
from jitterlab.engine.board import Board
from jitterlab.parts.memory.config import MemoryConfig

MAX_INSTRUCTIONS = 10**13  # of detailed memory over a whole simulation, which is days of work
_USUAL_RATE = 5 * 10**7  # of them in a second; only a message uses it


def detailed_instructions(memory: MemoryConfig, board: Board, time_ns: float) -> float:
    """Return about how many instructions detailed memory simulates in one run of this length, if nothing stalls."""
    demands = board.workload._demands(board.cores)
    each_cycle = sum(threads * busy_share / used.cpi for used, threads, busy_share in demands)
    each_cycle = min(each_cycle, board.cores / min((demand.references.cpi for demand in demands), default=1))
    if board.workload.kind in ("stand-in", "superfunctions"):
        each_cycle = board.cores
    each_cycle += board.cores * board.noise.mean_share / memory.kernel.cpi
    return float(each_cycle * time_ns * board.frequency / 1e9 / memory.sample)


def require_affordable(instructions: float, replications: int) -> None:
    """Refuse a simulation whose every run has so many `instructions` in detailed memory, if it would take days."""
    if (total := instructions * replications) > MAX_INSTRUCTIONS:
        raise ConfigError(
            "machine.memory.kind",
            f"detailed memory would simulate up to {total:.1e} instructions in {counted(replications, 'replication')}, "
            f"for about {total / _USUAL_RATE / 86_400:,.0f} days, and the limit is {MAX_INSTRUCTIONS:.0e}. "
            'Use "analytic", a `sample`, a shorter workload or fewer replications.',
        )
