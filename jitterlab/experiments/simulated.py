"""The treatments of a scenario: checked, identified, and run one replication at a time."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from jitterlab.base import version
from jitterlab.base.config import Config, ConfigError, dotted, paths_relative_to, split_path
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.intervals import bound_names
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.base.source import LOADED
from jitterlab.engine.report import Outcome
from jitterlab.experiments.identity import Describer, identity
from jitterlab.experiments.store import Trial
from jitterlab.experiments.treatments import Treatments, level_text
from jitterlab.noise.replay import Bursts, Replay
from jitterlab.noise.sources import NoiseSource
from jitterlab.recordings.recording import Recording, digests
from jitterlab.simulation.caveats import of_program
from jitterlab.simulation.figures import summarise
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.replications import replicate, runs_a_trial
from jitterlab.simulation.scenario import Scenario
from jitterlab.simulation.unused_keys import of_scenario
from jitterlab.workloads.replay.workload import ProgramReplay

_MOST_IDEALS_KEPT = 100
_THIS_FILE = "experiments/simulated.py"


def loaded_code() -> str:
    """Return the version, with a digest of the code and data that this process runs trials with."""
    return f"{version.__version__}+{LOADED.digest(_THIS_FILE)}"


class _Reduced(NoiseSource):
    """A plug-in source as it reduced, so that a worker needs neither its code nor its files."""

    parts: tuple[Any, ...]

    def reduce(self) -> list[NoiseSource]:
        return list(self.parts)


class Simulated:
    """Making one validates every treatment. Recordings are read once, so later edits cannot reach a trial."""

    def __init__(self, base: Scenario, treatments: Treatments, seed: int, folder: Path) -> None:
        if "replications" in treatments.factors:
            raise ConfigError(dotted("factors", "replications"), "this is no factor. Set it above the factors.")
        self._base = _with_one_program(base, treatments.factors).update({"seed": seed, "replications": 1})
        self._treatments, self._folder = treatments, folder
        # A level that is a whole table is set first, so that it cannot undo a factor inside it.
        self._order = sorted(treatments.factors, key=lambda name: len(split_path(name)))
        self._recordings: dict[object, tuple[Recording, ...]] = {}
        self._memo: dict[Any, Any] = {}
        self.describer = Describer()
        self.code = self.describer.own_code(_THIS_FILE)
        self.identities: list[str] = []
        self.costs: list[float] = []
        self.warnings: dict[str, None] = {}
        self.inputs: dict[str, str] = {}
        for position in range(len(treatments)):
            try:
                self._check(position)
            except InputError as error:
                raise treatments.refusal(position, error) from None
        self.inputs |= digests(each for loaded in self._recordings.values() for each in loaded)
        self.inputs |= {str(path): digest for path, digest in self.describer.files.items() if digest}
        self._warn_of_equal_levels()
        if self.code != LOADED.digest(_THIS_FILE):
            restart = "Restart Python: until then, no other process reuses its trials."
            self.warnings[f"The files of jitterlab have changed since this process loaded them. {restart}"] = None
        if base.example_noise:
            self.warnings["The scenario's noise is an example, not a real machine's."] = None

    def _check(self, position: int) -> None:
        given = self._as_given(position)
        plan = Plan(self._self_contained(given))
        resolved = self.describer.describe(plan.scenario.model_copy(update={"description": None}))
        plug_ins = [source for source in given.noise.values() if not _is_primitive(source)]
        inputs = self.describer.describe([plug_ins, plan.noise.recordings if plug_ins else None])
        self.identities.append(identity([self.code, resolved, inputs]))
        self.costs.append(plan.cost)
        self.warnings |= dict.fromkeys(plan.noise.warnings + of_program(plan))
        if plan.sized and plan.sized.origin:
            doubt = "Some treatments extrapolate the program. Their trials do not show that doubt, as scale's rows do."
            self.warnings[doubt] = None
        with naming_plug_ins():
            at_start = [warning for part in plan.parts.values() for warning in part.dry_run(plan.board, self._memo)]
        self.warnings |= dict.fromkeys(of_scenario(given) + at_start)

    def _warn_of_equal_levels(self) -> None:
        """Warn of a factor with two levels that mean the same, such as "1ms" and "1000us"."""
        if len(set(self.identities)) == len(self.identities):
            return
        rows = self._treatments.rows
        for column, (name, levels) in enumerate(self._treatments.factors.items()):
            by_level: dict[int, set[str]] = {}
            for level, digest in zip(rows[:, column].tolist(), self.identities, strict=True):
                by_level.setdefault(level, set()).add(digest)
            seen: dict[str, int] = {}
            for level, own in by_level.items():
                if (other := seen.setdefault(json.dumps(sorted(own)), level)) != level:
                    pair = f"{level_text(levels[other])} and {level_text(levels[level])}"
                    self.warnings[f"The levels {pair} of {name} make the same scenario, so they cannot differ."] = None

    def _as_given(self, position: int) -> Scenario:
        levels = self._treatments.levels(position)
        with paths_relative_to(self._folder):
            return self._base.update({name: levels[name] for name in self._order})

    def scenario(self, position: int) -> Scenario:
        """Return a treatment's scenario, with its recordings in memory."""
        return self._self_contained(self._as_given(position))

    def _self_contained(self, scenario: Scenario) -> Scenario:
        noise = dict(scenario.noise)
        for name, source in scenario.noise.items():
            with suppress(InputError):  # the plan finds the same error if it matters, and names its place
                noise[name] = self._loaded(source) if _is_primitive(source) else self._reduced(source)
        workload = scenario.workload
        if isinstance(workload, ProgramReplay) and workload.file is not None:
            with suppress(InputError):
                if (key := (workload.file, workload.unit)) not in self._recordings:
                    self._recordings[key] = tuple(workload._recordings())
                if not workload._files():
                    workload = workload.model_copy(update={"file": None, "recording": self._recordings[key]})
        return scenario.model_copy(update={"noise": noise, "workload": workload})

    def _reduced(self, source: NoiseSource) -> NoiseSource:
        simpler = source.reduce() if source.enabled else []
        parts = simpler if isinstance(simpler, list) else [simpler]
        if not all(isinstance(part, NoiseSource) and type(part) is not type(source) for part in parts):
            return source
        shared = {name: getattr(source, name) for name in NoiseSource.model_fields}
        return _Reduced.model_construct(parts=tuple(map(self._loaded, parts)), **shared)

    def _loaded(self, source: NoiseSource) -> NoiseSource:
        if not isinstance(source, Replay | Bursts) or source.file is None:
            return source
        key = source.file, source.format, source.unit
        if key not in self._recordings:
            self._recordings[key] = tuple(source.model_copy(update={"threshold": None})._recordings())
        return source.model_copy(update={"file": None, "recording": self._recordings[key]})


