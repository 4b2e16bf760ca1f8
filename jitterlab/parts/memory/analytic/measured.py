"""What one pass over a trace finds in one hierarchy, and a small file of it that analytic memory takes as the trace."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.parts.memory.analytic.curves import BINS, MOST_PHASES, SEGMENTS, Reuse, Shape
from jitterlab.parts.memory.analytic.trace_phases import Phases, phases_of
from jitterlab.parts.memory.analytic.trace_reuse import count_trace
from jitterlab.workloads.traces.reader import Reader

_VERSION = 1


class Measured(NamedTuple):
    """A trace's phases, and what was wrong with it."""

    phases: Phases
    warnings: list[str]


def measure(file: Path, format: str | None, shapes: Sequence[Shape]) -> Measured:
    """Read a trace."""
    reader = Reader(file, format)
    found = count_trace(reader, shapes)
    warnings = list(reader.warnings)
    if not found.has_fetches:
        warnings.append(f"{file.name} shows no instruction fetches, so each reference counts as one instruction.")
    return Measured(phases_of(found), warnings)


def _described(shapes: Sequence[Shape]) -> str:
    sorts = {(0,): "instructions", (1,): "data", (0, 1): "both"}
    return "; ".join(
        f"{'TLB, ' * each.is_tlb}{each.sets} sets x {each.ways} ways x {each.line} B of {sorts[each.sorts]}"
        for each in shapes
    )


def save(measured: Measured, shapes: Sequence[Shape], output: files.PathLike) -> None:
    """Write NumPy's archive, with an array for each level and field: first of the whole trace, then of each phase."""
    whole, each, labels, ends = measured.phases
    arrays: dict[str, Any] = {"version": _VERSION, "caches": _described(shapes), "labels": labels, "ends": ends}
    arrays["warnings"] = np.array(measured.warnings, str)
    for level, reuses in enumerate(zip(whole, *each, strict=True)):
        arrays |= {f"{name}{level}": np.array([getattr(reuse, name) for reuse in reuses]) for name in Reuse._fields}
    with files.atomic_path(output) as partial, partial.open("wb") as stream:
        np.savez_compressed(stream, **arrays)


def _reuses(arrays: Any, level: int, shape: Shape, count: int) -> list[Reuse]:
    """Return one level's, which must be of the sizes that the kernels rely on."""
    sizes: dict[str, tuple[int, ...]] = dict.fromkeys(("window", "used", "sent", "spread"), (BINS,))
    sizes |= {"hits": (BINS, 2, shape.ways), "hidden": (BINS, 2), "cold": (BINS, 2), "misses": (2,), "accesses": (2,)}
    fields = [arrays[f"{name}{level}"].astype(float) for name in Reuse._fields]
    for name, values in zip(Reuse._fields, fields, strict=True):
        if values.shape != (count, *sizes.get(name, ())) or not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError(name)
    return [Reuse(*values) for values in zip(*fields, strict=True)]


def load(file: Path, shapes: Sequence[Shape]) -> Measured:
    """Read what `save` wrote for the same hierarchy."""
    try:
        with np.load(file, allow_pickle=False) as arrays:
            version, caches = int(arrays["version"]), str(arrays["caches"])
            if version == _VERSION and caches == _described(shapes):
                labels, ends = arrays["labels"].astype(np.int64), arrays["ends"].astype(float)
                phases = len(np.unique(labels))
                if not (0 < len(labels) <= SEGMENTS and labels.shape == ends.shape == (len(ends),)):
                    raise ValueError("stretches")
                if not (
                    labels.min() == 0
                    and labels.max() + 1 == phases <= MOST_PHASES
                    and (np.diff(ends, prepend=0) >= 1).all()
                ):
                    raise ValueError("phases")
                count = 1 + phases if phases > 1 else 1
                levels = [_reuses(arrays, level, shape, count) for level, shape in enumerate(shapes)]
                whole, *each = (list(reuses) for reuses in zip(*levels, strict=True))
                return Measured(Phases(whole, each, labels, ends), arrays["warnings"].astype(str).tolist())
    except (OSError, ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{file} is damaged, or is no file of jl.derive_curves. Derive it again.") from None
    if version != _VERSION:
        raise InputError(f"{file} is of version {version} of the curves, and this is {_VERSION}. Derive it again.")
    raise InputError(
        f"{file} has the curves for other caches ({caches}) than these ({_described(shapes)}). Give the trace "
        "itself, or derive its curves for this machine."
    )
