"""Make a clone, within its size."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitterlab.analysis.instructions.facts import facts_of
from jitterlab.base.errors import InputError
from jitterlab.base.progress import progress
from jitterlab.base.units import format_percent
from jitterlab.predict.clones import selection
from jitterlab.predict.clones.encoding import arrays_of
from jitterlab.predict.clones.locks import Holds, Kept
from jitterlab.predict.clones.measuring import EXCERPT, INSTRUCTIONS, Excerpt, Measured, measure
from jitterlab.recordings.instructions.clone import Arrays, Clone, clone_of, facts_array, size_of
from jitterlab.recordings.recording import Instructions, Recording
from jitterlab.workloads.replay import packing
from jitterlab.workloads.replay.prepared import prepare
from jitterlab.workloads.replay.timeline import Timeline

Integers = NDArray[np.int64]
MOST_BYTES = 950_000  # of the arrays, which leaves room for the metadata under 1 MB
_MOST_SCRIPT_BYTES, _MOST_SEGMENTS, _MOST_EXCERPTS = 400_000, 2**17, 256
_TURN = 2**14  # instructions, which is about a quantum of detailed memory
_MEETINGS_KEPT, _FEW_HOLDS, _MOST_LOST = 0.95, 2**16, 0.005
_FREE_HOLDS = 2**10  # cost next to nothing, and in a short program they meet more often than is reckoned


class Fitted(NamedTuple):
    """A clone, the `locks` that it keeps, and by thread and segment the recording's counts and its own."""

    clone: Clone
    locks: Kept
    recorded: list[Integers]
    cloned: list[Integers]


def fit_clone(recording: Recording, path: Path, seed: int) -> Fitted:
    """Go through a recording twice, and through its clone once to check it."""
    trace = recording.instructions
    assert trace is not None
    prepared, totals = prepare(recording, None, None), trace.by_thread
    timeline, total = Timeline(prepared.scripts), sum(totals.values())
    locks, scripts = _scripts(recording.name, Holds(prepared.scripts, timeline), total)
    segment = EXCERPT * -(-total // (EXCERPT * _MOST_SEGMENTS))
    numbers = {"threads": [*totals], "instructions": [*totals.values()], "segment": [segment]}
    facts = {"inspection": facts_of(recording), "doubts": prepared.doubts, "unseen_locks": prepared.unseen_locks}
    fixed = {**scripts, **facts_array(facts), **{name: np.array(values) for name, values in numbers.items()}}

    turns = timeline.turns(totals, _TURN)
    with progress(f"Cloning {trace.path.name}", 3 * total) as show:
        done = 0

        def walk(program: Instructions, turns: Integers, wanted: set[tuple[int, int]]) -> Measured:
            def advance(count: int) -> None:
                nonlocal done
                show(done := done + count)

            return measure(program, turns, segment, advance, wanted)

        recorded = walk(trace, turns, set())[0]
        counts = np.concatenate(recorded)
        space, places = selection.Space(counts), [(at, n) for at, own in enumerate(recorded) for n in range(len(own))]
        chosen = selection.spanning(space.points(counts), counts[:, INSTRUCTIONS], _MOST_EXCERPTS, seed)
        found = walk(trace, turns, {places[row] for row in chosen})[1]
        excerpts = [found[places[row]] for row in chosen]

        def arrays_with(excerpts: list[Excerpt]) -> Arrays:
            labels = selection.labels_of(space, recorded, np.array([each.counts for each in excerpts]), segment)
            used = np.flatnonzero(np.bincount(labels))
            return {
                **arrays_of([excerpts[label] for label in used], trace.code),
                "labels": np.searchsorted(used, labels),
            }

        room = MOST_BYTES - size_of(fixed)
        while (size := size_of(arrays := arrays_with(excerpts))) > room:
            if len(excerpts) == 1:
                raise InputError(f"{recording.name} has too many threads for a clone under 1 MB. Use the recording.")
            excerpts = excerpts[: max(int(0.95 * len(excerpts) * room / size), 1)]
        clone = clone_of(path, {**fixed, **arrays})
        own_turns = Timeline(packing.unpack(scripts)).turns(totals, _TURN)  # as it will run, with its work rounded
        return Fitted(clone, locks, recorded, walk(clone, own_turns, set())[0])


def _scripts(name: str, holds: Holds, instructions: int) -> tuple[Kept, Arrays]:
    """Return the most exact scripts that fit."""
    needed = max(holds.needed(_MEETINGS_KEPT), _FREE_HOLDS)
    kept = holds.first(min(needed, _FEW_HOLDS))
    while kept.lost_instructions > _MOST_LOST * instructions and kept.kept < kept.holds:
        kept = holds.first(2 * kept.kept + 1)
    for fine_from in (2**6, 2**10, 2**14):
        if size_of(arrays := packing.pack(kept.scripts, fine_from)) <= _MOST_SCRIPT_BYTES:
            return kept, arrays
    steps = sum(len(script.steps) for script in kept.scripts)
    raise InputError(
        f"{name} has {steps:,} steps of synchronisation that matter, which do not fit a clone under 1 MB. Record about "
        f"{format_percent(_MOST_SCRIPT_BYTES / size_of(arrays))} of it, with --limit or markers."
    )
