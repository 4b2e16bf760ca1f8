"""Some of a system's stints as a recording of their own, with just the code, types, threads and pages they use."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import require_memory
from jitterlab.recordings.instructions import clone, store
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT
from jitterlab.recordings.instructions.packing.trace import arrays_of
from jitterlab.recordings.instructions.system import NOBODY, OUTSIDE, PAGE_SHIFT, System
from jitterlab.recordings.instructions.wide import Integers, firsts_of, parts_of, stretches
from jitterlab.recordings.recording import Recording

_BYTES_AN_INSTRUCTION = 24


class Excerpt(NamedTuple):
    """Its `code`, in the order of addresses, its tables, and each CPU's wide `words`."""

    code: pd.DataFrame
    system: System
    words: dict[int, Integers]


def of_types(system: System, names: Collection[str]) -> NDArray[np.bool_]:
    """Return, by stint, whether its type has one of these names."""
    known = system.types["name"].tolist()
    for name in sorted(set(names) - set(known)):
        raise InputError(f"{shown(name)} is no type of this recording. {suggest(name, known, 'types')}")
    return np.asarray(system.types["name"].isin(names).to_numpy()[system.stints["type"].to_numpy()])


def save_excerpt(recording: Recording, is_kept: NDArray[np.bool_], path: files.PathLike) -> None:
    """Write a packed recording of the stints that are kept. A wake-up by any other comes from OUTSIDE."""
    trace = recording.instructions
    if not isinstance(trace, store.InstructionTrace) or trace.system is None:
        raise InputError(f"{recording.name} is no recording of a whole system. Make one with `record system`.")
    is_kept = np.asarray(is_kept)
    if is_kept.dtype != bool or is_kept.shape != (len(trace.system.stints),) or not is_kept.any():
        raise InputError(f"Give a truth value for each of the {len(trace.system.stints):,} stints, and keep some.")
    files.require_writable(path, inputs=[trace.path])
    excerpt = _cut(trace, parts_of(trace.system.stints), is_kept)
    details = {key: value for key, value in recording.details.items() if key != "clone"}
    metadata = recording.metadata() | {"span_ns": excerpt.system.end_ns, "cpus": [*excerpt.words], "details": details}
    clone.write(path, metadata, arrays_of(*excerpt))


def between(trace: store.InstructionTrace, begin: int, end: int) -> Excerpt:
    """Return the blocks that begin from one position and before another."""
    assert trace.system is not None
    parts = parts_of(trace.system.stints, [begin, end])
    return _cut(trace, parts, parts["position"].between(begin, end - 1).to_numpy())


def _cut(trace: store.InstructionTrace, parts: pd.DataFrame, is_kept: NDArray[np.bool_]) -> Excerpt:
    assert trace.system is not None
    wanted = int(parts["instructions"][is_kept].sum())
    require_memory(_BYTES_AN_INSTRUCTION * wanted, f"An excerpt of {wanted:,} instructions", "Keep fewer stints.")
    pieces, counts = dict[int, list[Integers]](), np.zeros(len(parts), np.int64)
    for stretch in stretches(trace, parts[: np.flatnonzero(is_kept)[-1] + 1]):
        counts[stretch.parts] += stretch.instructions
        if stretch.instructions[is_kept[stretch.parts]].any():
            is_wanted = np.repeat(is_kept[stretch.parts], np.diff(stretch.ends, prepend=0))
            pieces.setdefault(stretch.cpu, []).append(stretch.words[: len(is_wanted)][is_wanted])
    words = {cpu: np.concatenate(pieces.pop(cpu)) for cpu in [*pieces]}
    kept, dropped = (
        np.bincount(parts["stint"], counts * which, len(trace.system.stints)).astype(np.int64)
        for which in (is_kept, np.arange(len(parts)) < is_kept.argmax())
    )
    code = _own_code(trace.code, words)
    return Excerpt(code, _own_tables(trace.system, kept, dropped)._replace(pages=_own_pages(trace, code, words)), words)


