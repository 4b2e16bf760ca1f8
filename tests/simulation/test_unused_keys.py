"""Changing a key changes the result, or the run says that it has no effect."""

from functools import cache
from typing import get_args

import pytest

import jitterlab as jl
from jitterlab import ops
from jitterlab.base.config import Config, dotted
from jitterlab.base.distributions import Distribution
from jitterlab.base.kinds import is_built_in
from jitterlab.simulation.unused_keys import of_scenario, unused_keys
from tests.engine.programs import plan_of, thread
from tests.simulation.every_key import WITH_CACHES, WITHOUT_CACHES, changed, keys_of, other_values


def outcome(scenario):
    """Return a result's figures, without labels and sources that took no time, and its warnings."""
    result = jl.simulate(scenario)
    tables = {name: table.drop(columns="frequency_hz", errors="ignore") for name, table in result.tables.items()}
    for name, column in (("sources", "stolen_ns"), ("ledger", "time_ns")):
        if name in tables:
            tables[name] = tables[name][tables[name][column] > 0]
    return repr((result.summary, [table.to_numpy().tolist() for table in tables.values()])), result.warnings


def is_under(path, prefixes):
    return any(f"{path}.".startswith(f"{prefix}.") for prefix in prefixes)


def verdict(scenario, usual, path, values):
    found = "untried"
    for value in values:
        try:
            other = changed(scenario, path, value)
            if other.to_dict(defaults=True) == scenario.to_dict(defaults=True):
                continue
            figures, warnings = outcome(other)
        except jl.InputError:
            continue
        named = is_under(dotted(*path), unused_keys(other))
        if figures != usual[0]:
            return "wrongly named" if named else "matters"
        if named:
            assert any("no effect" in warning for warning in warnings)
            return "named"
        found = "silent" if warnings == usual[1] else "warned of"
    return found


def declared(table, key):
    """Return the class that brings a key, and the key."""
    return [each for each in table.__mro__ if key in getattr(each, "model_fields", ())][-1].__name__, key


@cache
def verdicts(name):
    case = (WITHOUT_CACHES | WITH_CACHES)[name]
    scenario = jl.Scenario.of(case.tables | {"replications": 1})
    usual = outcome(scenario)
    return [
        (dotted(*path), declared(type(table), key), verdict(scenario, usual, path, other_values(table, key)))
        for path, table, key in keys_of(scenario)
        if is_under(dotted(*path), case.varied.split())
    ]


@pytest.mark.parametrize(
    "name", [*WITHOUT_CACHES, *(pytest.param(name, marks=pytest.mark.slow) for name in WITH_CACHES)]
)
def test_a_key_changes_the_result_or_is_named_and_never_both(name):
    spared, found = (WITHOUT_CACHES | WITH_CACHES)[name].spared.split(), verdicts(name)
    assert any(each != "untried" for *_, each in found)
    assert [path for path, _, each in found if each == "wrongly named"] == []
    assert [path for path, (_, key), each in found if each == "silent" and key not in spared] == []


def tables_in(annotation):
    """Yield the classes of the tables that a field can hold, with every kind of a family."""
    if isinstance(annotation, type) and issubclass(annotation, Config) and not issubclass(annotation, Distribution):
        yield annotation
        if "registry" in vars(annotation):
            annotation.registry.load_installed()
            yield from filter(is_built_in, annotation.registry.classes.values())
    for inner in get_args(annotation):
        yield from tables_in(inner)


def all_keys():
    """Return each key of a scenario file that holds a plain value, by the class that brings it."""
    tables, keys = [jl.Scenario], set()
    for table in tables:
        for key, field in table.model_fields.items():
            inner = [*tables_in(field.annotation)]
            tables += [each for each in inner if each not in tables]
            if not inner and table is not jl.Scenario and key != "recording":
                keys.add(declared(table, key))
    return keys


@pytest.mark.slow
def test_every_key_matters_somewhere():
    matter = {key for name in WITHOUT_CACHES | WITH_CACHES for _, key, each in verdicts(name) if each == "matters"}
    # These say where an input is and how to read it, or what a thing is called.
    names = {"file", "measured", "format", "unit", "description", "category", "device", "interrupt", "bottom_half"}
    assert sorted(each for each in all_keys() - matter if each[1] not in names) == []


def tasks(kind, **favoured):
    workload = {"kind": "tasks", "duration": "20ms", "tasks": {"other": {}, "favoured": favoured}}
    return jl.Scenario(machine={"cores": 1}, scheduler={"kind": kind}, workload=workload, replications=1)


@pytest.mark.parametrize(
    ("kind", "key"), [("cfs", "priority"), ("eevdf", "priority"), ("fifo", "nice"), ("round-robin", "nice")]
)
def test_a_run_and_a_sweep_name_the_key_that_the_scheduler_ignores(kind, key):
    path = f"workload.tasks.favoured.{key}"
    [warning] = jl.simulate(tasks(kind, **{key: 9})).warnings
    assert warning.startswith(f"{path} has no effect under {kind}.")
    assert warning in jl.sweep(tasks(kind), factors={path: [0, 9]}, replications=1, jobs=1).warnings


def test_the_keys_of_a_programs_own_threads_are_named_too():
    def warnings(scheduler):
        threads = [thread("a", ops.compute("1ms"), nice=3), thread("b", ops.compute("1ms"))]
        return jl.simulate(plan_of(threads, scheduler=scheduler).scenario).warnings

    assert [each.partition(".")[0] for each in warnings(jl.Fifo())] == ["A thread's nice has no effect under fifo"]
    assert not warnings(jl.Cfs())


def test_nothing_is_said_of_a_plug_in_scheduler():
    class Own(jl.Fifo):
        pass

    assert not of_scenario(tasks("fifo", nice=9).update({"scheduler": Own()}))


def test_a_resolved_scenario_is_as_quiet_as_the_one_that_was_given():
    assert not of_scenario(jl.Scenario.of(jl.Scenario.preset().to_dict(defaults=True)))


def test_a_frequency_edited_in_a_file_is_said_to_need_the_works():
    [warning] = of_scenario(jl.Scenario(machine={"frequency": "5GHz"}))
    assert warning.startswith("machine.frequency has no effect")
    assert not of_scenario(jl.Scenario(machine={"frequency": "5GHz"}).update({"machine.frequency": "5GHz"}))


def test_a_kind_of_call_that_no_run_made_is_named():
    delay = {"duration": "5us"}
    meet = ops.barrier(ops.Barrier(2))
    plan = plan_of([thread(name, meet) for name in "ab"], calls={"kind": "sync", "broadcast": delay, "unlock": delay})
    assert jl.simulate(plan.scenario).warnings[0].startswith("noise.calls.unlock delayed no call.")


def test_many_keys_with_one_reason_make_one_short_warning():
    workload = {"kind": "tasks", "duration": "1ms", "tasks": {f"t{i}": {"priority": 1} for i in range(100)}}
    [warning] = of_scenario(jl.Scenario(workload=workload))
    assert "workload.tasks.t4.priority and 95 more keys have no effect under cfs" in warning
