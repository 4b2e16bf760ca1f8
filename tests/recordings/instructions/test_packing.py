"""Packing loses nothing, and a damaged system is refused or runs."""

import pickle
from contextlib import suppress
from random import Random
from zlib import crc32

import numpy as np
import pandas as pd
import pytest

import jitterlab as jl
from jitterlab.recordings import excerpt
from jitterlab.recordings.instructions import clone, store
from jitterlab.recordings.instructions.encoding import OPERATIONS
from jitterlab.recordings.instructions.packing import cache, model
from jitterlab.recordings.instructions.system import NOBODY, OUTSIDE
from tests.instruction_recordings import Instruction, clone_of
from tests.recordings.instructions.test_excerpt import references
from tests.system_recordings import TYPES, Guest


def tangle(path, seed, stints=60):
    """Blocks of every kind, some of which overlap, run in any order with any accesses, on two CPUs."""
    guest, random = Guest(lines=1), Random(seed)
    program, first = guest.program, len(guest.program.firsts)
    for _ in range(150):
        kinds = [
            (random.choice(OPERATIONS), *[(random.randrange(5),) for _ in range(3)])
            for _ in range(random.randint(1, 9))
        ]
        block = program.block(*[Instruction(*kind) for kind in kinds])
        if random.random() < 0.3:
            rows = program.rows[program.firsts[block] + random.randrange(len(kinds)) :]
            program.block(*[Instruction()] * len(rows))
            program.rows[-len(rows) :] = [(block + 1, *row[1:]) for row in rows]
    for row in range(stints):
        cpu, name = random.randrange(2), random.choice([*TYPES])
        waker = random.choice([NOBODY, OUTSIDE, random.randrange(row) if row else NOBODY])
        guest.run(name, 1, random.randrange(3), cpu=cpu, woken_by=waker, parent=random.randrange(row) if row else None)
        before = program.counts[cpu]
        for block in random.choices(range(first, len(program.firsts)), k=10) * random.choice([1, 8]):
            places = sorted(random.choices(range(program.lengths[block]), k=random.randrange(4)))
            addresses = [random.randrange(2 ** random.choice([8, 14, 40])) for _ in places]
            accesses = [
                (at, random.choice("rw"), to, 2 ** random.randrange(5))
                for at, to in zip(places, addresses, strict=True)
            ]
            program.run(block, *accesses, thread=cpu)
        guest.stints[-1]["instructions"] += program.counts[cpu] - before
    return guest.save(path)


@pytest.mark.parametrize("seed", range(4))
def test_packing_loses_nothing(tmp_path, seed):
    whole = tangle(tmp_path / "whole", seed)
    excerpt.save_excerpt(whole, np.ones(60, bool), tmp_path / "packed")
    packed, cut = jl.read(tmp_path / "packed"), excerpt.between(whole.instructions, 0, 2**40)
    assert [references(packed, cpu) for cpu in (0, 1)] == [references(whole, cpu) for cpu in (0, 1)]
    for ours, theirs in zip((packed.instructions.code, *packed.system), (cut.code, *cut.system), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_like=True)
    assert references(pickle.loads(pickle.dumps(packed))) == references(whole)


def test_the_model_is_the_one_that_stored_clones_were_packed_with(tmp_path):
    arrays = clone_of(tangle(tmp_path / "whole", 0)).instructions.arrays
    assert crc32(arrays["words"].astype(np.uint8)) == 4142324673  # another model needs a new format version


def test_a_loop_over_an_array_takes_next_to_no_room(tmp_path):
    guest = Guest()
    for line in range(20_000):
        guest.program.run(guest.code["app"][line % 7], (0, "r", 2**24 + 64 * line))
    guest.run("app", 1)
    guest.stints[0]["instructions"] = guest.program.counts[0]
    assert len(clone_of(guest.save(tmp_path / "guest")).instructions.arrays["words"]) < 100


def test_unpacked_words_are_kept_and_a_damaged_copy_of_them_is_not_used(tmp_path, monkeypatch):
    whole, calls, unpacked = tangle(tmp_path / "whole", 1, 20), [], model.unpacked
    path = clone_of(whole).path
    monkeypatch.setattr(cache, "LEAST_WORDS", 0)
    monkeypatch.setattr(model, "cache_folder", lambda: str(tmp_path))
    monkeypatch.setattr(model, "unpacked", lambda *given: calls.append(1) or unpacked(*given))
    assert references(jl.read(path)) == references(jl.read(path)) == references(whole)
    assert len(calls) == 1
    content = bytearray((kept := next(tmp_path.glob("*.words"))).read_bytes())
    content[len(content) // 2] ^= 1
    kept.write_bytes(content)
    assert references(jl.read(path)) == references(whole)
    assert len(calls) == 2


def use(path):
    """Return whether it was refused. Any other error fails the test."""
    with suppress(jl.InputError):
        recording = jl.read(path)
        str(jl.inspect(recording))
        references(recording)
        return False
    return True


@pytest.mark.slow
def test_a_clone_with_any_array_damaged_is_refused_or_runs(tmp_path):
    sound, random, refused = clone_of(tangle(tmp_path / "whole", 1, 20)), Random(1), set()
    for name, values in sound.instructions.arrays.items():
        for value in (-1, 2**40, random.randrange(200), None):
            damaged = values[:-1] if value is None else values.copy()
            if value is not None and len(values):
                damaged[random.randrange(len(values))] = value
            clone.write(tmp_path / "damaged", sound.metadata(), {**sound.instructions.arrays, name: damaged})
            if use(tmp_path / "damaged"):
                refused.add(name)
    assert refused >= {"words", "facts", "names", "chunks.words", "chunks.instructions", "stints.type", "code.kinds"}


@pytest.mark.slow
def test_a_recording_with_any_column_damaged_is_refused_or_runs(tmp_path):
    sound, refused = tangle(tmp_path / "whole", 1, 20), set()
    trace = sound.instructions
    for table, column in [("stints", name) for name in sound.system.stints] + [
        ("pages", "frame"),
        ("types", "category"),
    ]:
        for value in (-5, 2**62) if column != "category" else ("other",):
            changed = getattr(sound.system, table).copy()
            changed.loc[len(changed) // 2, column] = value
            damaged = store.InstructionTrace(
                trace.path, trace.version, trace.code, trace.chunks, sound.system._replace(**{table: changed})
            )
            store.write(tmp_path / "damaged", sound.metadata(), damaged, None)
            if use(tmp_path / "damaged"):
                refused.add(column)
            else:
                jl.fit(tmp_path / "damaged", output=tmp_path / "clone")
                assert not use(tmp_path / "clone")
    assert refused >= {"cpu", "instructions", "type", "thread", "start_ns", "woken_by", "frame", "category"}


def test_a_stint_that_ends_within_a_block_is_damage(tmp_path):
    guest = Guest()
    guest.run("app")
    guest.run("read")
    guest.stints[0]["instructions"] -= 1
    guest.stints[1]["instructions"] += 1
    with pytest.raises(jl.InputError, match="does not fit its code and stints"):
        jl.inspect(guest.save(tmp_path / "guest"))
