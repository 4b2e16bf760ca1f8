"""Which cores share a voltage and a clock."""

from collections.abc import Sequence
from typing import Literal

from jitterlab.base.config import ConfigError
from jitterlab.engine.board import Board
from jitterlab.parts.core_types.part import CoreType


def of(board: Board, key: str, shared_by: int | Literal["all", "type"]) -> list[Sequence[int]]:
    """Return the domains for the value of this key. Refuse those that could not have one clock."""
    types = [part for part in board.parts.values() if isinstance(part, CoreType)]
    if shared_by == "type":
        rest = sorted(set(range(board.cores)).difference(*(each.cores for each in types)))
        return [cores for cores in (rest, *(each.cores for each in types)) if cores]
    size = board.cores if shared_by == "all" else board.threads_per_core if shared_by == 1 else shared_by
    if board.cores % size:
        raise ConfigError(key, f'{size} does not divide the {board.cores:,} cores. Give one that does, or "all".')
    if size % board.threads_per_core:
        problem = f"siblings share a clock. Give a multiple of {board.threads_per_core}."
        raise board.conflict(key, "machine.smt.threads", problem)
    own_clocks = {core: each for each in types if each.clock(board) != 1 for core in each.cores}
    for core, own in {core // size: (core, own) for core, own in own_clocks.items()}.values():  # one of each domain
        for other in range(core - core % size, core - core % size + size):
            if other not in own_clocks or own_clocks[other].frequency != own.frequency:
                problem = f'cores {core} and {other} would share a clock, and differ in frequency. Give "type".'
                raise board.conflict(key, f"{board.key_of(own)}.frequency", problem)
    return [range(first, first + size) for first in range(0, board.cores, size)]
