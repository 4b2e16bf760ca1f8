"""Foresee each wide word from those before it, so that only surprises take room.

A block is foreseen as a branch predictor would, and by what followed when the same path was last taken. An address is
foreseen by whichever of several rules last worked for its instruction, as in Burtscher's VPC (2004).

Any change to this file or the coder is a change of the file format.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import highest_bit, shifted
from jitterlab.base.structs import Rows, Struct, entry_point, lay_out
from jitterlab.recordings.instructions.encoding import DELTA_SHIFT, OPERATIONS, PLACE_SHIFT, REGISTERS
from jitterlab.recordings.instructions.packing.coder import (
    Coder,
    beside,
    content_of,
    decide,
    digits,
    hashed,
    new_coder,
    noise,
    routine,
    signed,
)
from jitterlab.recordings.instructions.system import ADDRESS_BITS, PAGE_SHIFT
from jitterlab.recordings.instructions.wide import HEAD, Integers, firsts_of

_BRANCH, _JUMP, _INDIRECT, _RETURN = map(OPERATIONS.index, ("branch", "jump", "indirect", "return"))
_TABLE_BITS, _SMALL, _RULES, _ROUTINE, _NEAR = 19, 2**12, 11, 8, 2**11
_NONE = -1

# The first mixer of each sort of decision.
_SHAPE, _MORE, _HEAD, _IS_NEAR, _NEAR_BLOCK, _FAR_BLOCK = 0, 2, 4, 6, 10, 14
_NEAR_ADDRESS, _PAGE, _OFFSET, _SUCCESSOR, _RULE = 16, 24, 26, 32, 256


class _Site(Struct):
    """An instruction's first access, or its others."""

    last: int
    stride: int
    from_register: int
    from_previous: int
    rule: Annotated[int, np.int8]
    history: Annotated[int, np.uint8]  # of the rule's failures
    run: Annotated[int, np.uint8]
    lost: Annotated[int, np.uint8]  # how many times in a row no rule has worked
    is_warm: bool


class _Exit(Struct):
    """The end of a block, or the return to one."""

    first: Annotated[int, np.int32]  # successors, counted from 1
    second: Annotated[int, np.int32]
    history: Annotated[int, np.uint16]
    run: Annotated[int, np.uint8]


class _Model(Struct):
    coder: Coder
    words: Integers
    count: int
    blocks: int
    block_bits: int
    page_bits: int
    firsts: Integers
    after: Integers  # by block, the first one from its end on
    operations: Integers  # by block, its last
    instructions: Integers  # by row, a number for it that overlapping blocks have in common
    kinds: Integers  # by row, a number for all of it but its address
    registers: Integers  # by row, the first that it addresses by
    sites: Rows[_Site]
    by_kind: Integers  # the site that last ran
    exits: Rows[_Exit]
    seen: Integers  # by block, its last word
    paths: NDArray[np.int32]  # by a hash of the last blocks, the word that followed
    long_path: int
    short_path: int
    match: int  # the word that is foreseen to come again, or 0
    matched: int  # for how many blocks that has been right
    callers: Integers  # by where a return address is stored
    outer: Integers  # the same, for the hash of the calls around it
    calls: int
    followers: Integers  # addresses, by a hash of the site and another address
    page_moves: Integers  # from the address that was foreseen to the true one
    line_moves: Integers
    register_moves: Annotated[Integers, 64]
    by_register: Annotated[Integers, 64]  # the last address
    tried: Annotated[Integers, 16]
    previous: int
    surprise: int
    failures: int


lay_out([_Site, _Exit, _Model])


@inlined
def _slot(context: int, more: int) -> int:
    return int(shifted(hashed(context, more), 64 - _TABLE_BITS))


@inlined
def _is_new(model: _Model, count: int, guess: int) -> bool:
    for at in range(count):
        if model.tried[at] == guess:
            return False
    model.tried[count] = guess
    return True


