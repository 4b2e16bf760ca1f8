"""The curves of each profile and trace in a hierarchy, made once in a process."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.parts.memory.analytic import curves
from jitterlab.parts.memory.analytic.curves import CODE, CURVE, DATA, MOST_WAYS, Reuse, Shape
from jitterlab.parts.memory.analytic.profile_reuse import profile_reuse
from jitterlab.parts.memory.config import MemoryConfig
from jitterlab.parts.memory.kernel_code import KernelCode, RecordedCode
from jitterlab.workloads.profile import Profile
from jitterlab.workloads.trace import Trace, as_trace, has_curves

if TYPE_CHECKING:
    from jitterlab.parts.memory.analytic.trace_phases import Phases
    from jitterlab.workloads.kernel.handlers import Handler

_SORTS = {"instructions": (CODE,), "data": (DATA,), "both": (CODE, DATA)}


class Program(NamedTuple):
    """A profile without phases, or a trace, in one hierarchy."""

    curves: NDArray[Any]  # by level, for the whole program and then for each phase of a trace
    labels: Sequence[int] = ()  # the phase of each stretch of a trace's lap
    ends: Sequence[float] = ()  # and the instructions up to its end
    warnings: tuple[str, ...] = ()


def _shape(lines: int, ways: int, line: int, holds: str) -> Shape:
    sets = lines // ways
    if ways > MOST_WAYS:
        sets, ways = round(lines / MOST_WAYS), MOST_WAYS
    return Shape(sets, ways, line, _SORTS[holds], False)


def shapes_of(config: MemoryConfig) -> dict[str, Shape]:
    """Return the caches, nearest to the core first, and then the TLBs."""
    shapes = {
        name: _shape(cache.size // cache.line, cache.ways, cache.line, cache.holds)
        for name, cache in sorted(config.caches.items(), key=lambda item: item[1].level)
    }
    for name, tlb in config.tlbs.items():
        shape = _shape(tlb.entries, min(tlb.ways, tlb.entries), config.page, tlb.holds)
        shapes[name] = shape._replace(is_tlb=True)
    return shapes


def _records(
    shapes: tuple[Shape, ...], whole: list[Reuse], phases: Sequence[tuple[list[Reuse], float]] = ()
) -> NDArray[Any]:
    records = np.zeros((len(shapes), 1 + len(phases)), CURVE)
    for number, (reuses, lasts) in enumerate([(whole, math.inf), *phases]):
        for level, shape in enumerate(shapes):
            curves.fill(records[level, number], reuses[level], shape, whole[level], lasts)
    return records


class _Keyed:
    """A profile that can be a key."""

    def __init__(self, profile: Profile) -> None:
        self.profile, self._key = profile, tuple(use[1:] for use in profile.uses())

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and self._key == other._key


@lru_cache(maxsize=256)
def _of_profile(keyed: _Keyed, shapes: tuple[Shape, ...]) -> Program:
    return Program(_records(shapes, profile_reuse(keyed.profile, shapes)))


@lru_cache(maxsize=48)
def _of_trace(file: Path, format: str | None, version: tuple[int, int], shapes: tuple[Shape, ...]) -> Program:
    from jitterlab.parts.memory.analytic.measured import load, measure

    phases, warnings = load(file, shapes) if has_curves(file) else measure(file, format, shapes)
    return _of_phases(phases, shapes, warnings)


@lru_cache(maxsize=16)
def _of_handler(handler: "Handler", shapes: tuple[Shape, ...]) -> Program:
    from jitterlab.parts.memory.analytic.trace_phases import phases_of
    from jitterlab.parts.memory.analytic.trace_reuse import count_trace
    from jitterlab.workloads.kernel.handlers import lap_of

    return _of_phases(phases_of(count_trace([lap_of(handler, 1).references], shapes)), shapes, [])


def _of_phases(found: "Phases", shapes: tuple[Shape, ...], warnings: list[str]) -> Program:
    whole, each, labels, ends = found
    lengths = np.diff(ends, prepend=0)
    phases = [(reuses, lengths[labels == label].mean()) for label, reuses in enumerate(each)]
    return Program(_records(shapes, whole, phases), labels.tolist(), ends.tolist(), tuple(warnings))


def program_of(references: KernelCode | Trace, shapes: tuple[Shape, ...]) -> Program:
    """Return the curves of a profile without phases, or of a trace, which is read again only if it has changed."""
    if isinstance(references, Profile):
        return _of_profile(_Keyed(references), shapes)
    if isinstance(references, RecordedCode):
        return _of_handler(references.handler, shapes)
    files.require_file(references.file)
    status = references.file.stat()
    return _of_trace(references.file, references.format, (status.st_mtime_ns, status.st_size), shapes)


def derive_curves(trace: Trace | files.PathLike, output: files.PathLike, memory: MemoryConfig) -> None:
    """Read a trace once, and save all that analytic memory needs of it in `output`, whose name ends in .npz.

    That file then serves as the trace, at once and with the same results, in any machine with the caches of `memory`.
    """
    from jitterlab.parts.memory.analytic.measured import measure, save

    trace = as_trace(trace)
    if not isinstance(memory, MemoryConfig) or not memory.caches:
        raise InputError(f"memory: {shown(memory)} has no caches. Give a scenario's machine.memory.")
    if not has_curves(Path(output)):
        raise InputError(f"{output}: curves are told from a trace by the name. End it in .npz.")
    files.require_writable(output, inputs=[trace.file])
    shapes = tuple(shapes_of(memory).values())
    save(measure(trace.file, trace.format, shapes), shapes, output)
