"""A binary arithmetic coder, whose probabilities are mixed from counters in several contexts (Mahoney, 2005).

Each function both packs and unpacks: it takes the value, which is ignored in unpacking, and returns it. All is in whole
numbers, so that every machine unpacks the same.
"""

from itertools import accumulate
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from jitterlab.base.compiled import inlined, kernel
from jitterlab.base.intrinsics import highest_bit, shifted
from jitterlab.base.structs import Struct, lay_out

MIXERS = 2**10
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_COUNTER_BITS, _INPUTS = 20, 4
_ODDS = 3071  # the largest logarithm of odds, in 256ths
_HALF, _MEMORY = 2**21, 255  # a counter is a probability of 22 bits less a half, and 10 bits of how often it was used


class Coder(Struct):
    """`content` has room for `end` bytes. `at` counts on beyond that."""

    is_unpacking: bool
    content: NDArray[np.uint8]
    at: int
    end: int
    low: int
    high: int
    window: int
    counters: NDArray[np.int32]
    weights: NDArray[np.int32]
    squash: NDArray[np.int32]
    stretch: NDArray[np.int32]
    rates: NDArray[np.int32]
    places: Annotated[NDArray[np.int64], 4]
    inputs: Annotated[NDArray[np.int64], 4]


lay_out([Coder])


def new_coder(content: NDArray[np.uint8], is_unpacking: bool) -> Coder:
    """Return a coder at the start of its content."""
    powers = accumulate(range(_ODDS), lambda power, _: power * 4278222805 >> 32, initial=2**48)  # of exp(-1/256)
    upper = np.array([min(2**64 // (2**48 + power), 2**16 - 1) for power in powers])
    squash = np.append(2**16 - upper[:0:-1], upper).astype(np.int32)
    coder = Coder(is_unpacking=is_unpacking, content=content, end=len(content), high=2**32 - 1, squash=squash)
    coder.stretch = (np.searchsorted(squash, 16 * np.arange(4096) + 8) - _ODDS).astype(np.int32)
    coder.rates = (2**17 // (2 * np.arange(1024) + 3)).astype(np.int32)
    counters = np.zeros(2**_COUNTER_BITS + 16, np.int32)
    coder.counters, coder.weights = (
        counters[-counters.ctypes.data % 64 // 4 :],
        np.full(MIXERS * _INPUTS, 24_000, np.int32),
    )
    if is_unpacking:
        coder.window, coder.at = int.from_bytes(content[:4].tobytes().ljust(4, b"\0")), 4
    return coder


def content_of(coder: Coder) -> bytes:
    """Return what was packed."""
    return coder.content[: coder.at].tobytes() + coder.low.to_bytes(4)


@inlined
def hashed(context: int, more: int) -> int:
    """Return a context of two things. Its high bits are the best mixed."""
    return int(((context ^ shifted(context, 29)) + more + 1) * _GOLDEN)


@inlined
def beside(context: int, small: int) -> int:
    """Return one of 16 contexts whose counters share a cache line."""
    return context & -16 | small


@inlined
def _place(context: int, number: int) -> int:
    return int(shifted(hashed(context >> 4, number), 64 - _COUNTER_BITS) ^ context & 15)


@inlined
def _code(coder: Coder, bit: int, chance: int) -> int:
    middle = coder.low + ((coder.high - coder.low) * chance >> 16)
    if coder.is_unpacking:
        bit = int(coder.window <= middle)
    if bit:
        coder.high = middle
    else:
        coder.low = middle + 1
    while coder.low >> 24 == coder.high >> 24:
        if coder.is_unpacking:
            coder.window = coder.window << 8 & 2**32 - 1 | (coder.content[coder.at] if coder.at < coder.end else 0)
        elif coder.at < coder.end:
            coder.content[coder.at] = coder.low >> 24
        coder.low, coder.high, coder.at = coder.low << 8 & 2**32 - 1, coder.high << 8 & 2**32 - 1 | 255, coder.at + 1
    return bit


@inlined
def _learn(coder: Coder, place: int, bit: int, memory: int) -> None:
    counter = coder.counters[place]
    uses, error = counter & 1023, (_HALF - 1 if bit else -_HALF) - (counter >> 10)
    coder.counters[place] = counter + (error * coder.rates[uses] >> 16 << 10) + (uses < memory)


@inlined
def routine(coder: Coder, bit: int, counter: int) -> int:
    """Code a bit quickly, by one counter alone."""
    bit = _code(coder, bit, max((coder.counters[counter] >> 10) + _HALF >> 6, 1))
    _learn(coder, counter, bit, 1023)
    return bit


@kernel
def decide(coder: Coder, bit: int, mixer: int, first: int, second: int, third: int, fourth: int) -> int:
    """Code a bit by what followed four contexts before, weighed by one of the MIXERS."""
    contexts, total = (first, second, third, fourth), 0
    for number in range(_INPUTS):
        coder.places[number] = place = _place(contexts[number], number)
        coder.inputs[number] = odds = coder.stretch[(coder.counters[place] >> 10) + _HALF >> 10]
        total += odds * coder.weights[mixer * _INPUTS + number]
    chance = coder.squash[min(max(total >> 16, -_ODDS), _ODDS) + _ODDS]
    bit = _code(coder, bit, chance)
    error = (bit << 16) - chance
    for number in range(_INPUTS):
        coder.weights[mixer * _INPUTS + number] += coder.inputs[number] * error + 2**15 >> 16
        _learn(coder, coder.places[number], bit, _MEMORY)
    return bit


@kernel
def digits(coder: Coder, value: int, bits: int, mixer: int, first: int, second: int, like: int) -> int:
    """Code so many bits from the highest, by two contexts, by those so far, and by a number that it may be `like`."""
    known, own = 1, hashed(mixer, bits)
    for place in range(bits - 1, -1, -1):
        done = (bits - 1 - place) & 3
        alone, small = hashed(own, known >> done), known & (1 << done) - 1 | 1 << done
        agrees = int(known == (like & (1 << bits) - 1 | 1 << bits) >> place + 1)
        hint = beside(hashed(hashed(first, own), place + done), 4 * done + 2 * agrees + (like >> place & 1))
        one, other = beside(hashed(alone, first), small), beside(hashed(alone, second), small)
        bit = decide(coder, value >> place & 1, mixer + agrees, beside(alone, small), one, other, hint)
        known = 2 * known + bit
    return known - (1 << bits)


@inlined
def noise(coder: Coder, value: int, nibbles: int, context: int) -> int:
    """Code bits that one context foresees as well as any."""
    known = 0
    for nibble in range(nibbles - 1, -1, -1):
        line, small = _place(hashed(context, 4 * known + nibble), 0), 1
        for place in range(3, -1, -1):
            small = 2 * small + routine(coder, value >> 4 * nibble + place & 1, line ^ small)
        known = 16 * known + small - 16
    return known


@kernel
def signed(coder: Coder, value: int, mixer: int, first: int, second: int) -> int:
    """Code a number below 2**14 either way, by its length and its digits. It takes four mixers."""
    size = abs(value)
    length = digits(coder, 2 * (highest_bit(size) + 1 if size else 0) + (value < 0), 5, mixer, first, second, 0)
    if length < 2:
        return 0
    bits = length // 2 - 1
    size = 1 << bits | digits(coder, size, bits, mixer + 2, hashed(first, length), hashed(second, length), 0)
    return -size if length & 1 else size
