"""What an x86-64 instruction is to an out-of-order core: its operation, and the registers that it waits for.

Capstone gives the operands and the implicit registers. Its flags for reading and writing an operand have gaps, so those
follow from the operand's position and the mnemonic.
"""

import re
from functools import cache
from typing import Any, NamedTuple

import capstone
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.instructions.encoding import OPERATIONS

# A core's model takes the lowest few of a set. The x87 stack is one register, so its instructions run in turn.
_GENERAL = ("ax", "cx", "dx", "bx", "si", "di", *(f"r{number}" for number in range(8, 16)), "bp", "sp")
NAMES = (*_GENERAL, *(f"xmm{number}" for number in range(16)), *(f"mm{number}" for number in range(8)), "st", "flags")
AX, BP, SP, X87, FLAGS = (1 << NAMES.index(name) for name in ("ax", "bp", "sp", "st", "flags"))
VECTORS = (2**24 - 1) << len(_GENERAL)


def _matching(*patterns: str) -> Any:
    return re.compile("|".join(patterns)).fullmatch


_NUMBER = re.compile(r"(?<![\w(])(0x[0-9a-f]+|\d+)")
_IS_NOTHING = _matching("nop|endbr..|pause|fnop|wait|vzeroupper|emms")
_USES_STACK = _matching("push.*|pop|popf.*|call|ret")
_HAS_NO_TARGET = _matching(
    "cmp|test|bt|push|call|j.*|loop.*|v?u?comis.|v?ptest|vtestp.|mul|i?div|prefetch.*|clflush.*|v?pcmp[ie]str.",
    "v?maskmov(dqu|q)|cmps[bwq]|scas.|v?ldmxcsr|f?xrstor.*",
)
_READS_NO_TARGET = _matching(
    "v(?!fn?m(add|sub)|p?gather).*|mov(?![lh]+p).*|lea|pop|set.*|lods.|lddqu|cvt(?!s[ids]2s[sd]).*|pshuf(d|lw|hw|w)",
    "pmov.*|pextr.|extractps|(sqrt|rsqrt|rcp|round)p.|pabs.|phminposuw|aesimc|aeskeygenassist|popcnt|[lt]zcnt",
    "andn|bextr|blsi|blsmsk|blsr|bzhi|pdep|pext|rorx|s[ah][lr]x|mulx|rdrand|rdseed",
)
_ZEROES = _matching("xor|sub|v?pxor|v?xorp.|v?psub[bwdq]|v?pcmp(gt|eq)[bwdq]|v?pandn|v?andnp.")
_READS_FLAGS = _matching("j(?!mp|.?cxz).*|set.*|f?cmov.*|adc|sbb|adcx|adox|rc[lr]")
_WRITES_FLAGS = _matching(
    "add|sub|adc|sbb|and|or|xor|cmp|test|inc|dec|neg|s[ah][lr]d?|r[oc][lr]|bt[src]?|bs[fr]|i?mul|xadd|cmpxchg.*",
    "v?u?comis.|v?ptest|vtestp.|fu?com(ip?|pi)",
)
_OPERATIONS = {
    "return": _matching("i?retf?q?"),
    "branch": _matching("j(?!mp).*|loop.*"),
    "atomic": _matching("mfence"),
    "divide": _matching("i?div"),
    "multiply": _matching("i?mul|mulx|pdep|pext|crc32"),
    "float-divide": _matching("v?(div|sqrt)[sp][sd]|fi?divr?p?|f(sqrt|prem1?|sin|cos|sincos|pa?tan|yl2x.*|2xm1|scale)"),
    "float-multiply": _matching("v?(mul|dp|rcp|rsqrt)[sp][sd]|vfn?m(add|sub).*|fi?mulp?"),
    "float-add": _matching(
        "v?(h?add|h?sub|addsub|min|max|round|cmp.*)[sp][sd]|v?cvt.*|v?u?comis.",
        "fi?(add|subr?)p?|f[iu]?com.*|fi(ld|st.*)|frndint",
    ),
    "move": _matching(
        "mov(abs|zx|sx|sxd|nti|s[bwq])?|v?mov([au]p.|dq[au]|nt.*|s[sd]|[dq])|v?lddqu|push.*|pop|leave|stos.|lods.",
        "fld|fstp?|fxch|prefetch.*",
    ),
}


class Instruction(NamedTuple):
    """The last three are sets of registers, with a bit for each of NAMES."""

    mnemonic: str
    operation: str
    reads: int = 0
    addresses_by: int = 0
    writes: int = 0


@cache
def _disassembler(detail: bool = True) -> Any:
    disassembler = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    disassembler.detail = detail
    return disassembler


