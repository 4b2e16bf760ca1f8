"""The JSON Schema accepts the scenarios that load, and refuses what an editor should underline."""

import copy
import re
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator

import jitterlab as jl
from jitterlab.base import units
from jitterlab.base.kinds import is_built_in
from jitterlab.parts.bus.bandwidth import bytes_a_nanosecond
from jitterlab.simulation import presets
from jitterlab.simulation.migration import migrated
from jitterlab.workloads.benchmarks.workload import benchmarks
from jitterlab.workloads.profile import built_in_profiles
from jitterlab.workloads.standins.workload import built_in_programs

ROOT = Path(__file__).parents[2]


def scenarios():
    """Return the presets, and the scenarios among the examples and the stored files."""
    paths = [presets.path_of(name) for name in presets.names()]
    paths += sorted(path for folder in ("examples", "tests") for path in (ROOT / folder).rglob("*.toml"))
    files = {f"{path.parent.name}/{path.name}": tomllib.loads(path.read_text("utf-8")) for path in paths}
    return [pytest.param(tables, id=name) for name, tables in files.items() if tables.keys() & {"workload", "noise"}]


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(jl.schema())


def loads(tables):
    try:
        jl.Scenario.of(tables)
    except jl.InputError:
        return False
    return True


def test_the_command_prints_a_valid_schema(cli):
    printed = cli("schema").json
    Draft7Validator.check_schema(printed)
    assert printed == jl.schema()


@pytest.mark.parametrize("tables", scenarios())
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_scenario_is_accepted(validator, tables):
    validator.validate(migrated(tables))


def test_the_manuals_scenarios_are_accepted(validator):
    pages = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    blocks = map(tomllib.loads, re.findall(r"```toml\n(.*?)```", pages, re.DOTALL))
    whole = list(filter(loads, blocks))  # the others are experiments, profiles and fragments
    assert whole
    for tables in whole:
        validator.validate(tables)


@pytest.mark.parametrize("name", presets.names())
def test_a_preset_is_accepted_with_every_default_written_out(validator, name):
    validator.validate(jl.Scenario.preset(name).to_dict(defaults=True))


def test_built_in_programs_are_accepted_by_name_and_as_tables(validator):
    for name, table in built_in_programs().items():
        for program in (name, table):
            validator.validate({"workload": {"kind": "stand-in", "program": program}})
    for name in benchmarks():
        validator.validate({"workload": {"kind": "benchmark", "program": name}})
    for name in built_in_profiles():
        for profile in (name, jl.Phases(profile=name).profile.to_dict()):
            validator.validate({"workload": {"kind": "phases", "profile": profile}})


def misspellings(table):
    """Misspell each key of a value in turn, in place, and yield it. Tables that hold only tables have free names."""
    for key in list(table):
        if isinstance(table[key], dict):
            yield from misspellings(table[key])
        else:
            table[f"{key}x"] = table.pop(key)
            yield key
            table[key] = table.pop(f"{key}x")


