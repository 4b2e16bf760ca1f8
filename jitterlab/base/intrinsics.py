"""Machine instructions that kernels need, and Numba lacks."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
_WORD = ir.IntType(64)


def _load_lanes(builder: Any, words: Any, first: Any) -> Any:
    lanes = builder.bitcast(builder.gep(words, [first]), ir.VectorType(_WORD, LANES).as_pointer())
    return builder.load(lanes, align=8)


def _spread(builder: Any, word: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(_WORD, LANES)(ir.Undefined), word, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)([0] * LANES))


@intrinsic  # type: ignore[untyped-decorator]
def matches(_: Any, words: Any, first: Any, value: Any) -> Any:
    """Return a bit for each of the `LANES` words from `first` on that equals `value`, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        equal = builder.icmp_signed("==", _load_lanes(builder, *arguments[:2]), _spread(builder, arguments[2]))
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), _WORD)

    return types.int64(words, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def least(_: Any, words: Any, first: Any, count: Any) -> Any:
    """Return the least of up to `LANES` words from `first` on, none of them negative, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_WORD, LANES)
        is_past = builder.icmp_signed(">=", vector(list(range(LANES))), _spread(builder, arguments[2]))
        lanes = builder.or_(_load_lanes(builder, *arguments[:2]), builder.sext(is_past, vector))
        kind, name = ir.FunctionType(_WORD, [vector]), f"llvm.vector.reduce.umin.v{LANES}i64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [lanes])

    return types.int64(words, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def stay_apart(_: Any) -> Any:
    """Keep the kernel that calls this out of its callers, whose loops would lose their registers to it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.discard("alwaysinline")  # which Numba hands down from an inlined caller
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none(), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    """Return the number of the lowest bit that is set. There must be one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def highest_bit(_: Any, bits: Any) -> Any:
    """Return the number of the highest bit that is set. There must be one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.xor(builder.ctlz(arguments[0], ir.IntType(1)(1)), _WORD(63))

    return types.int64(types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def shifted(_: Any, bits: Any, count: Any) -> Any:
    """Shift right as if unsigned. Addresses use all 64 bits, and Numba makes floats of mixed signs."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def remainder(_: Any, number: Any, divisor: Any) -> Any:
    """Return the unsigned remainder, without Python's checks. The divisor must not be zero."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.urem(*arguments)

    return types.int64(types.int64, types.int64), generate
