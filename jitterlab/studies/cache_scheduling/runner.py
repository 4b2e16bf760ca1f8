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
_KEPT = ("programs", "placements")


class Runner:
    """A sweep keeps only summaries, and this study needs tables. Each run's are one file, named by its scenario."""

    def __init__(self, store: files.PathLike | None = None, advance: Callable[[float], None] | None = None) -> None:
        self.ran = self.reused = 0
        self._folder = None if store is None else make_folder(store)
        self._advance, self._describer = advance, Describer()

    def simulate(self, scenario: jl.Scenario) -> Tables:
        """Return the tables `programs` and, with a policy, `placements`."""
        path = self._folder and self._folder / f"{identity(self._describer.describe([jl.simulate, scenario]))}.json"
        columns: dict[str, Any] | None = None
        if path:
            with suppress(OSError, ValueError):  # a file that is missing or damaged is made again
                columns = json.loads(path.read_text(encoding="utf-8"))
        if isinstance(columns, dict) and _KEPT[0] in columns:
            self.reused += 1
        else:
            tables = jl.simulate(scenario).tables
            columns = {name: table.to_dict("list") for name, table in tables.items() if name in _KEPT}
            self.ran += 1
            if path:
                self._describer.require_unchanged(self._describer.files)
                files.write_text(path, json.dumps(columns))
        if self._advance:
            self._advance(self.ran + self.reused)
        return {name: pd.DataFrame(table) for name, table in columns.items()}
