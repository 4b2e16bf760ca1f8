"""Scenarios of the first release still run, and say what has become of their stand-ins."""

import subprocess
import sys
import warnings

import pytest

import jitterlab as jl
from jitterlab.base.toml import read_toml
from jitterlab.workloads.benchmarks.workload import benchmarks
from tests.compatibility.reports import STORED

BY_NAME, WITH_LEAD = (STORED / "stand-ins" / f"{name}.toml" for name in ("by-name", "with-lead"))


def loaded(tables):
    """Return the scenario, which must need no migration again, and its warnings."""
    with pytest.warns(FutureWarning) as caught:
        scenario = jl.Scenario.of(tables)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert jl.Scenario.of(scenario.to_dict()) == scenario
    return scenario, " ".join(str(each.message) for each in caught)


def test_the_released_preset_becomes_today_s():
    scenario, said = loaded(read_toml(BY_NAME))
    released = {"workload.instructions": 3_000_000, "machine.memory.kernel": None}  # it keeps its assumed kernel
    assert scenario == jl.Scenario.preset("jitter-unit").update(released)
    assert 'kind = "benchmark" with program = "water-sp"' in said
    assert "in_order = true" in said


@pytest.mark.parametrize("name", benchmarks())
def test_each_name_leads_to_its_program(name):
    workload = {"kind": "stand-in", "program": f"{name}-like", "threads": 4, "pinned": True, "jitter": False}
    assert loaded({"workload": workload})[0].workload == jl.Benchmark(program=name, jitter=False)


@pytest.mark.parametrize(
    ("keys", "now"),
    [({"kind": "analytic"}, {"kind": "detailed"}), ({"tlbs": {"t": {"entries": 64, "penalty": 9}}}, {"sample": 1})],
)
def test_memory_that_a_real_program_cannot_use_gives_way(keys, now):
    tables = read_toml(BY_NAME)
    tables["machine"]["memory"] |= keys
    scenario, said = loaded(tables)
    [(key, value)] = now.items()
    assert getattr(scenario.machine.memory, key) == value
    assert f"machine.memory.{key} = " in said


def test_a_stand_in_that_was_written_out_loses_only_its_lead():
    tables = read_toml(WITH_LEAD)
    scenario, said = loaded(tables)
    assert "no `lead` any more" in said
    assert tables["workload"]["program"]["pattern"].pop("lead") > 1
    assert scenario == jl.Scenario.of(tables)
    assert jl.simulate(scenario).summary["runtime_ns"] > 900_000


@pytest.mark.parametrize(("name", "kind"), [("lu-like", jl.Benchmark), ("facesim-like", jl.StandIn)])
def test_a_released_name_may_still_be_set_in_the_preset(name, kind):
    with pytest.warns(FutureWarning, match=name):
        changed = jl.Scenario.preset("jitter-unit").update({"workload.program": name, "workload.length": "1ms"})
    assert isinstance(changed.workload, kind)


def test_a_bad_length_is_named():
    with pytest.raises(jl.InputError, match=r"workload\.length: 'long' is not a time"):
        jl.Scenario(workload={"kind": "stand-in", "program": "lu-like", "length": "long"})


def test_the_command_shows_each_warning_as_one_plain_line():
    ran = subprocess.run(
        [sys.executable, "-m", "jitterlab", "run", BY_NAME], capture_output=True, text=True, check=True
    )
    first, second = (line for line in ran.stderr.splitlines() if "ompiling" not in line)
    assert first.startswith("warning: The real program has replaced the stand-in water-sp-like")
    assert second.startswith("warning: It runs on the paper's core.")
    assert "On 16 cores" in ran.stdout
