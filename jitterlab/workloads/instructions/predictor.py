"""A branch predictor in the manner of TAGE: the longest history that has seen a branch says where it goes.

It predicts the next address, so it serves conditional and indirect branches alike. An entry is a tag, a digest of the
target, and a confidence.
"""

from typing import Any

from jitterlab.base.compiled import inlined
from jitterlab.base.intrinsics import shifted
from jitterlab.recordings.instructions.encoding import OPERATIONS

BRANCH, INDIRECT = OPERATIONS.index("branch"), OPERATIONS.index("indirect")
TAKEN, MISPREDICTED = 1, 2
TABLES, _INDEX_BITS = 4, 12  # with the last 0, 7, 21 and 63 outcomes
ENTRIES = TABLES << _INDEX_BITS
_GOLDEN, _MIXER = 0x9E3779B97F4A7C15 - 2**64, 0x2545F4914F6CDD1D
_SURE, _TARGET, _TAG = 3, 0x3FFFC, 0x3FFC0000


@inlined
def _key(address: int, history: int, table: int) -> int:
    length = 0 if table == 0 else 7 if table == 1 else 21 if table == 2 else 63
    return (address * _MIXER ^ history << 1 << (63 - length) >> (63 - length)) * _GOLDEN


@inlined
def _slot(key: int, table: int) -> int:
    return int(table << _INDEX_BITS | shifted(key, 64 - _INDEX_BITS))


@inlined
def _digest(target: int) -> int:
    """Return what an entry keeps of a target."""
    return int(shifted(target * _GOLDEN, 46) & _TARGET)


@inlined
def _predicts(entries: Any, history: int, address: int, target: int) -> bool:
    """Tell whether the branch that ends at an address was expected to go to its target, and learn from it."""
    table = TABLES - 1
    while True:
        key = _key(address, history, table)
        slot, tag = _slot(key, table), key >> 22 & _TAG
        if table == 0 or entries[slot] & _TAG == tag:
            break
        table -= 1
    entry, seen = entries[slot], _digest(target)
    if entry & _TAG != tag:  # a new branch is not taken
        entries[slot] = tag | seen
        return target == address
    if entry & _TARGET == seen:
        entries[slot] = entry + (entry & _SURE != _SURE)
        return True
    entries[slot] = entry - 1 if entry & _SURE else tag | seen
    for longer in range(table + 1, TABLES):
        key = _key(address, history, longer)
        slot = _slot(key, longer)
        if not entries[slot] & _SURE:
            entries[slot] = key >> 22 & _TAG | seen
            break
        entries[slot] -= 1
    return False


@inlined
def outcome_of(entries: Any, history: int, operation: int, address: int, target: int) -> int:
    """Return whether a branch was TAKEN and MISPREDICTED. Returns and direct jumps are always foreseen."""
    is_wrong = operation in (BRANCH, INDIRECT) and not _predicts(entries, history, address, target)
    return TAKEN * (target != address) | MISPREDICTED * is_wrong


@inlined
def history_after(history: int, operation: int, address: int, target: int) -> int:
    """Return the history with one more branch."""
    if operation == BRANCH:
        return history << 1 | (target != address)
    return history << 3 ^ _digest(target) >> 15 if operation == INDIRECT else history
