"""What runs leave behind, and what a part makes of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.errors import InputError, shown
from jitterlab.display.charts import Chart
from jitterlab.engine.board import Board


def require_table_name(name: object) -> None:
    """Refuse a name that a saved file could not have."""
    if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
        raise InputError(f"{shown(name)} cannot name a table. Use letters, digits, hyphens and underscores.")


@dataclass(frozen=True)
class Outcome:
    """One run's figures, in nanoseconds. The array engine gives only the first two."""

    runtime: int
    stolen: NDArray[np.float64]  # by source, over all cores
    work: int = 0  # done by the threads that are not background
    ledger: NDArray[np.int64] | None = None  # by core and account
    cpu: dict[str, int] = field(default_factory=dict)  # by thread
    findings: dict[str, Any] = field(default_factory=dict)  # by part
    had_background: bool = False
    operations: int = 0  # of its threads
    task_keys: frozenset[str] = frozenset()  # which of nice, priority and time_slice some thread set
    metrics: dict[tuple[str, str], float] = field(default_factory=dict)  # by part and name
    logs: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # rows by table

    def brief(self) -> "Outcome":
        """Return only what a slowdown and the parts need."""
        return Outcome(self.runtime, np.zeros(0), self.work, findings=self.findings, operations=self.operations)


@dataclass(frozen=True)
class Runs:
    """The replications that a part reports on: their `numbers`, and each one's `noisy` and `ideal` outcome."""

    board: Board
    key: str
    numbers: Sequence[int]
    noisy: Sequence[Outcome]
    ideal: Sequence[Outcome]

    @property
    def findings(self) -> list[Any]:
        """What the part's `end_run` returned in each replication."""
        return [run.findings[self.key] for run in self.noisy]

    @property
    def ideal_findings(self) -> list[Any]:
        """The same of the ideal runs, for a part that is in them."""
        return [run.findings[self.key] for run in self.ideal]

    def of(self, kind: type[Any]) -> "Runs":
        """Return the same runs for another part, which is named by its class."""
        key = self.board.key_of(self.board.find(kind))  # type: ignore[arg-type]
        return Runs(self.board, key, self.numbers, self.noisy, self.ideal)


@dataclass
class Section:
    """What a part adds to a result, besides its keys of the summary.

    `headline` is a sentence that follows the slowdown, or with `leads` goes first where there is no noise. The terminal
    shows the keys in `fractions` as percentages, only names the tables in `details`, and leaves out `hidden` columns.
    """

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    charts: dict[str, Chart] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    headline: str = ""
    fractions: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    leads: bool = False
    # Charts with intervals are drawn last, from the tables once they allow for a recording's error.
    charts_of: Callable[[dict[str, pd.DataFrame]], dict[str, Chart]] = lambda tables: {}
