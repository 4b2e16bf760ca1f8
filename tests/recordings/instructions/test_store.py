"""Recordings with instructions are stored, and decoded to the references that were made."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jitterlab as jl
from jitterlab.workloads.instructions.decoding import Decoder
from jitterlab.workloads.references import FETCH, READ, WRITE
from tests.instruction_recordings import Instruction, Program


def decoded(recording, thread=0):
    with recording.instructions.opened() as chunks:
        blocks = [each.references.copy() for each in Decoder(recording.instructions, chunks, thread)]
    return [tuple(row) for row in np.concatenate(blocks)[["kind", "address", "size", "instructions"]].tolist()]


def small(path):
    program = Program()
    block = program.block(*[Instruction()] * 3)
    for turn in range(5000):
        program.run(block, (1, "r", 64 * turn), thread=turn % 2)
    return program.save(path)


ADDRESSES = st.one_of(st.integers(0, 2**12), st.integers(0, 2**58)).map(lambda line: 32 * line)
ACCESSES = st.lists(st.tuples(st.integers(0, 3), st.sampled_from("rw"), ADDRESSES), max_size=5).map(sorted)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 1), ACCESSES), min_size=1, max_size=20))
def test_each_instruction_is_a_fetch_and_then_its_accesses(tmp_path_factory, runs):
    program, expected = Program(), []
    blocks = [program.block(*[Instruction()] * 4) for _ in range(2)]
    for block, accesses in runs:
        program.run(blocks[block], *accesses)
        for place in range(4):
            own = [(FETCH, 0x400000 + 16 * block + 4 * place, 4)]
            own += [(WRITE if kind == "w" else READ, address, 8) for at, kind, address in accesses if at == place]
            expected += [(*each, number == len(own)) for number, each in enumerate(own, 1)]
    assert decoded(program.save(tmp_path_factory.mktemp("each") / "p.parquet")) == expected


def test_the_pieces_of_a_vector_are_one_access(tmp_path):
    program = Program()
    program.run(program.block(Instruction()), *[(0, "r", 4096 + 8 * piece) for piece in range(4)])
    assert decoded(program.save(tmp_path / "p.parquet"))[1:] == [(READ, 4096, 32, 1)]


def test_a_saved_copy_is_the_same_program(tmp_path):
    first = small(tmp_path / "p.parquet")
    first.save(tmp_path / "copy.parquet")
    copy = jl.read(tmp_path / "copy.parquet")
    assert copy.instructions.by_thread == {0: 7500, 1: 7500}
    assert decoded(copy, 1) == decoded(first, 1)
    assert copy.sync.equals(first.sync)


def test_a_flipped_byte_is_an_error_and_no_other_program(tmp_path):
    content = bytearray(small(path := tmp_path / "p.parquet").instructions.path.read_bytes())
    content[50] ^= 1
    (damaged := path.with_name("damaged.parquet")).write_bytes(content)
    with pytest.raises(jl.InputError, match="damaged"):
        decoded(jl.read(damaged))


def test_words_that_name_no_block_are_an_error(tmp_path):
    program = Program()
    program.run(program.block(Instruction()))
    program.words[0].append(2 << 1)
    with pytest.raises(jl.InputError, match="does not fit its code"):
        decoded(program.save(tmp_path / "p.parquet"))


def test_a_file_that_was_recorded_again_is_not_read_with_the_old_code(tmp_path):
    first, program = small(tmp_path / "p.parquet"), Program()
    program.run(program.block(Instruction()))
    program.save(tmp_path / "p.parquet")
    with pytest.raises(jl.InputError, match="has changed since it was read"):
        decoded(first)
