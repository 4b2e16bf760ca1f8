"""Build a scenario from a command's arguments."""

import os
from collections.abc import Callable

import jitterlab as jl
from jitterlab.base.errors import suggest
from jitterlab.cli.reporting import INTERRUPTED, EndedEarly, check_requirements


def load(name: str | None) -> "jl.Scenario":
    """Return the scenario in a file, or else the preset of that name."""
    from jitterlab.simulation import presets

    if name is None or (name in presets.names() and not os.path.isfile(name)):
        return jl.Scenario.preset(name or presets.DEFAULT)
    if not os.path.exists(name) and name.replace("-", "").isalnum():
        raise jl.InputError(f"{name}: no such file or preset. {suggest(name, presets.names(), 'presets')}")
    try:
        return jl.Scenario.load(name)
    except jl.InputError:
        from jitterlab.recordings.mpi.reading import is_goal

        if name.lower().endswith(".toml") or ((recording := _as_recording(name)) is None and not is_goal(name)):
            raise
    if recording is None or recording.mpi is not None:
        raise jl.InputError(f"{name} holds a program, not a scenario. Give it as: jitterlab scale --program {name}")
    if recording.has_threads:
        raise jl.InputError(f"{name} holds a recorded program, not a scenario. Give it as: run --program {name}")
    raise jl.InputError(f"{name} holds recorded noise, not a scenario. Give it as: --noise {name}")


def _as_recording(path: str) -> "jl.Recording | None":
    from jitterlab.recordings.formats.reading import files_in

    try:
        return jl.read(files_in(path)[0])
    except jl.InputError:
        return None


def customise(
    scenario: "jl.Scenario",
    check: Callable[["jl.Scenario"], object],
    rehearse: Callable[["jl.Scenario"], "jl.Result"],
    *,
    shape: Callable[["jl.Scenario"], "jl.Scenario"] = lambda scenario: scenario,
    noise: str | None,
    measure: str | None,
    assignments: list[str] | None,
    seed: int | None,
    format: str | None,
    unit: str | None,
    threshold: str | None,
) -> "jl.Scenario":
    """Apply --noise or --measure, then `shape`, and then --set and --seed.

    Before anything is measured, `check` may refuse the scenario, and `rehearse` shows the keys for any --require.
    """
    from jitterlab.base.toml import parse_assignments

    changes = parse_assignments(assignments or ()) | ({} if seed is None else {"seed": seed})

    def finished(with_noise: "jl.Scenario") -> "jl.Scenario":
        shaped = shape(with_noise)
        for key in changes:
            if shaped.cluster is not None and key.startswith("machine."):
                keys = "cluster.ranks, cluster.cores_per_node or cluster.frequency"
                raise jl.InputError(f"--set {key}: this is a cluster, with no [machine]. Set {keys}.")
        return shaped.update(changes) if changes else shaped

    if noise is not None and measure is not None:
        raise jl.InputError("--noise and --measure both replace the noise. Give one of them.")
    if noise is not None:
        return finished(scenario.with_noise(noise, format=format, unit=unit, threshold=threshold))
    if format or unit or (threshold and measure is None):
        raise jl.InputError("--format, --unit and --threshold describe a recording. Name one with --noise.")
    if measure is None:
        return finished(scenario)
    check(trial := finished(scenario.with_noise(_like_a_measurement())))
    check_requirements(lambda: rehearse(trial.update({"replications": 1})).summary)
    recording = jl.measure(measure, threshold=threshold) if threshold else jl.measure(measure)
    if recording.details["interrupted"]:
        raise EndedEarly(jl.inspect(recording), INTERRUPTED)
    return finished(scenario.with_noise(recording))


def _like_a_measurement() -> "jl.Recording":
    import pandas as pd

    from jitterlab.probes import cpus

    events = pd.DataFrame({"cpu": cpus.choose_cpus(None, None), "start_ns": 1000, "duration_ns": 1000})
    return jl.Recording(events=events, span_ns=10**9, details={"node_cpus": cpus.online_count()})
