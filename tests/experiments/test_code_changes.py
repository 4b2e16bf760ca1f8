import importlib
import sys

import pytest

import jitterlab as jl
from jitterlab.base import source
from jitterlab.experiments import batches, identity, simulated
from jitterlab.experiments import pickling as payloads
from jitterlab.experiments.identity import Describer
from jitterlab.studies.cache_scheduling.runner import Runner

FACTORS = {"machine.cores": [2, 3]}


@pytest.fixture
def update(monkeypatch):
    """Change one of the package's files as a new process would find it, or only on disk."""
    snapshot = source.Snapshot

    def change(name, *, loaded=True):
        def edited():
            (after := snapshot()).files[name] += b"\n"
            return after

        monkeypatch.setattr(source, "Snapshot", edited)
        for module in (source, simulated):
            monkeypatch.setattr(module, "LOADED", edited() if loaded else snapshot())

    return change


def first(folder, suffix):
    return next(name for name in sorted(source.LOADED.files) if name.startswith(folder) and name.endswith(suffix))


@pytest.mark.parametrize(
    ("name", "ran"),
    [
        ("workloads/tasks.py", 6),
        (first("parts/frames/", "part.py"), 6),  # it is loaded by name
        (first("workloads/standins/", ".toml"), 6),
        (first("workloads/benchmarks/", ".toml"), 6),
        (first("workloads/benchmarks/", ".parquet"), 6),
        (first("simulation/presets/", ".toml"), 6),
        ("experiments/simulated.py", 6),
        ("cli/app.py", 0),
        ("doe/analysis.py", 0),
        ("experiments/report.py", 0),
    ],
)
def test_a_trial_runs_again_if_the_code_or_data_behind_it_has_changed(scenario, tmp_path, update, name, ran):
    jl.sweep(scenario, factors=FACTORS, out=tmp_path / "out")
    update(name)
    result = jl.sweep(scenario, factors=FACTORS, out=tmp_path / "out")
    assert result.summary["ran"] == ran
    assert any("6 stored trials that other code" in warning for warning in result.warnings) == bool(ran)


def test_trials_of_a_process_from_before_an_update_pass_for_neither_code(scenario, tmp_path, update):
    def run():
        return jl.sweep(scenario, factors=FACTORS, out=tmp_path / "out")

    run()
    update("workloads/tasks.py", loaded=False)
    mixed = run()
    assert any("Restart Python" in warning for warning in mixed.warnings)
    update("workloads/tasks.py")
    assert (mixed.summary["ran"], run().summary["ran"]) == (6, 6)


def test_shards_of_different_code_are_not_joined(scenario, tmp_path, update):
    jl.sweep(scenario, factors=FACTORS, out=tmp_path / "out", shard="1/2")
    update("workloads/tasks.py")
    jl.sweep(scenario, factors=FACTORS, out=tmp_path / "out", shard="2/2")
    with pytest.raises(jl.InputError, match="different"):
        jl.analyze(tmp_path / "out")
    assert jl.sweep(scenario, factors=FACTORS, out=tmp_path / "out").summary["ran"] == 3


def test_measurements_of_a_real_program_outlast_a_change_to_the_model(tmp_path, update):
    keys = {"command": ["true", "{n}"], "factors": {"n": [1, 2]}, "replications": 1, "out": tmp_path}
    jl.sweep(**keys)
    update("workloads/tasks.py")
    assert jl.sweep(**keys).summary["reused"] == 2


def test_a_studys_store_follows_the_code_too(tmp_path, update):
    scenario = jl.Scenario.preset("core2-quad").update({"workload.duration": "5ms"})
    runner = Runner(tmp_path / "store")
    runner.simulate(scenario), runner.simulate(scenario)
    update("workloads/tasks.py")
    (after := Runner(tmp_path / "store")).simulate(scenario)
    assert (runner.ran, runner.reused, after.ran) == (1, 1, 1)


def test_a_worker_with_the_same_version_and_other_code_is_refused(update):
    batches.require_code(wanted := simulated.loaded_code())
    update("workloads/tasks.py")
    with pytest.raises(jl.InputError, match="same version everywhere"):
        batches.require_code(wanted)


def test_a_worker_with_other_code_for_an_installed_plug_in_is_refused(scenario, tmp_path, monkeypatch):
    (file := tmp_path / "site-packages" / "installed_idle.py").parent.mkdir()
    file.write_text("import jitterlab as jl\nclass Idle(jl.Workload):\n    def start(self, cores): return []\n")
    monkeypatch.syspath_prepend(file.parent)
    monkeypatch.setitem(sys.modules, "installed_idle", module := importlib.import_module("installed_idle"))
    monkeypatch.setattr(payloads, "_loaded_digest", identity.package_digest)
    describer, idle = Describer(), scenario.update({"workload": module.Idle(), "noise": {}})
    describer.describe(idle)
    payload = payloads.Packer(describer, with_files=True).pack(idle)
    assert payloads.unpack(payload, {}.get) == idle
    file.write_text(file.read_text() + "# a later release\n")
    with pytest.raises(jl.InputError, match="other code for it"):
        payloads.unpack(payload, {}.get)
