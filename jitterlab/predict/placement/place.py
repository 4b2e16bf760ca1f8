"""Advice on which programs to run on which cores."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError, shown
from jitterlab.base.progress import progress
from jitterlab.base.units import counted, exact_time, format_percent, parse_option_time
from jitterlab.display.result import Result
from jitterlab.parts.memory.analytic.programs import program_of, shapes_of
from jitterlab.parts.memory.caveats import of_latencies
from jitterlab.predict.placement import report
from jitterlab.predict.placement.classes import Pairs, characters, probes
from jitterlab.predict.placement.cliffs import USUAL_INSTRUCTIONS, Cliffs
from jitterlab.predict.placement.machines import target_of
from jitterlab.predict.placement.programs import Program, programs_of
from jitterlab.predict.placement.ranking import independent_cores
from jitterlab.predict.placement.search import USUAL_EFFORT, Search
from jitterlab.predict.placement.steady import Bench, Pace
from jitterlab.simulation.machine import Machine
from jitterlab.simulation.scenario import Scenario
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace

Given = Profile | Trace | files.PathLike
_SHORTEST_TURN_NS, _LONGEST_TURN_NS = 100_000, 10 * 10**9
_USES_OF_A_LINE, _SETTLED = 10, 0.95


@guard.guarding()
def place(
    programs: Sequence[Given] | Mapping[str, Given],
    machine: Machine | Scenario | files.PathLike | None = None,
    *,
    cpus: object = None,
    commands: Mapping[str, str | Sequence[str]] | None = None,
    changes: Mapping[str, Any] | None = None,
    time_slice: object = "4ms",
    effort: float = 1.0,
    output: files.PathLike | None = None,
    format: str | None = None,
    seed: int = 1,
) -> Result:
    """Class programs as poison, vulnerable or neutral, and find the cores on which they get the most done.

    A program is a trace, a profile, a file of either, or a built-in profile's name. The machine is this one (its
    `cpus`), a preset, a scenario or a `Machine`, with `changes` at dotted paths. Programs on one core take turns of
    `time_slice`. `commands` go into the `taskset` lines, by name, and `output` is a shell script to write them to.
    `effort` lengthens the search, and the checks in detailed memory of the placements that are at a cache's cliff.
    """
    turn = int(parse_option_time("time-slice", time_slice))
    if not _SHORTEST_TURN_NS <= turn <= _LONGEST_TURN_NS:
        raise InputError(f"A time slice of {exact_time(turn)} is not allowed. Give from 100us to 10s.")
    if not isinstance(effort, int | float) or not 0 < effort <= 1000:
        raise InputError(f"An effort of {shown(effort)} is not allowed. Give a number above 0 and up to 1000.")
    each = programs_of(programs, commands or {}, format)
    if output is not None:
        files.require_writable(output, inputs=[program.file for program in each])
    target = target_of(machine, cpus, changes or {})
    chip, count, references = target.machine, len(each), [program.references for program in each]
    with progress("Reading the programs", count) as advance:
        assert chip.memory is not None
        warnings = of_latencies(chip.memory, chip.frequency)
        for number, program in enumerate(each):
            warnings += _caveats(program, chip)
            advance(number + 1)

    if output is not None and (unnamed := [program.name for program in each if not program.has_command]):
        warnings.append(f"The script runs {', '.join(map(shown, unnamed))} by name alone. Give each a --command.")

    # Each program comes twice, so that it can run beside a copy of itself.
    bench = Bench(chip, [*references, *references, *probes(chip)], turn)
    cliffs = Cliffs(bench, chip, USUAL_INSTRUCTIONS * effort)
    pairs = Pairs(cliffs, chip, with_bandwidth=True)
    alone = [pairs.alone(program) for program in range(count)]
    search = Search(cliffs, chip, independent_cores(chip, references), alone, _matrix(pairs, alone, check=False))
    with progress("Searching", 1) as advance:
        found = search.run(USUAL_EFFORT * effort, seed, advance)
    # These come last, so that the advice has the first claim on the checks.
    matrix = _matrix(pairs, alone, check=True)
    classes = characters(Pairs(cliffs, chip, with_bandwidth=False), range(count), 2 * count, 2 * count + 1)

    provenance = {
        "seed": seed,
        "config": {"machine": chip.to_dict(defaults=True), "time_slice_ns": turn, "effort": effort},
        "programs": {program.name: program.references.to_dict() for program in each},
        "inputs": {str(program.file): files.digest(program.file) for program in each if program.file},
    }
    findings = report.Findings(each, target, alone, classes, matrix, pairs.by_turns, search, found, cliffs)
    result = report.describe(findings, [*warnings, *bench.warnings], provenance)
    if output is not None:
        lines = "".join(f"{line} &\n" for line in result.tables["placement"]["command"])
        files.write_text(output, f"#!/bin/sh\n{lines}wait\n")
    return result


def _matrix(pairs: Pairs, alone: Sequence[Pace], *, check: bool) -> NDArray[np.float64]:
    """Return each program's slowdown beside each other. Without `check`, a cliff counts at its worst."""
    count = len(alone)
    cpi = np.zeros((count, count))
    with progress("Running each pair", count * (count + 1) / 2) as advance:
        for done, (one, other) in enumerate(combinations_with_replacement(range(count), 2)):
            found = pairs.together(one, other + count * (one == other), check=check)
            both = [each.known.cpi if check else each.slowest for each in found]
            # One of two copies may win the cache, and either could.
            cpi[one, other], cpi[other, one] = [np.mean(both)] * 2 if one == other else both
            advance(done + 1)
    return np.maximum(cpi / [[pace.cpi] for pace in alone] - 1, 0)


def _caveats(program: Program, machine: Machine) -> list[str]:
    """Warn of a program without references, and of a trace that ends before it has shown its use of the last level."""
    assert machine.memory is not None
    references, level = program.references, machine.memory.last_level
    if isinstance(references, Profile):
        stages = [stage for _, stage in references.stages()] or [references]
        silent = not any(use.rate for stage in stages for use in stage.uses())
        return [f"{shown(program.name)} has no regions, so it makes no references. Give it [data]."] * silent
    shapes = shapes_of(machine.memory)
    found, shape = program_of(references, tuple(shapes.values())), shapes[level]
    curve, instructions = found.curves[list(shapes).index(level), 0], found.ends[-1]
    windows, footprints = [0, *curve["window"][: curve["bins"]]], [0, *curve["used"][: curve["bins"]]]
    lines, has_settled = footprints[-1], np.interp(instructions / 2, windows, footprints) >= _SETTLED * footprints[-1]
    if lines >= 0.99 * shape.lines or (has_settled and instructions >= _USES_OF_A_LINE * shape.lines):
        return []
    return [
        f"The trace of {shown(program.name)} is too short to fill the cache: its "
        f"{counted(round(instructions), 'instruction')} touch {format_percent(lines / shape.lines)} of {level}. It is "
        "taken to loop over those lines, so the program may need more than it seems. Record it for longer."
    ]
