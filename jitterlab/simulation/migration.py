"""Scenarios of the first release, whose stand-ins had a `lead`, and stood for programs that now run themselves."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from jitterlab.base.config import ConfigError
from jitterlab.base.errors import InputError
from jitterlab.base.units import parse_time
from jitterlab.simulation.machine import Machine
from jitterlab.workloads.benchmarks.workload import benchmarks
from jitterlab.workloads.standins.workload import built_in_programs

_INSTRUCTIONS_A_NS = 60  # of a stand-in's `length`: 16 threads at 3 GHz, with a CPI of 0.8


def migrated(tables: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a scenario's tables as this version takes them, and warn of each change."""
    workload = tables.get("workload")
    if isinstance(workload, Mapping) and workload.get("stand_in"):
        return _unsampled({**tables, "workload": _with_benchmark(workload)})
    if not isinstance(workload, Mapping) or workload.get("kind") not in ("stand-in", "benchmark"):
        return tables
    program = workload.get("program")
    if isinstance(program, str) and program.endswith("-like") and (name := program[: -len("-like")]) in benchmarks():
        kept = {key: value for key, value in workload.items() if key not in ("length", "threads", "pinned")}
        if "length" in workload:
            try:
                kept["instructions"] = _INSTRUCTIONS_A_NS * parse_time(workload["length"])
            except InputError as error:
                raise ConfigError("workload.length", str(error)) from None
        _warn(
            f'The real program has replaced the stand-in {program}, so this runs kind = "benchmark" with program = '
            f'"{name}", on its own threads and unpinned. Write that in the workload, with `instructions` for `length`.'
        )
        return {**tables, **_in_order(tables), "workload": kept | {"kind": "benchmark", "program": name}}
    if workload["kind"] == "benchmark" and isinstance(program, str) and program in built_in_programs():
        _warn(f'{program} is no benchmark, so this runs kind = "stand-in". Write that in the workload.')
        return {**tables, "workload": {**workload, "kind": "stand-in"}}  # as the preset jitter-unit had it
    if isinstance(program, Mapping) and isinstance(pattern := program.get("pattern"), Mapping) and "lead" in pattern:
        if pattern["lead"]:
            _warn("A stand-in has no `lead` any more, so its main thread works as the others do. Remove that key.")
        pattern = {key: value for key, value in pattern.items() if key != "lead"}
        return {**tables, "workload": {**workload, "program": {**program, "pattern": pattern}}}
    return tables


def _with_benchmark(workload: Mapping[str, Any]) -> dict[str, Any]:
    name = str(workload["stand_in"]).removesuffix("-like")
    _warn(f'Real programs have replaced the stand-ins. Write benchmark = "{name}" and longest_wait = "10us".')
    kept = {key: value for key, value in workload.items() if key != "stand_in"}
    return {"longest_wait": "10us"} | kept | {"benchmark": name}


def _unsampled(tables: Mapping[str, Any]) -> Mapping[str, Any]:
    machine = tables.get("machine")
    if not isinstance(machine, Mapping) or not isinstance(memory := machine.get("memory"), Mapping):
        return tables
    if memory.get("sample", 1) != 1:
        _warn("A real program needs each miss, so this runs machine.memory.sample = 1. Write that.")
    return {**tables, "machine": {**machine, "memory": {key: memory[key] for key in memory if key != "sample"}}}


def _in_order(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Stand-ins ran on the paper's core. Real programs need that said, and detailed memory."""
    if not isinstance(machine := tables.get("machine"), Mapping):
        return {}
    if "pipeline" not in machine:
        _warn("It runs on the paper's core. Write machine.pipeline = { width = 2, in_order = true, load_latency = 2 }.")
    machine = {"pipeline": {"width": 2, "in_order": True, "load_latency": 2}, **machine}
    if isinstance(memory := machine.get("memory"), Mapping):
        if memory.get("kind") == "analytic":
            _warn('A real program needs each miss, so this runs machine.memory.kind = "detailed". Write that.')
            machine["memory"] = memory = {**memory, "kind": "detailed"}
        with suppress(InputError):  # the scenario reports it, with its whole key
            config, core = (built := Machine.of(machine)).memory, built.pipeline
            if config and core and config.sample != 1 and (reason := core._against_sampling(config)):
                _warn(f"This runs with machine.memory.sample = 1, because {reason} Write that.")
                machine["memory"] = {**memory, "sample": 1}
    return {"machine": machine}


def _warn(message: str) -> None:
    warnings.warn(message, FutureWarning, stacklevel=1)