@pytest.mark.parametrize("name", ["minimal", "shared-core", "core2-quad", "jitter-unit"])
def test_any_misspelt_key_is_refused(validator, name):
    tables = tomllib.loads(presets.text_of(name))
    verdicts = [(key, validator.is_valid(tables)) for key in misspellings(tables)]
    assert len(verdicts) > 5
    assert [key for key, accepted in verdicts if accepted] == []


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("[machin]", False),
        ("machine.cores = 0", False),
        ("machine.cores = true", False),
        ("machine.frequency = '2.4 ghz'", True),
        ("machine.frequency = 3", False),
        ("machine.dvfs = { kind = 'compensate', reactivity = 2 }", True),
        ("machine.dvfs = { kind = 'fixed', reactivity = 2 }", False),
        ("machine.dvfs = { kind = 'fixed', leakage = 1 }", False),
        ("replications = 1_000_001", False),
        ("scheduler = { kind = 'cfz' }", False),
        ("scheduler = { tick = '1ms' }", False),
        ("workload = { kind = 'phases', work = '1.5 µs' }", True),
        ("workload = { kind = 'phases', work = 1000 }", False),
        ("workload = { kind = 'phases', work = '1MB' }", False),
        ("workload = { kind = 'phases', work = { kind = 'mixture', components = ['1us', '2us'] } }", True),
        ("workload = { kind = 'phases', work = { kind = 'mixture', components = [] } }", False),
        ("workload = { kind = 'stand-in', program = 'no-such' }", False),
        ("cluster = { ranks = 4, network = { L = 2500, o = '1.5us', G = 0.1, S = '4KiB' } }", True),
        ("cluster = { ranks = 4, network = { L = -1 } }", False),
        ("noise.a = { kind = 'periodic', period = '1ms' }", False),
        ("noise.a = { kind = 'poisson', rate = '20/s', duration = 0, cores = '0-3,8' }", True),
        ("noise.a = { kind = 'poisson', rate = '20/s', duration = 0, cores = [0, '2-3'] }", True),
        ("noise.a = { kind = 'poisson', rate = '20/s', duration = 0, cores = 'all' }", False),
        ("noise.a = { kind = 'replay', file = 'a.csv', without = 'cron' }", True),
        ("noise.a = { kind = 'replay', file = ['a.csv', 'b.csv'], without = ['cron'] }", True),
        ("noise.a = { kind = 'replay', recording = 'a.csv' }", False),
    ],
)
def test_it_agrees_with_the_loader(validator, text, allowed):
    tables = tomllib.loads(text)
    assert (validator.is_valid(tables), loads(tables)) == (allowed, allowed)


@pytest.mark.parametrize(
    ("name", "parse", "spellings"),
    [
        ("time", units.parse_time, "ns us µs μs MS Seconds usec min h"),
        ("frequency", units.parse_frequency, "Hz hz mHz kHz MHz /s"),
        ("size", units.parse_size, "B b kB KiB mib GB"),
        ("bandwidth", bytes_a_nanosecond, "B/s GB/s GiB/s kB/s Gb/s"),
    ],
)
@given(data=st.data())
def test_a_quantity_is_accepted_if_and_only_if_it_parses(validator, name, parse, spellings, data):
    number = data.draw(st.sampled_from(["1", "25.", "1_000", "+2", "1.5e3", "-1", "", "one", "1,5"]))
    unit = data.draw(st.sampled_from([*spellings.split(), "", "x", "ms", "Hz", "B"]))
    text = number + data.draw(st.sampled_from(["", " "])) + unit
    try:
        parses = parse(text) > 0
    except jl.InputError:
        parses = False
    assert Draft7Validator(validator.schema["definitions"][name]).is_valid(text) == parses


def open_values(node, path):
    if isinstance(node, dict):
        if not node.keys() - {"default"}:
            yield path
        for key, inner in node.items():
            yield from open_values(inner, f"{path}/{key}")
    elif isinstance(node, list):
        for inner in node:
            yield from open_values(inner, f"{path}/{inner.get('title', '')}" if isinstance(inner, dict) else path)


def test_no_built_in_key_takes_just_anything(monkeypatch):
    for family in (jl.Distribution, jl.NoiseSource, jl.Workload, jl.Scheduler, jl.DvfsController, jl.Placement):
        built_in = {kind: part for kind, part in family.registry.classes.items() if is_built_in(part)}
        monkeypatch.setattr(family.registry, "classes", built_in)
    assert list(open_values(jl.schema(), "")) == [], "Give these keys' validators a json_schema_input_type."


def test_a_plug_ins_keys_are_included_whatever_their_types(monkeypatch):
    monkeypatch.setattr(jl.Scheduler.registry, "classes", copy.copy(jl.Scheduler.registry.classes))

    class Opaque:
        pass

    @jl.register("with-keys")
    class WithKeys(jl.Scheduler):
        tickets: int = 1
        pair: tuple[int, str] = (1, "a")
        other: Opaque | None = None

    validator = Draft7Validator(jl.schema())
    assert validator.is_valid({"scheduler": {"kind": "with-keys", "tickets": 3, "pair": [2, "b"]}})
    assert not validator.is_valid({"scheduler": {"kind": "with-keys", "ticket": 3}})
    assert not validator.is_valid({"scheduler": {"kind": "with-keys", "tickets": "many"}})
