"""Means over the programs, ours and the paper's."""

import statistics
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from jitterlab.studies.schedtask import published
from jitterlab.studies.schedtask.runs import MAIN, UNSCALED, USUAL


def mean_gain(gains: Iterable[float]) -> float:
    """Return the geometric mean of the speed-ups, less one."""
    return statistics.geometric_mean(1 + gain for gain in gains) - 1


class Figures:
    """Looks up the study's runs. `varied` are the programs that ran in every setting.

    `programs` ran in the main comparison, and `single` of them have one thread. `longest` has the longest epochs.
    """

    def __init__(self, runs: pd.DataFrame, varied: Sequence[str]) -> None:
        self.runs, self.varied = runs, varied
        self._groups = {key: rows.set_index("program") for key, rows in runs.groupby(["setting", "technique"])}
        self.programs = list(self._groups[MAIN, "schedtask"].index)
        self.single = [name for name in self.programs if name in published.SINGLE_THREADED]
        self.longest = UNSCALED if UNSCALED in set(runs["setting"]) else MAIN

    def each(self, key: str, technique: str, setting: str | None = None) -> "pd.Series[float]":
        """Return a figure by program, in a setting or the main one."""
        return self._groups[setting or MAIN, technique][key]

    def mean(
        self, key: str, technique: str, setting: str | None = None, programs: Sequence[str] | None = None
    ) -> float:
        """Return a figure's mean, which for a gain is geometric, over some programs or all that ran."""
        values = self.each(key, technique, setting)
        values = values if programs is None else values[list(programs)]
        return mean_gain(values) if key.endswith("gain") else float(values.mean())

    def across(self, key: str, technique: str, setting: str = USUAL) -> float:
        """Return a mean that can be compared between settings and variants."""
        return self.mean(key, technique, setting, self.varied)

    def published(self, gains: Mapping[str, float]) -> float:
        """Return the mean of a published row, over the same programs as `across`."""
        return mean_gain(gains[program] for program in self.varied)

    def rank(self, key: str, setting: str, programs: Sequence[str] | None = None) -> int:
        """Return SchedTask's place among the five techniques."""
        means = {technique: self.mean(key, technique, setting, programs) for technique in published.TECHNIQUES}
        return 1 + sum(value > means["schedtask"] for value in means.values())