def rows_in(firsts: Integers, lengths: Integers) -> Integers:
    """Return the rows of these runs, one run after another."""
    return np.asarray(np.arange(lengths.sum()) + np.repeat(firsts - (np.cumsum(lengths) - lengths), lengths))


def _own_code(code: pd.DataFrame, words: dict[int, Integers]) -> pd.DataFrame:
    """Return the blocks that run, and give the words their new numbers."""
    firsts, places = firsts_of(code), {cpu: np.flatnonzero(wide & 1 == 0) for cpu, wide in words.items()}
    used = np.flatnonzero(np.bincount(np.concatenate([words[cpu][at] >> 1 for cpu, at in places.items()])))
    lengths, numbers = np.diff(firsts)[used], np.zeros(len(firsts), np.int64)
    own = code.iloc[rows_in(firsts[used], lengths)].drop(columns="block")
    # QEMU translates the same code again for each mapping of it, and after a flush.
    digests = np.add.reduceat(pd.util.hash_pandas_object(own, index=False).to_numpy(), np.cumsum(lengths) - lengths)
    keys = np.column_stack([code["address"].to_numpy()[firsts[used]], digests])
    _, kept, number_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    numbers[used] = number_of.ravel()
    for cpu, at in places.items():
        words[cpu][at] = numbers[words[cpu][at] >> 1] << 1
    blocks = np.repeat(np.arange(len(kept), dtype=np.uint32), lengths[kept])
    return code.iloc[rows_in(firsts[used[kept]], lengths[kept])].assign(block=blocks).reset_index(drop=True)


def _own_pages(trace: store.InstructionTrace, code: pd.DataFrame, words: dict[int, Integers]) -> pd.DataFrame:
    assert trace.system is not None
    address = code["address"].to_numpy().view(np.int64)
    frames = [address >> PAGE_SHIFT, address + code["size"].to_numpy() - 1 >> PAGE_SHIFT]
    frames += [pd.unique(wide[wide & 1 == 1] >> DELTA_SHIFT + PAGE_SHIFT) for wide in words.values()]
    pages = trace.system.pages
    return pages[pages["frame"].isin(np.concatenate(frames))].sort_values("frame", kind="stable", ignore_index=True)


def _renumbered(numbers: "pd.Series[int]", kept: Integers, otherwise: int = NOBODY) -> Integers:
    places = pd.Index(kept).get_indexer(pd.Index(numbers))
    return np.where(numbers < 0, numbers, np.where(places < 0, otherwise, places))


def _own_tables(system: System, kept: Integers, dropped: Integers) -> System:
    """By stint, so many instructions are `kept`, after so many that are `dropped`."""
    rows = np.flatnonzero(kept)
    stints = system.stints.iloc[rows]
    late = (system.durations_ns[rows] * (dropped[rows] / stints["instructions"].to_numpy())).astype(np.int64)
    starts = stints["start_ns"].to_numpy() + late
    starts[0] = origin = starts.min()
    types, threads = np.unique(stints["type"]), np.unique(stints["thread"][stints["thread"] >= 0])
    functions, numbers = pd.factorize(stints["function"])
    woken_by = np.where(dropped[rows] > 0, NOBODY, _renumbered(stints["woken_by"], rows, OUTSIDE))
    stints = stints.assign(
        instructions=kept[rows],
        type=_renumbered(stints["type"], types),
        thread=_renumbered(stints["thread"], threads),
        function=functions,
        parent=_renumbered(stints["parent"], numbers.to_numpy()),
        start_ns=starts - origin,
        woken_by=woken_by,
        woken_ns=np.where(woken_by == NOBODY, 0, (stints["woken_ns"] - origin).clip(lower=0)),
    )
    return System(stints, system.types.iloc[types], system.threads.iloc[threads], system.pages).tidy()
