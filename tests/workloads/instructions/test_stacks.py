"""The stacks, through the codes that a walk gives each reference, against lists."""

from collections import defaultdict
from random import Random

import numpy as np
import pytest

from jitterlab.predict.clones.measuring import COLD_LINES, EXCERPT, measure
from jitterlab.workloads.instructions import reuse
from jitterlab.workloads.instructions.stacks import MOST_DEPTH
from jitterlab.workloads.references import FETCH
from tests.instruction_recordings import Instruction, Program


def code_of(depth):
    """Exact below 16, and then four codes an octave."""
    octave = depth.bit_length() - 1
    return depth if depth < 16 else 4 * octave + 4 * depth // 2**octave - 4


def slow_codes(references):
    """Return, by thread, where each of its lines was. A stack is a list, with the newest first."""
    stacks, last, codes = defaultdict(list), {}, defaultdict(list)
    for thread, kind, line in references:
        own = stacks[thread, line % 64]
        if line in own:
            codes[thread].append(code_of(own.index(line)))
            own.remove(line)
        else:
            theirs = stacks[last[line], line % 64] if line in last else None
            codes[thread].append(reuse.COLD if theirs is None else reuse.FOREIGN | code_of(theirs.index(line)))
            last[line] = thread
        if kind == "w":
            last[line] = thread
            for stack in stacks.values():
                if line in stack:
                    stack.remove(line)
        own.insert(0, line)
    return codes


def walked(references, path):
    program, turns = Program(), []
    block = program.block(Instruction())
    for thread, kind, line in references:
        program.run(block, (0, kind, 64 * line), thread=thread)
        turns.append((thread, program.counts[thread]))
    trace = program.save(path).instructions
    _, found = measure(trace, np.array(turns), EXCERPT, lambda _: None, {(each, 0) for each in trace.by_thread})
    return {
        thread: (each.codes[each.references["kind"] != FETCH] & (reuse.SOURCE | reuse.DEPTH)).tolist()
        for (thread, _), each in found.items()
    }


@pytest.mark.parametrize(
    ("threads", "sets", "pages", "writes"), [(1, 2, 700, 0.3), (2, 1, 6, 0.3), (5, 3, 90, 0.1), (3, 64, 40, 0.5)]
)
def test_each_line_is_where_lists_have_it(tmp_path, threads, sets, pages, writes):
    random = Random(threads)
    references = [
        (random.randrange(threads), "rw"[random.random() < writes], 64 * random.randint(1, pages) + at % sets)
        for at in range(4000)
    ]
    assert walked(references, tmp_path / "p") == slow_codes(references)


def test_a_write_takes_its_line_from_more_than_64_threads(tmp_path):
    readers = [(thread, "r", 64) for thread in range(70)]
    found = walked([*readers, (3, "w", 64), *readers], tmp_path / "p")
    assert [thread for thread, codes in found.items() if codes[-1] & reuse.SOURCE == reuse.OWN] == [3]


@pytest.mark.parametrize(("pages", "cold_laps"), [(MOST_DEPTH, 1), (MOST_DEPTH + 1, 2)])
def test_a_line_beyond_the_deepest_stack_is_cold_again(tmp_path, pages, cold_laps):
    program = Program()
    block = program.block(Instruction())
    for page in [*range(pages), 0]:
        program.run(block, (0, "r", 4096 * page))
    turns = np.array([(0, EXCERPT), (0, 2 * EXCERPT), (0, pages + 1)])
    (counts,), _ = measure(program.save(tmp_path / "p").instructions, turns, EXCERPT, lambda _: None)
    assert counts[:, COLD_LINES].sum() == pages + cold_laps - 1