@inlined
def _next_block(model: _Model, block: int, origin: int, number: int) -> int:
    """Code the block that comes through the exit of this `number`, from the block `origin`."""
    coder, way, operation = model.coder, model.exits[number], model.operations[origin]
    foreseen = model.words[model.match] >> 1 if model.match else _NONE
    first, second = way.first - 1, way.second - 1
    tries = 0
    if way.run >= _ROUTINE and foreseen in (first, _NONE):
        if routine(coder, block == first, 32 + 4 * highest_bit(way.run) + 2 * (foreseen < 0) + (second < 0)):
            way.run, way.history = min(way.run + 1, 255), way.history << 1
            return int(first)
        model.tried[0], tries = first, 1
    trust, own, found = min(model.matched, 31), hashed(number, _SUCCESSOR), _NONE
    echo = model.paths[_slot(model.short_path, 1)]
    guesses = (first, second, foreseen, model.words[echo] >> 1, model.after[origin])
    for rank in range(len(guesses)):
        guess = guesses[rank]
        if guess >= 0 and _is_new(model, tries, guess):
            tries += 1
            vote = 0 if foreseen < 0 else 1 + (guess == foreseen)
            state = ((rank * 3 + vote) * 2 + (second < 0)) * 2 + (guess == guesses[3])
            site = hashed(own, rank + 1)
            common = hashed(hashed(state, trust // 2), 16 * min(way.run, 3) + operation + 64 * (first < 0))
            local, path = hashed(site, way.history & 1023), hashed(hashed(model.short_path, guess), model.calls)
            if decide(coder, block == guess, _SUCCESSOR + state, common, local, path, beside(own, 3 * rank + vote)):
                found = guess
                break
    if found < 0:
        step = block - model.after[origin]
        is_call = operation != _BRANCH and model.words[model.seen[origin] + 1] & 1
        sort = 2 * operation + is_call
        if decide(coder, abs(step) < 64, _IS_NEAR, hashed(sort, _IS_NEAR), own, 0, 0):
            found = model.after[origin] + signed(coder, step, _NEAR_BLOCK, sort, own)
        else:
            found = digits(coder, block, model.block_bits, _FAR_BLOCK, sort, origin >> 6, origin)
    if first < 0:
        way.first = found + 1
    elif found != first:
        way.second = found + 1
    way.run, way.history = min(way.run + 1, 255) if found == first else 0, way.history << 1 | (found != first)
    return int(found)


@inlined
def _shape(model: _Model, at: int, block: int, like: int) -> tuple[int, int]:
    """Code the heads of a block's accesses. Return their end, and the earlier word that had the same ones, or 0."""
    coder, words, count = model.coder, model.words, 1
    if like:
        is_same = True
        while words[like + count] & 1:
            is_same &= at + count < model.count and words[at + count] & HEAD == words[like + count] & HEAD
            count += 1
        is_same &= at + count >= model.count or not words[at + count] & 1
        if model.exits[2 * model.blocks + block].run:  # it has had other shapes
            own = hashed(block, _SHAPE)
            is_same = bool(decide(coder, is_same, _SHAPE, own, hashed(own, count), hashed(own, model.long_path), 1))
        else:
            is_same = bool(routine(coder, is_same, 16))
        if is_same and at + count <= model.count:
            for step in range(1, count * coder.is_unpacking):
                words[at + step] = words[like + step] & HEAD
            return at + count, like
        model.exits[2 * model.blocks + block].run = 1
    end, first = at + 1, model.firsts[block]
    for place in range(model.firsts[block + 1] - first):
        kind, own, last = hashed(model.kinds[first + place], _MORE), hashed(model.instructions[first + place], 3), 0
        while end < model.count:
            word, sort, this = words[end], hashed(kind, last), hashed(own, last)
            loose = hashed(last, model.registers[first + place])
            is_more = word & (511 << PLACE_SHIFT | 1) == place << PLACE_SHIFT | 1
            if not decide(coder, is_more, _MORE, sort, this, loose, hashed(this, count)):
                break
            head = digits(coder, word >> 1, 4, _HEAD, sort, this, words[end - 1] >> 1)
            words[end] = word | place << PLACE_SHIFT | head << 1 | 1
            end, last = end + 1, (last >> 4) + 1 << 4 | head
    return end, 0


@inlined
def _guess(model: _Model, rule: int, site: _Site, number: int, register: int, earlier: int) -> int:
    """`earlier` is the address that the site had on the same path."""
    if rule == 0:
        guess = model.by_register[register] + site.from_register
    elif rule == 1:
        guess = earlier
    elif rule == 2:
        guess = earlier + model.line_moves[earlier >> 6 & _SMALL - 1]
    elif rule == 3:
        guess = earlier + model.register_moves[register]
    elif rule == 4:
        guess = earlier + model.page_moves[earlier >> PAGE_SHIFT & _SMALL - 1]
    elif rule == 5:
        guess = site.last + site.stride
    elif rule == 6:
        guess = site.last
    elif rule == 7:
        guess = model.previous + site.from_previous
    elif rule == 8:
        guess = model.followers[_slot(model.surprise, 2 * number)]
    elif rule == 9:
        guess = model.followers[_slot(site.last, 2 * number + 1)]
    else:
        guess = model.surprise + model.followers[_slot(number, 0)]
    return int(guess)


@kernel
def _unforeseen(model: _Model, address: int, site: _Site, number: int, row: int) -> int:
    """Code an address that no rule gave."""
    coder, kind, register = model.coder, model.kinds[row], model.registers[row]
    for rank, base in enumerate((site.last, model.by_register[register])):
        if rank or site.is_warm:
            own, sort = hashed(number, _IS_NEAR + rank), hashed(2 * rank + site.is_warm, _IS_NEAR)
            is_near = abs(address - base) < _NEAR
            if decide(coder, is_near, _IS_NEAR + 1 + rank, own, sort, hashed(sort, kind), hashed(own, site.history)):
                return int(base + signed(coder, address - base, _NEAR_ADDRESS + 4 * rank, own, hashed(sort, kind)))
    like = site.last if site.is_warm else model.surprise
    recent = model.surprise >> PAGE_SHIFT
    page = digits(coder, address >> PAGE_SHIFT, model.page_bits, _PAGE, number, recent, like >> PAGE_SHIFT)
    return page << PAGE_SHIFT | digits(coder, address, PAGE_SHIFT, _OFFSET, number, page, like)


@inlined
def _address(model: _Model, address: int, row: int, is_further: int, earlier: int, is_matched: int) -> int:
    coder, number, register = model.coder, 2 * model.instructions[row] + is_further, model.registers[row]
    site, kind = model.sites[number], 2 * model.kinds[row] + is_further
    if not site.is_warm:
        twin = model.sites[model.by_kind[kind]]
        site.last, site.from_register, site.from_previous = twin.last, twin.from_register, twin.from_previous
        site.history, model.by_kind[kind] = 255, number
    earlier = site.last if earlier < 0 else earlier
    if site.lost > 32 and site.lost & 15 and routine(coder, abs(address - site.last) < _NEAR, 17):  # as in a table
        low = noise(coder, address, 3, number)
        found = site.last + (low - site.last + _NEAR & 2 * _NEAR - 1) - _NEAR & 2**ADDRESS_BITS - 1
        site.last = model.previous = model.by_register[register] = found
        site.lost = (site.lost & 15 | 48) + 1
        return int(found)
    found = _guess(model, site.rule, site, number, register, earlier)
    state = 2 * (found == earlier) + is_matched
    if site.run >= _ROUTINE:
        is_right = routine(coder, address == found, 128 + 64 * (model.failures & 3) + 4 * highest_bit(site.run) + state)
    else:
        own = hashed(number, _RULE) if site.is_warm else hashed(kind, _RULE + 1)
        state += 4 * (found == earlier + model.line_moves[earlier >> 6 & _SMALL - 1])
        common = hashed(hashed(site.history, site.rule), 8 * (model.failures & 3) + state)
        path, recent = hashed(own, model.short_path), beside(own, 8 * (model.failures & 1) + state)
        is_right = decide(
            coder,
            address == found,
            _RULE + state + 8 * site.is_warm,
            common,
            path,
            recent,
            hashed(state, model.failures & 255),
        )
    site.history, model.failures = site.history << 1 | 1 - is_right, model.failures << 1 | 1 - is_right
    site.run = min(site.run + 1, 255) if is_right else 0
    if is_right:
        site.lost = 0
    else:
        model.tried[0], tries, found = found, 1, _NONE
        for rule in range(_RULES):
            guess = _guess(model, rule, site, number, register, earlier)
            if guess > 0 and _is_new(model, tries, guess):
                tries += 1
                own, sort = beside(hashed(number, _RULE + 2), rule), hashed(2 * rule + site.is_warm, site.rule)
                step, common = hashed(own, guess - site.last), hashed(sort, 16 * tries + (site.history & 15))
                if decide(coder, address == guess, _RULE + 16 + rule, own, common, step, hashed(sort, guess)):
                    found, site.rule = guess, rule
                    break
        site.lost = min(site.lost + 1, 65) * (found < 0)
        if found < 0:
            found = _unforeseen(model, address, site, number, row)
        model.followers[_slot(model.surprise, 2 * number)] = model.followers[_slot(site.last, 2 * number + 1)] = found
        model.followers[_slot(number, 0)] = found - model.surprise
    found &= 2**ADDRESS_BITS - 1
    if not is_right or site.rule == 9:
        model.surprise = found
    model.line_moves[earlier >> 6 & _SMALL - 1] = model.register_moves[register] = found - earlier
    model.page_moves[earlier >> PAGE_SHIFT & _SMALL - 1] = found - earlier
    site.stride, site.from_register = found - site.last, found - model.by_register[register]
    site.from_previous, site.is_warm = found - model.previous, True
    site.last = model.previous = model.by_register[register] = found
    return int(found)


@kernel
def _run(model: _Model) -> bool:
    """Code all words but the first, which is a block and no part of the stream. Tell whether they make sense."""
    words, at, origin, way = model.words, 1, 0, 0
    while at < model.count:
        block = _next_block(model, words[at] >> 1, origin, way)
        if not 0 <= block < model.blocks or model.coder.at > model.coder.end + 4:
            return False
        words[at] = block << 1
        is_matched = int(model.match > 0 and words[model.match] == words[at])
        echo = _slot(model.short_path, 1)
        model.long_path = (model.long_path << 2) + hashed(block, 0)
        model.short_path = (model.short_path << 16) + shifted(hashed(block, 1), 8)
        long, short = _slot(model.long_path, 0), _slot(hashed(model.short_path, model.calls), 2)
        model.matched = (model.matched + 1) * is_matched
        if model.matched < 32 and model.paths[long] and words[model.paths[long]] == words[at]:
            model.match = model.paths[long]
        elif not is_matched:
            model.match = model.paths[short] if words[model.paths[short]] == words[at] else model.seen[block]
        model.paths[echo] = model.paths[long] = model.paths[short] = at
        end, like = _shape(model, at, block, model.match)
        place = _NONE
        for step in range(1, end - at):
            word = words[at + step]
            is_further, place = int(word >> PLACE_SHIFT & 511 == place), word >> PLACE_SHIFT & 511
            earlier = words[like + step] >> DELTA_SHIFT if like else _NONE
            row = model.firsts[block] + place
            address = _address(model, word >> DELTA_SHIFT, row, is_further, earlier, int(model.matched > 8))
            words[at + step] = address << DELTA_SHIFT | word & HEAD
        model.match = like + end - at if like else 0
        model.match *= model.match < end
        model.seen[block], origin, way = at, block, block
        if place == model.firsts[block + 1] - model.firsts[block] - 1:
            slot, operation = words[end - 1] >> DELTA_SHIFT + 3 & 2**16 - 1, model.operations[block]
            if operation in (_JUMP, _INDIRECT) and words[end - 1] & 2:  # a call, which stores its return address
                model.callers[slot], model.outer[slot] = block, model.calls
                model.calls = (model.calls << 22) + shifted(hashed(block, 2), 8)
            elif operation == _RETURN:
                origin, model.calls = model.callers[slot], model.outer[slot]
                way = model.blocks + origin
        at = end
    return True


@cache
def _compiled() -> Callable[[_Model], bool]:
    for callee, numbers in ((decide, 6), (digits, 6), (signed, 4)):  # or each constant argument would get a copy
        entry_point(callee, Coder, *[int] * numbers)
        cast(Any, callee).disable_compile()
    return entry_point(_run, _Model)


def cache_folder() -> str | None:
    """Return where the compiled model is kept, if anywhere."""
    return cast(str | None, cast(Any, _run).stats.cache_path)


def _rows(struct: Any, count: int) -> Any:
    return np.zeros(count * ctypes.sizeof(struct), np.uint8)


def _model(coder: Coder, code: pd.DataFrame, words: Integers, page_bits: int) -> _Model:
    firsts = firsts_of(code)
    blocks, address = len(firsts) - 1, code["address"].to_numpy().view(np.int64)
    kinds = code.groupby(["size", "operation", "reads", "addresses_by", "writes"], sort=False).ngroup().to_numpy()
    instructions, by = pd.factorize(address)[0], code["addresses_by"].to_numpy().view(np.int64)
    ends = (address + code["size"].to_numpy())[firsts[1:] - 1]
    model = _Model(coder=coder, words=words, count=len(words) - 1, blocks=blocks, page_bits=page_bits, firsts=firsts)
    model.block_bits = blocks.bit_length()
    model.after = np.searchsorted(np.maximum.accumulate(address[firsts[:-1]]), ends).clip(max=blocks - 1)
    model.operations = code["operation"].to_numpy(np.int64)[firsts[1:] - 1]
    model.instructions, model.kinds = instructions.astype(np.int64), kinds.astype(np.int64)
    model.registers = np.frexp(by & -by & 2**REGISTERS - 1)[1].astype(np.int64)
    model.sites, model.exits = _rows(_Site, 2 * int(instructions.max()) + 2), _rows(_Exit, 3 * blocks)
    model.by_kind, model.seen = np.zeros(2 * kinds.max() + 2, np.int64), np.zeros(blocks, np.int64)
    model.paths, model.followers = np.zeros(2**_TABLE_BITS, np.int32), np.zeros(2**_TABLE_BITS, np.int64)
    model.callers, model.outer = np.zeros((2, 2**16), np.int64)
    model.page_moves, model.line_moves = np.zeros((2, _SMALL), np.int64)
    return model


def packed(code: pd.DataFrame, words: list[Integers]) -> bytes:
    """Return these streams of wide words, one after another, in few bytes."""
    stream = np.concatenate([[0], *words, [0]])
    page_bits = int(stream.max() >> DELTA_SHIFT + PAGE_SHIFT).bit_length()
    coder = new_coder(np.empty(64 * len(stream) + 8 * len(code) + 2**16, np.uint8), False)
    if not _compiled()(_model(coder, code, stream, page_bits)) or coder.at > coder.end:
        raise ValueError("its words do not fit its code")
    return bytes([page_bits]) + content_of(coder)


def unpacked(code: pd.DataFrame, content: NDArray[np.uint8], count: int) -> Integers:
    """Return so many wide words."""
    stream, coder = np.zeros(count + 2, np.int64), new_coder(content[1:].copy(), True)
    is_sound = content[0] <= ADDRESS_BITS - PAGE_SHIFT and _compiled()(_model(coder, code, stream, int(content[0])))
    if not is_sound or coder.at != coder.end:
        raise ValueError("its words do not fit its code")
    return stream[1:-1]
