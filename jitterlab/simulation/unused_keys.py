"""Keys that a scenario names and that have no effect."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from jitterlab.base.config import Config, dotted
from jitterlab.base.distributions import Distribution
from jitterlab.base.kinds import Kind, is_built_in
from jitterlab.noise.delays import SyncDelays
from jitterlab.parts.memory.doubts import of_interval, of_latencies
from jitterlab.parts.schedulers.cfs import Cfs
from jitterlab.recordings.sync.kinds import SYNC_KINDS
from jitterlab.simulation.key_facts import Facts
from jitterlab.simulation.key_rules import RULES, TASK_KEYS, Rule
from jitterlab.simulation.outcome import Runs
from jitterlab.simulation.plan import Plan
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.profile import Profile, as_profile, built_in_profiles
from jitterlab.workloads.standins.workload import Program, built_in_programs

_MOST_LISTED = 5
Path = tuple[object, ...]


def of_scenario(scenario: Scenario) -> list[str]:
    """Warn of keys that have no effect, and of a memory system that looks misstated."""
    by_reason = defaultdict(list)
    for path, why in unused_keys(scenario).items():
        by_reason[why].append(path)
    found = [_sentence(paths, why, scenario) for why, paths in by_reason.items()]
    if memory := scenario._machine._memory:
        found += of_latencies(memory, scenario._machine.frequency) + of_interval(memory)
    return found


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
    facts = Facts(scenario)
    return found + [
        _sentence([f"A thread's {key}"], why, scenario)
        for key, why in TASK_KEYS.items()
        if not facts.known_workload
        and facts.scheduler_ignores(key)
        and any(key in run.findings.get("task_keys", ()) for run in runs.noisy)
    ]


def unused_keys(scenario: Scenario) -> dict[str, str]:
    """Return the reason for each key, or whole table, that is not at its default and has no effect."""
    return {dotted(*path): why for path, why in _within(scenario, (), Facts(scenario))}


def _within(value: object, path: Path, facts: Facts) -> Iterator[tuple[Path, str]]:
    if isinstance(value, Mapping | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _within(item, (*path, key), facts) if isinstance(item, Config) else ()
    elif isinstance(value, Config) and _is_checked(value):
        named = [*_named(value)]
        relevant = (rule for rule in _rules_of(type(value)) if not rule.keys or any(map(rule.covers, named)))
        rules = [rule for rule in relevant if rule.holds(value, facts)]
        if whole := next((rule for rule in rules if not rule.keys), None):
            yield path, whole.why
            return
        for key in named:
            rule = next((rule for rule in rules if rule.covers(key)), None)
            yield from [((*path, key), rule.why)] if rule else _within(getattr(value, key), (*path, key), facts)


def _is_checked(table: Config) -> bool:
    """Leave out plug-ins, sources that are switched off, and built-in programs, whose keys no user wrote."""
    if isinstance(table, Profile | Program):
        return table not in _built_in(type(table))
    known = is_built_in(type(table)) or isinstance(table, Scenario)
    return known and not isinstance(table, Distribution) and getattr(table, "enabled", True)


@cache
def _built_in(sort: type[Config]) -> list[Config]:
    return (
        [*map(Program.of, built_in_programs().values())] if sort is Program else [*map(as_profile, built_in_profiles())]
    )


@cache
def _rules_of(table: type[Config]) -> list[Rule]:
    return [rule for rule in RULES if issubclass(table, rule.table)]


def _named(table: Config) -> Iterator[str]:
    """Yield the keys that say something. A result's resolved scenario names every default, and can be run again."""
    if isinstance(table, Kind) and not isinstance(table, Cfs):
        yield "kind"
    for key, field in type(table).model_fields.items():
        if key in table.model_fields_set and (
            key == "pinned" or getattr(table, key) != field.get_default(call_default_factory=True)
        ):
            yield key


def _listed(names: Iterable[str]) -> str:
    *first, last = names
    if len(first) >= _MOST_LISTED + 1:
        first, last = first[:_MOST_LISTED], f"{len(first) + 1 - _MOST_LISTED:,} more keys"
    return f"{', '.join(first)} and {last}" if first else last


def _sentence(paths: list[str], why: str, scenario: Scenario) -> str:
    reason = why.format(scheduler=scenario.scheduler.kind or "this scheduler", workload=scenario.workload.kind)
    return f"{_listed(paths)} {'have' if len(paths) > 1 else 'has'} no effect {reason}"