def _with_one_program(base: Scenario, factors: Mapping[str, list[Any]]) -> Scenario:
    """Name the base's clock if levels that are whole machines differ in theirs, so that all run the same work."""
    platform = "machine" if base.cluster is None else "cluster"
    tables = (dict(level) for level in factors.get(platform, ()) if isinstance(level, Mapping | Config))
    if len({str(table.get("frequency")) for table in tables}) < 2:
        return base
    return base.update({f"{platform}.frequency": base._machine.frequency})


def _is_primitive(source: NoiseSource) -> bool:
    return type(source)._primitives is not NoiseSource._primitives


def _for_ideal_run(scenario: Scenario) -> tuple[object, ...]:
    """Return all that decides a scenario's ideal runs, which lack the noise and some of the parts."""
    board = scenario._board()
    cores = board.cores, board.cores_per_node, board.cores_per_cache, board.groups, board.frequency, board.work_factor
    parts = {
        key: part._without_noise(board)
        for key, part in board.parts.items()
        if part.in_ideal_run and part.needs_event_engine(board)
    }
    return scenario.seed, scenario.cluster, scenario.scheduler, board.workload, cores, board.warm_up_ns, parts


class Runner:
    """Runs the replications of one treatment. Its noise is compiled once, and it takes over ideal runs that fit."""

    def __init__(self, position: int, scenario: Scenario, previous: "Runner | None") -> None:
        self.position = position
        self._silent = _for_ideal_run(scenario)
        self._scenario = scenario
        self._plan: Plan | None = None
        self._ideals: dict[int, Outcome] = {}  # by replication, or under 0 if they never vary
        with suppress(ValueError):  # a plug-in may hold arrays, which do not compare
            if previous is not None and previous._ideals and previous._silent == self._silent:
                self._ideals = previous._ideals

    def run(self, replication: int) -> Trial:
        """Run one trial. Whatever goes wrong in it becomes its reason."""
        try:
            return Trial(self.position, replication, None, self._summary(replication))
        except (Exception, SystemExit) as error:
            reason = str(error) if isinstance(error, JitterlabError) else f"{type(error).__name__}: {error}"
            return Trial(self.position, replication, reason.encode(errors="backslashreplace").decode(), {})

    def _summary(self, replication: int) -> dict[str, Any]:
        plan = self._plan = self._plan or Plan(self._scenario)
        if not plan.noise.sample:
            noisy = plan.run(replication)
            return _known(summarise(plan, Runs([replication], [noisy], [self._ideal(plan, replication)])))
        ideal = self._ideal(plan, 1)
        count = runs_a_trial(plan.noise, ideal.runtime, plan.cost_like(ideal))
        numbers = list(range((replication - 1) * count + 1, replication * count + 1))
        runs = Runs(
            numbers, [plan.run(number) for number in numbers], [self._ideal(plan, number) for number in numbers]
        )
        summary = summarise(plan, runs)
        # The trials all replay one recording, so their scatter cannot show its error. The first brings that along.
        whole = summarise(plan, replicate(plan.with_usual_count())) if replication == 1 else {}
        return _known(
            summary
            | {name: float(whole.get(name, "nan")) for key in summary for name in bound_names(key) if name in summary}
        )

    def _ideal(self, plan: Plan, replication: int) -> Outcome:
        ideal = self._ideals.get(0) or self._ideals.get(replication)
        if ideal is None:
            ideal = plan.run_ideal(replication).brief()
            if len(self._ideals) < _MOST_IDEALS_KEPT:
                self._ideals[replication if plan.ideal_varies else 0] = ideal
        return ideal


def _known(summary: Mapping[str, Any]) -> dict[str, Any]:
    return {key: None if value != value else value for key, value in summary.items()}
