"""Scenarios of the first release, whose stand-ins had a `lead`, and stood for programs that now run themselves."""

import warnings
from collections.abc import Mapping
from typing import Any

from jitterlab.base.units import parse_time
from jitterlab.workloads.benchmarks.workload import benchmarks

_INSTRUCTIONS_A_NS = 60  # of a stand-in's `length`: 16 threads at 3 GHz, with a CPI of 0.8


def migrated(tables: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a scenario's tables as this version takes them, and warn of each change."""
    workload = tables.get("workload")
    if not isinstance(workload, Mapping) or workload.get("kind") not in ("stand-in", "benchmark"):
        return tables
    program = workload.get("program")
    if isinstance(program, str) and program.endswith("-like") and (name := program[: -len("-like")]) in benchmarks():
        kept = {key: value for key, value in workload.items() if key not in ("length", "threads", "pinned")}
        if "length" in workload:
            kept["instructions"] = _INSTRUCTIONS_A_NS * parse_time(workload["length"])
        _warn(
            f'The real program has replaced the stand-in {program}, so this runs kind = "benchmark" with program = '
            f'"{name}", on its own threads and unpinned. Write that in the workload, with `instructions` for `length`.'
        )
        return {**tables, **_in_order(tables), "workload": kept | {"kind": "benchmark", "program": name}}
    if isinstance(program, Mapping) and isinstance(pattern := program.get("pattern"), Mapping) and "lead" in pattern:
        if pattern["lead"]:
            _warn("A stand-in has no `lead` any more, so its main thread works as the others do. Remove that key.")
        pattern = {key: value for key, value in pattern.items() if key != "lead"}
        return {**tables, "workload": {**workload, "program": {**program, "pattern": pattern}}}
    return tables


def _in_order(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Stand-ins ran on the paper's core. Real programs need that said, and detailed memory."""
    if not isinstance(machine := tables.get("machine"), Mapping):
        return {}
    machine = {"pipeline": {"width": 2, "in_order": True, "load_latency": 2}, **machine}
    if isinstance(memory := machine.get("memory"), Mapping) and memory.get("kind") == "analytic":
        machine["memory"] = {**memory, "kind": "detailed"}
    return {"machine": machine}


def _warn(message: str) -> None:
    warnings.warn(message, FutureWarning, stacklevel=1)
