"""Run scenarios, and keep what the study needs of each so that it can be resumed."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pandas as pd

import jitterlab as jl
from jitterlab.base import files
from jitterlab.display.result import make_folder
from jitterlab.experiments.identity import Describer, identity

Tables = dict[str, pd.DataFrame]


class Runner:
    """A sweep keeps only summaries, and this study needs tables. Each run's are one file, named by its scenario."""

    def __init__(self, store: files.PathLike | None, advance: Callable[[float], None]) -> None:
        self.ran = self.reused = 0
        self._folder = None if store is None else make_folder(store)
        self._advance = advance

    def simulate(self, scenario: jl.Scenario) -> Tables:
        """Return the tables `programs` and, with a policy, `placements`."""
        return self._tables(jl.simulate, scenario, ("programs", "placements"))

    def search(self, scenario: jl.Scenario) -> Tables:
        """Return the ranking of every fixed mapping."""
        return self._tables(jl.rank_mappings, scenario, ("mappings", "tasks"))

    def _tables(self, run: Callable[[jl.Scenario], jl.Result], scenario: jl.Scenario, names: tuple[str, ...]) -> Tables:
        path = self._folder and self._folder / f"{identity(Describer().describe([run, names, scenario]))}.json"
        columns: dict[str, Any] | None = None
        if path:
            with suppress(OSError, ValueError):  # a file that is missing or damaged is made again
                columns = json.loads(path.read_text(encoding="utf-8"))
        if isinstance(columns, dict) and names[0] in columns:
            self.reused += 1
        else:
            columns = {name: table.to_dict("list") for name, table in run(scenario).tables.items() if name in names}
            self.ran += 1
            if path:
                files.write_text(path, json.dumps(columns))
        self._advance(self.ran + self.reused)
        return {name: pd.DataFrame(table) for name, table in columns.items()}
