"""Tell spinning from work, for a cycle of instructions that uses the same addresses again and again."""

from collections.abc import Sequence

from jitterlab.probes.qemu.x86 import FLAGS, NAMES, SP, Instruction

WORK, BARE, PAUSING = 1, 2, 3  # as in spinning.c
_PAUSES = ("pause", "syscall")  # the only system call that a cycle can have is sched_yield
_EXCHANGES = ("xchg", "cmpxchg", "cmpxchg8b", "cmpxchg16b", "bts", "btr", "or")
_ARITHMETIC = ("multiply", "divide", "float-add", "float-multiply", "float-divide", "vector")  # beyond counting
_CHANGE_BY_THEMSELVES = ("rdtsc", "rdtscp", "rdrand", "rdseed", "")  # the last is an instruction that is not known


def verdict(cycle: Sequence[Instruction]) -> int:
    """Judge one round by its registers. The plugin sees for itself whether memory changes."""
    atomics = {each.mnemonic for each in cycle if each.operation == "atomic" and not _is_fence(each)}
    if atomics.difference(_EXCHANGES):
        return WORK
    carried, deciding = _flow(cycle)
    if any(each.writes & carried and each.operation in _ARITHMETIC for each in cycle):
        return WORK
    if any(each.mnemonic in _PAUSES for each in cycle):
        if any(each.operation in ("float-multiply", "float-divide") for each in cycle):
            return WORK  # whose value may be on the stack during the call
        return PAUSING  # which may count its tries
    if any(each.mnemonic in _CHANGE_BY_THEMSELVES for each in cycle):
        return WORK
    return WORK if carried & (deciding if atomics else -1) else BARE


def _is_fence(atomic: Instruction) -> bool:
    """Compilers also make one of a locked `or` with the top of the stack."""
    return atomic.mnemonic == "mfence" or (atomic.mnemonic == "or" and atomic.addresses_by == SP)


def _flow(cycle: Sequence[Instruction]) -> tuple[int, int]:
    """Return the registers whose new value is computed from their old one, and those that a branch depends on."""
    bits = [1 << number for number in range(len(NAMES))]
    origins = {bit: bit for bit in bits}  # what each register is made from, of those at the start
    computed = dict.fromkeys(bits, 0)  # the same, without mere copies
    carried = deciding = 0
    for each in [*cycle] * 3:  # a value can go through other registers for a round or two
        made_from = worked_from = 0
        for bit in bits:
            if each.reads & bit:
                made_from, worked_from = made_from | origins[bit], worked_from | computed[bit]
        if each.operation == "branch":
            deciding |= made_from
        is_copy = each.operation == "move" or each.mnemonic in _EXCHANGES
        for bit in bits:
            if each.writes & bit:
                origins[bit], computed[bit] = made_from, worked_from if is_copy else made_from
    for bit in bits:
        carried |= computed[bit] & bit
    return carried & ~(SP | FLAGS), deciding