@cache
def _bit(register: int) -> int:
    """Return the bit of the whole register. The instruction pointer and the segments have none."""
    name = _disassembler().reg_name(register) or ""
    for pattern, whole in (
        (r"[re]?([abcd])[xlh]", r"\1x"),
        (r"[re]?(si|di|bp|sp)l?", r"\1"),
        (r"(r\d+)[dwb]", r"\1"),
        (r"[yz](mm\d+)", r"x\1"),
        (r"[re]flags", "flags"),
    ):
        if match := re.fullmatch(pattern, name):
            name = match.expand(whole)
    return 1 << NAMES.index(name) if name in NAMES else 0


def _bits(registers: list[int]) -> int:
    return sum({_bit(register) for register in registers})


def describe(encoding: bytes) -> Instruction:
    """Describe the instruction with these bytes. One that is unknown depends on nothing."""
    decoded = next(_disassembler().disasm(encoding, 0, 1), None)
    if decoded is None:
        return Instruction("", "integer")
    *prefixes, name = decoded.mnemonic.split()
    if _IS_NOTHING(name):
        return Instruction(name, "integer")
    operands = decoded.operands
    registers = [each.reg if each.type == capstone.x86.X86_OP_REG else 0 for each in operands]
    memory = [each.mem for each in operands if each.type == capstone.x86.X86_OP_MEM]
    addresses_by = _bits([register for each in memory for register in (each.base, each.index)])
    reads, writes = _explicit(name, registers)
    reads |= _bits(decoded.regs_read) & ~addresses_by | FLAGS * bool(_READS_FLAGS(name))
    writes |= _bits(decoded.regs_write) | FLAGS * bool(_WRITES_FLAGS(name))

    if name == "lea":
        reads, addresses_by = addresses_by, 0
    elif name == "cmpxchg":
        reads, writes = reads | AX, writes | AX
    elif name == "leave":
        reads, addresses_by, writes = 0, BP, BP | SP
    elif name in ("cdq", "cqo", "cwd"):
        writes &= ~AX
    elif _USES_STACK(name):  # a core's stack engine keeps the pointer
        reads, addresses_by, writes = reads & ~SP, addresses_by | SP, writes & ~SP
    elif name.startswith("f"):
        reads, writes = reads | X87, writes | X87
    if len(memory) == 2 or name[:4] in ("stos", "lods", "scas"):  # strings read only the flag of direction
        reads &= ~FLAGS

    if "lock" in prefixes or (name == "xchg" and memory):
        operation = "atomic"
    elif name in ("jmp", "call"):
        operation = "jump" if operands[0].type == capstone.x86.X86_OP_IMM else "indirect"
    else:
        operation = _operation_of(name) or ("vector" if _bits(registers) & VECTORS else "integer")
    return Instruction(name, operation, reads, addresses_by, writes)


@cache
def _operation_of(name: str) -> str | None:
    return next((operation for operation, matches in _OPERATIONS.items() if matches(name)), None)


def _explicit(name: str, registers: list[int]) -> tuple[int, int]:
    """Return what is read and written of the operands, of which those that are no register are 0."""
    if _HAS_NO_TARGET(name) or (name == "imul" and len(registers) == 1):
        return _bits(registers), 0
    if name in ("xchg", "xadd"):
        return _bits(registers), _bits(registers)
    targets = 2 if name == "mulx" else 1
    writes = _bits(registers[:targets])
    if _ZEROES(name) and registers[-1] and registers[-1] == registers[-2]:
        return 0, writes
    merges = name in ("movss", "movsd") and all(registers)
    is_overwritten = (_READS_NO_TARGET(name) and not merges) or (name == "imul" and len(registers) == 3)
    return _bits(registers[targets:] if is_overwritten else registers), writes


def machine_code(encoding: Any) -> bytes:
    """Return the bytes of the plugin's `encoding`, which begins with their number."""
    return bytes(encoding)[1 : 1 + bytes(encoding)[0]]


def code_table(instructions: NDArray[Any]) -> pd.DataFrame:
    """Return a recording's `code` for the plugin's instructions."""
    encodings, which = np.unique(instructions["encoding"], return_inverse=True)
    rows, shapes = [], {}
    for encoding in map(machine_code, encodings):
        # Details are slow to get, and are the same for instructions that differ only in their numbers.
        *_, mnemonic, operands = next(_disassembler(False).disasm_lite(encoding, 0, 1), ("", ""))
        if (shape := (mnemonic, _NUMBER.sub("", operands))) not in shapes:
            shapes[shape] = describe(encoding)
        _, operation, *registers = shapes[shape]
        rows.append((len(encoding), OPERATIONS.index(operation), *registers))
    columns = ["size", "operation", "reads", "addresses_by", "writes"]
    table = pd.DataFrame(np.array(rows, np.uint64).reshape(-1, len(columns))[which], columns=columns)
    return table.assign(block=instructions["block"], address=instructions["address"])
