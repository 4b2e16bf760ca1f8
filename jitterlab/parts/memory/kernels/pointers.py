"""Let kernels reach state by its address.

A hierarchy is hundreds of arrays, and Numba would unbox each of them on every call. So `Arena` keeps them alive,
records hold their addresses, and a call passes a few integers.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
_WORD = ir.IntType(64)


def _viewer(kind: Any) -> Callable[[int], Any]:
    def view(_: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.inttoptr(arguments[0], context.get_value_type(kind))

        return kind(types.int64), generate

    return intrinsic(view)  # type: ignore[no-any-return]


def record_at(dtype: np.dtype[Any]) -> Callable[[int], Any]:
    """Return a function for kernels that gives the record at an address."""
    return _viewer(numba.from_dtype(dtype))


words_at = _viewer(types.CPointer(types.int64))
states_at = _viewer(types.CPointer(types.int32))
bytes_at = _viewer(types.CPointer(types.uint8))


def array_at(dtype: np.dtype[Any]) -> Callable[[int, int], Any]:
    """Return a function for kernels that gives so many records from an address on. `numba.carray` needs the runtime."""
    kind = types.Array(numba.from_dtype(dtype), 1, "C")

    def view(_: Any, address: Any, count: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array, size = context.make_array(kind)(context, builder), context.get_constant(types.intp, dtype.itemsize)
            data = builder.inttoptr(arguments[0], array.data.type)
            context.populate_array(array, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None)
            return array._getvalue()

        return kind(types.int64, types.int64), generate

    return intrinsic(view)  # type: ignore[no-any-return]


def _load_lanes(builder: Any, address: Any) -> Any:
    return builder.load(builder.inttoptr(address, ir.VectorType(_WORD, LANES).as_pointer()), align=8)


def _spread(builder: Any, word: Any) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(_WORD, LANES)(ir.Undefined), word, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)([0] * LANES))


@intrinsic  # type: ignore[untyped-decorator]
def matches(_: Any, address: Any, value: Any) -> Any:
    """Return a bit for each of the `LANES` words at an address that equals `value`, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        equal = builder.icmp_signed("==", _load_lanes(builder, arguments[0]), _spread(builder, arguments[1]))
        return builder.zext(builder.bitcast(equal, ir.IntType(LANES)), _WORD)

    return types.int64(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def least(_: Any, address: Any, count: Any) -> Any:
    """Return the least of up to `LANES` words at an address, none of them negative, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(_WORD, LANES)
        is_past = builder.icmp_signed(">=", vector(list(range(LANES))), _spread(builder, arguments[1]))
        words = builder.or_(_load_lanes(builder, arguments[0]), builder.sext(is_past, vector))
        kind, name = ir.FunctionType(_WORD, [vector]), f"llvm.vector.reduce.umin.v{LANES}i64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [words])

    return types.int64(types.int64, types.int64), generate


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
