"""What one run of either engine gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.simulation.unseen import Limits


@dataclass(frozen=True)
class Outcome:
    """One run's figures, in nanoseconds. The array engine gives only the first two."""

    runtime: int
    stolen: NDArray[np.float64]  # by source, over all cores
    work: int = 0  # done by the threads that are not background
    ledger: NDArray[np.int64] | None = None  # by core and account
    cpu: dict[str, int] = field(default_factory=dict)  # by thread
    findings: dict[str, Any] = field(default_factory=dict)  # by feature
    had_background: bool = False
    operations: int = 0  # of its threads

    def brief(self) -> "Outcome":
        """Return only what a slowdown and the features need."""
        return Outcome(self.runtime, np.zeros(0), self.work, findings=self.findings, operations=self.operations)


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
    on_events: "Runs | None" = None  # the first few, if they alone were run on the event engine
