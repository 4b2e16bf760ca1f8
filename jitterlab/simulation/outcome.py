"""A scenario's runs, with those of its variants and on halves of its recordings."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from jitterlab.engine import report
from jitterlab.engine.board import Board
from jitterlab.engine.report import Outcome
from jitterlab.simulation.unseen import Limits


@dataclass(frozen=True)
class Runs:
    """A scenario's runs. Every list has an entry for each replication."""

    numbers: list[int]
    noisy: list[Outcome]
    ideal: list[Outcome]
    variants: dict[tuple[str, str], "Runs"] = field(default_factory=dict)  # by "source" or "remedy", and name
    variant_limits: dict[tuple[str, str], Limits] = field(default_factory=dict)
    halves: list["Runs"] = field(default_factory=list)  # on halves of the recordings: pairs in time, then in units
    unit_weight: float = 0.0  # of the pairs in units
    block_shares: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))  # as in `Sample`
    widening: float | None = None  # the factor on Student's intervals where there are recordings but no halves
    guesses: list["Runs"] = field(default_factory=list)  # the first few, for other extrapolations of the program
    on_events: "Runs | None" = None  # the first few, if they alone were run on the event engine

    def of_part(self, board: Board, key: str) -> report.Runs:
        """Return them as a part sees them."""
        return report.Runs(board, key, self.numbers, self.noisy, self.ideal)
