"""The operations and registers of the usual instructions, by Intel's manual, and which cycles of them are spinning."""

import numpy as np
import pytest

from jitterlab.probes.qemu import cycles, x86
from jitterlab.probes.qemu.transport import INSTRUCTION
from jitterlab.recordings.instructions.encoding import OPERATIONS

# Bytes | assembly | operation | reads | addresses by | writes
USUAL = """
4801d8       | add rax, rbx                  | integer        | ax bx          |       | ax flags
4801c3       | add rbx, rax                  | integer        | ax bx          |       | bx flags
0107         | add [rdi], eax                | integer        | ax             | di    | flags
4811d8       | adc rax, rbx                  | integer        | ax bx flags    |       | ax flags
31c0         | xor eax, eax                  | integer        |                |       | ax flags
8507         | test [rdi], eax               | integer        | ax             | di    | flags
a801         | test al, 1                    | integer        | ax             |       | flags
4839d8       | cmp rax, rbx                  | integer        | ax bx          |       | flags
480f44c3     | cmove rax, rbx                | integer        | ax bx flags    |       | ax
0f94c4       | sete ah                       | integer        | flags          |       | ax
48d3e0       | shl rax, cl                   | integer        | ax cx          |       | ax flags
c4e2f1f7c3   | shlx rax, rbx, rcx            | integer        | cx bx          |       | ax
488d0437     | lea rax, [rdi+rsi]            | integer        | si di          |       | ax
4899         | cqo                           | integer        | ax             |       | dx
0f1f440000   | nop [rax+rax]                 | integer        |                |       |
4883ec08     | sub rsp, 8                    | integer        | sp             |       | sp flags
488b04f7     | mov rax, [rdi+rsi*8]          | move           |                | si di | ax
48893f       | mov [rdi], rdi                | move           | di             | di    |
488b0500000000 | mov rax, [rip]              | move           |                |       | ax
64488b00     | mov rax, fs:[rax]             | move           |                | ax    | ax
450fb6c1     | movzx r8d, r9b                | move           | r9             |       | r8
53           | push rbx                      | move           | bx             | sp    |
5b           | pop rbx                       | move           |                | sp    | bx
0f1107       | movups [rdi], xmm0            | move           | xmm0           | di    |
c5fe6f0f     | vmovdqu ymm1, [rdi]           | move           |                | di    | xmm1
f20f1007     | movsd xmm0, [rdi]             | move           |                | di    | xmm0
f20f10c1     | movsd xmm0, xmm1              | move           | xmm0 xmm1      |       | xmm0
480fafc3     | imul rax, rbx                 | multiply       | ax bx          |       | ax flags
486bc303     | imul rax, rbx, 3              | multiply       | bx             |       | ax flags
48f7e3       | mul rbx                       | multiply       | ax bx          |       | ax dx flags
48f7f3       | div rbx                       | divide         | ax dx bx       |       | ax dx flags
f20f5807     | addsd xmm0, [rdi]             | float-add      | xmm0           | di    | xmm0
660f2ec1     | ucomisd xmm0, xmm1            | float-add      | xmm0 xmm1      |       | flags
f2480f2cc0   | cvttsd2si rax, xmm0           | float-add      | xmm0           |       | ax
f20fc2c101   | cmpltsd xmm0, xmm1            | float-add      | xmm0 xmm1      |       | xmm0
c5f559c2     | vmulpd ymm0, ymm1, ymm2       | float-multiply | xmm1 xmm2      |       | xmm0
c4e2f5b8c2   | vfmadd231pd ymm0, ymm1, ymm2  | float-multiply | xmm0 xmm1 xmm2 |       | xmm0
660f51c1     | sqrtpd xmm0, xmm1             | float-divide   | xmm1           |       | xmm0
660fefc0     | pxor xmm0, xmm0               | vector         |                |       | xmm0
c5f057c1     | vxorps xmm0, xmm1, xmm1       | vector         |                |       | xmm0
660ffec1     | paddd xmm0, xmm1              | vector         | xmm0 xmm1      |       | xmm0
c5fdd7c1     | vpmovmskb eax, ymm1           | vector         | xmm1           |       | ax
f00fb117     | lock cmpxchg [rdi], edx       | atomic         | ax dx          | di    | ax flags
f00fc107     | lock xadd [rdi], eax          | atomic         | ax             | di    | ax flags
8707         | xchg [rdi], eax               | atomic         | ax             | di    | ax
0faef0       | mfence                        | atomic         |                |       |
7500         | jne                           | branch         | flags          |       |
eb00         | jmp                           | jump           |                |       |
e800000000   | call                          | jump           |                | sp    |
ffd0         | call rax                      | indirect       | ax             | sp    |
3effe0       | notrack jmp rax               | indirect       | ax             |       |
f3c3         | rep ret                       | return         |                | sp    |
"""
ROWS = [[cell.strip() for cell in line.split("|")] for line in USUAL.strip().splitlines()]


def expected(row):
    return [row[2], *(sum(1 << x86.NAMES.index(name) for name in names.split()) for names in row[3:])]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[1])
def test_an_instruction_has_its_operation_and_registers(row):
    assert list(x86.describe(bytes.fromhex(row[0]))[1:]) == expected(row)


def test_the_table_has_a_row_for_each_use_of_an_encoding():
    encodings = [bytes.fromhex(row[0]) for row in ROWS] * 2
    instructions = np.array([(0, 0, bytes([len(each)]) + each, 0) for each in encodings], INSTRUCTION)
    table = x86.code_table(instructions)
    found = table[["operation", "reads", "addresses_by", "writes"]].to_numpy().tolist()
    assert [[OPERATIONS[first], *rest] for first, *rest in found] == [*map(expected, ROWS)] * 2
    assert table["size"].tolist() == [*map(len, encodings)]


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("8b07 85c0 75fa", cycles.BARE),  # load, test, branch
        ("8b07 83e001 75fa", cycles.BARE),  # the same with a mask
        ("8b07 ffc9 75fa", cycles.WORK),  # a counted loop
        ("ffc1 8b07 85c0 75fa", cycles.WORK),  # counts until it is told to stop
        ("8b07 8d5101 89d1 85c0 75fa", cycles.WORK),  # the same through another register
        ("f390 8b07 ffc9 75fa", cycles.PAUSING),
        ("ffc1 b801000000 8707 85c0 75fa", cycles.BARE),  # counts its failed exchanges
        ("b801000000 8707 ffc9 75fa", cycles.WORK),  # a counted loop of exchanges
        ("f0ff07 f390 ebfa", cycles.WORK),  # an atomic increment
        ("f20f59c1 f390 8b07 85c0 75fa", cycles.WORK),  # computes, and gives way in each round
        ("4869c0e8030000 f390 8b0f 85c9 75fa", cycles.WORK),  # the same with whole numbers
        ("ffc1 f048830c2400 8b07 85c0 75fa", cycles.WORK),  # counts beside a fence
        ("f20f1007 660f2ec1 72fa", cycles.BARE),  # waits for a double to grow
        ("0f31 3b07 72fa", cycles.WORK),  # a delay by the clock
    ],
)
def test_a_cycle_is_spinning_only_if_it_cannot_progress(code, verdict):
    assert cycles.verdict([x86.describe(bytes.fromhex(each)) for each in code.split()]) == verdict
