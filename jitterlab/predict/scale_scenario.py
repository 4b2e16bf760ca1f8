"""The cluster, program and network that `scale` starts from."""

import os
from pathlib import Path
from typing import Any

from jitterlab.base import files
from jitterlab.base.config import ConfigError, dotted
from jitterlab.base.errors import InputError, shown
from jitterlab.cluster.goal.schedule import Schedule
from jitterlab.cluster.network import DEFAULT_PRESET, Network, parse_network
from jitterlab.noise.node import USUAL_NODE_CPUS
from jitterlab.recordings.mpi.reading import is_goal, read_program
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.replay.workload import ProgramReplay

_USUAL_RANKS = 4096
_USUAL_PHASES = 100
# A recording has real messages, over which LogGOPSim's default network would take far too long. No common MPI buffers
# more than this S, so no program that ran can deadlock.
RECORDED_NETWORK = Network(preset="alps", S=65535)
_NOT_ON_RANKS = ("core_types", "dvfs", "jitter_estimator", "memory", "power", "smt")


def only_noise(quiet: bool) -> Scenario:
    """Return what stands in for a scenario: the example noise, unless it is to be `quiet`."""
    return Scenario() if quiet else Scenario.preset().update({"machine": None, "workload": None})


def replay_of(program: object, goal: files.PathLike | None, unit: str | None) -> ProgramReplay | None:
    """Return the workload that replays one or more programs, or a GOAL schedule."""
    if goal is not None:
        if program is not None:
            raise InputError("--goal and --program both name the program. Give one of them.")
        if not isinstance(goal, str | os.PathLike):
            raise InputError(f"goal: {shown(goal)} is not a path. Name a file of GOAL text.")
        if not is_goal(program := goal):
            Schedule(goal)  # which says what is wrong with it
    if program is None:
        if unit is not None:
            raise InputError("--program-unit describes a table of step times. Name one with --program.")
        return None
    listed: list[Any] = list(program) if isinstance(program, list | tuple) else [program]
    is_named = [isinstance(each, str | os.PathLike) for each in listed]
    read = [
        each if named and is_goal(each) else read_program(each, unit)
        for each, named in zip(listed, is_named, strict=True)
    ]
    workload = ProgramReplay.of({"file": listed, "unit": unit} if all(is_named) else {"recording": read})
    if unit is not None and not workload._is_table:
        raise InputError("--program-unit describes a table of step times, and this program is none. Remove it.")
    if not workload._passes_messages:
        recording = workload._recordings()[0]
        raise InputError(
            f"{recording.name} holds the threads of one {'process' if recording.system is None else 'system'}, and "
            "scaling needs ranks. Record with jitterlab record mpi, or replay it with run and sweep."
        )
    return workload


def _usual_network(scenario: Scenario) -> dict[str, object]:
    """Return the changes that give a scenario with only noise its network."""
    programs = scenario._programs
    if programs and (schedule := programs.schedule) and schedule.network:
        nodes = {"cluster.cores_per_node": schedule.node_ranks * programs.cpus} if schedule.node_ranks else {}
        return {"cluster.network": parse_network(schedule.network, None), **nodes}
    is_recorded = any(each.format != "steps" for each in scenario.workload._recordings())
    return {"cluster.network": RECORDED_NETWORK if is_recorded else Network(preset=DEFAULT_PRESET)}


def cluster_scenario(scenario: Scenario, replay: ProgramReplay | None = None) -> Scenario:
    """Return a scenario as a cluster, whose nodes are its machine, and whose workload is any `replay`.

    Without one, its recordings give a node's size. With only noise, it gets the usual program and network.
    """
    for name in (name for name, part in scenario.parts.items() if part.is_enabled()):
        problem = "scaling attaches no parts, so it would ignore this one."
        raise ConfigError(dotted("parts", name), f"{problem} Remove it, or use sweep to vary the cores or ranks.")
    if scenario.cluster is not None:
        return scenario.update({"workload": replay, "cluster.ranks": None}) if replay else scenario
    given, cores = scenario.machine.to_dict() if scenario.machine else {}, (scenario.machine or Machine()).cores
    cluster = {key: value for key, value in given.items() if key.endswith("frequency")}
    cluster |= {} if (replay or scenario.workload)._passes_messages else {"ranks": _USUAL_RANKS}
    for part in (part for part in _NOT_ON_RANKS if getattr(scenario.machine, part, None)):
        problem = "a cluster's ranks are plain cores, so scaling would ignore it."
        raise ConfigError(f"machine.{part}", f"{problem} Remove it, or use sweep to vary machine.cores.")
    is_usual = cores == USUAL_NODE_CPUS and not ("cores" in given and scenario._noise_model().sample)
    if not is_usual or any(source.cores for source in scenario.noise.values()):
        cluster["cores_per_node"] = cores
    has_only_noise = not scenario.model_fields_set & {"machine", "workload"}
    scenario = scenario.update({"machine": None, "cluster": cluster} | ({"workload": replay} if replay else {}))
    if not has_only_noise:
        return scenario
    phases = {} if replay else {"workload.phases": _USUAL_PHASES}
    return scenario.update(phases | _usual_network(scenario))


def ignored_keys(scenario: Scenario) -> list[str]:
    """Warn of the keys of a machine that `cluster_scenario` leaves behind."""
    given = scenario.machine.to_dict() if scenario.machine else {}
    left = sorted(given.keys() - {"cores", "frequency", "work_frequency", *_NOT_ON_RANKS})
    return [f"machine.{key} has no effect on a cluster, whose ranks are plain cores." for key in left]


def starting_point(source: object, quiet: bool) -> Scenario:
    if source is None or isinstance(source, Scenario):
        return source or only_noise(quiet)
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml":
        return Scenario.load(source)
    return Scenario().with_noise(source)  # type: ignore[arg-type]
