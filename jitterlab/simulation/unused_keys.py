"""Keys that a scenario names and that have no effect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from pydantic import create_model

from jitterlab.base.config import Config, dotted
from jitterlab.base.distributions import Distribution
from jitterlab.base.kinds import Kind, is_built_in
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.engine.part import Part
from jitterlab.engine.rules import Facts, Rule
from jitterlab.noise.delays import SyncDelays
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.simulation.key_rules import RULES, TASK_KEYS, ScenarioFacts
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.profile import Profile, as_profile, built_in_profiles
from jitterlab.workloads.standins.workload import StandInProgram, built_in_programs

_MOST_LISTED = 5
Path = tuple[object, ...]


@naming_plug_ins()
def of_scenario(scenario: Scenario) -> list[str]:
    """Warn of keys that have no effect, and of what the parts can tell without a run."""
    by_reason = defaultdict(list)
    for path, why in unused_keys(scenario).items():
        by_reason[why].append(path)
    found = [_sentence(paths, why, scenario) for why, paths in by_reason.items()]
    board = scenario._board()
    return found + [warning for part in board.parts.values() for warning in part.board_warnings(board)]


def of_runs(plan: Plan, runs: Runs) -> list[str]:
    """Warn of what only the runs can tell: `sync` delays that no call bore, and a program's own threads' keys."""
    scenario, known = plan.scenario, unused_keys(plan.scenario)
    met = {name for number, name in enumerate(plan.noise.names) if any(run.stolen[number] for run in runs.noisy)}
    unmet: list[str] = []
    for name, source in scenario.noise.items():
        if isinstance(source, SyncDelays) and source.enabled and dotted("noise", name) not in known:
            keys = {kind: key for kind in SYNC_KINDS if getattr(source, key := kind.replace("-", "_"))}
            idle = [dotted("noise", name, key) for kind, key in keys.items() if f"{name}/{kind}" not in met]
            unmet += [dotted("noise", name)] if len(idle) == len(keys) else [key for key in idle if key not in known]
    why = (
        "Only calls of its kinds that block, or wake a blocked thread, bear a delay, and a wait that ends while it "
        "spins bears none."
    )
    found = [f"{_listed(unmet)} delayed no call. {why}"] if unmet else []
    facts = Facts(plan.board)
    return found + [
        _sentence([f"A thread's {key}"], why, scenario)
        for key, why in TASK_KEYS.items()
        if not facts.known_workload and facts.nobody_reads(key) and any(key in run.task_keys for run in runs.noisy)
    ]


def unused_keys(scenario: Scenario) -> dict[str, str]:
    """Return the reason for each key, or whole table, that is not at its default and has no effect."""
    board = scenario._board()
    rules = [*RULES, *(rule for part in {**board.parts, **board.switched_off}.values() for rule in part.key_rules())]
    return {dotted(*path): why for path, why in _within(scenario, (), ScenarioFacts(board, scenario.cluster), rules)}


def _within(value: object, path: Path, facts: Facts, all_rules: list[Rule]) -> Iterator[tuple[Path, str]]:
    if isinstance(value, Mapping | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _within(item, (*path, key), facts, all_rules) if isinstance(item, Config) else ()
    elif isinstance(value, Config) and _is_checked(value):
        named = [*_named(value)]
        relevant = (rule for rule in _rules_of(type(value), all_rules) if not rule.keys or any(map(rule.covers, named)))
        rules = [rule for rule in relevant if rule.holds(value, facts)]
        if whole := next((rule for rule in rules if not rule.keys), None):
            yield path, whole.why
            return
        for key in named:
            rule = next((rule for rule in rules if rule.covers(key)), None)
            yield from (
                [((*path, key), rule.why)] if rule else _within(getattr(value, key), (*path, key), facts, all_rules)
            )


def _is_checked(table: Config) -> bool:
    """Leave out sources that are switched off, and built-in programs, whose keys no user wrote."""
    if isinstance(table, Profile | StandInProgram):
        return table not in _built_in(type(table))
    known = is_built_in(type(table)) or isinstance(table, Scenario | Part)
    return known and not isinstance(table, Distribution) and getattr(table, "enabled", True)


@cache
def _built_in(sort: type[Config]) -> list[Config]:
    return (
        [*map(StandInProgram.of, built_in_programs().values())]
        if sort is StandInProgram
        else [*map(as_profile, built_in_profiles())]
    )


def _rules_of(table: type[Config], rules: list[Rule]) -> list[Rule]:
    """A plug-in may give effect to a key that it inherits, so only rules of its own class hold for it."""
    return [rule for rule in rules if (issubclass(table, rule.table) if is_built_in(table) else table is rule.table)]


def _named(table: Config) -> Iterator[str]:
    """Yield the keys that say something. A result's resolved scenario names every default, and can be run again."""
    if (
        isinstance(table, Kind)
        and not table._has_plain_kind
        and type(table) is not Scenario.model_fields["scheduler"].default_factory
    ):
        yield "kind"
    for key in type(table).model_fields:
        if key in table.model_fields_set and (key == "pinned" or getattr(table, key) != _default(type(table), key)):
            yield key


@lru_cache(maxsize=1024)
def _default(config: type[Config], key: str) -> object:
    """Return a key's default as a table holds it. Its class may have it as text, such as "3GHz"."""
    field = config.model_fields[key]
    if field.validate_default and isinstance(field.default, str | tuple | list | dict):
        declared: Any = field.annotation, field
        return dict(create_model("Default", __base__=Config, value=declared)())["value"]
    return field.get_default(call_default_factory=True)


def _listed(names: Iterable[str]) -> str:
    *first, last = names
    if len(first) >= _MOST_LISTED + 1:
        first, last = first[:_MOST_LISTED], f"{len(first) + 1 - _MOST_LISTED:,} more keys"
    return f"{', '.join(first)} and {last}" if first else last


def _sentence(paths: list[str], why: str, scenario: Scenario) -> str:
    reason = why.format(scheduler=scenario.scheduler.kind or "this scheduler", workload=scenario.workload.kind)
    return f"{_listed(paths)} {'have' if len(paths) > 1 else 'has'} no effect {reason}"
