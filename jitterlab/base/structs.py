"""Records whose annotations give their fields to Python, to Numba and to mypy alike.

A hierarchy is hundreds of arrays, and Numba would unbox each of them on every call. A `Struct` is passed as one
pointer, and keeps alive whatever its fields point to. Kernels test for `None` by truth, and check no index.

    int, float, bool                     a number; Annotated[int, np.uint8] is a narrower one
    a Struct, Rows[a Struct]             one record, or an array of them
    list[a Struct]                       records that are elsewhere; kernels find a None at its end
    NDArray[np.int64]                    numbers, which kernels see as flat
    Annotated[one of the last two, 8]    so many, within the record
    Annotated[NDArray, a Numba array]    an array with its shape
"""

import ctypes
import operator
from collections.abc import Iterable
from struct import Struct as Packing
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    ClassVar,
    NamedTuple,
    NoReturn,
    Protocol,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates
from numpy.typing import NDArray

_HOST_LINE = 64
_Kernel = TypeVar("_Kernel")
_Row_co = TypeVar("_Row_co", covariant=True)


class Rows(Protocol[_Row_co]):
    """An array of records, as a kernel sees it."""

    def __getitem__(self, index: int, /) -> _Row_co: ...


class _Field(NamedTuple):
    type: Any  # Numba's
    words: int = 0  # that it takes, unless it is a number
    is_inline: bool = False


if TYPE_CHECKING:
    _Structure = object  # ctypes' own would let any attribute pass
else:
    _Structure = ctypes.Structure


class Struct(_Structure):
    """A record that begins as zeros. `lay_out` must have seen its class."""

    _layout: ClassVar[dict[str, _Field]]

    def __init__(self, **fields: object) -> None:
        self._address = ctypes.addressof(self)  # type: ignore[arg-type]
        for name, value in fields.items():
            if name not in self._layout:
                raise AttributeError(f"{type(self).__name__} has no field {name}")
            setattr(self, name, value)

    __hash__ = object.__hash__

    def __reduce__(self) -> NoReturn:
        raise TypeError("Simulated caches hold addresses, so they cannot be copied or pickled. Build new ones.")


def zeros(count: int, of: Any) -> NDArray[Any]:
    """Return an array of a dtype or a `Struct` that begins at a line of the host's caches."""
    room = np.zeros(count * np.dtype(of).itemsize + _HOST_LINE, np.uint8)
    return np.ndarray(count, np.dtype(of), room, -room.ctypes.data % _HOST_LINE)


class StructType(types.Type):  # type: ignore[misc]
    """Numba's type for a pointer to a `Struct`, or to the first of several."""

    def __init__(self, struct: type[Struct]) -> None:
        self.struct = struct
        super().__init__(struct.__name__)

    @property
    def key(self) -> tuple[str, str]:
        """What Numba tells types apart by."""
        return self.struct.__module__, self.name


def entry_point(kernel: _Kernel, *arguments: type) -> _Kernel:
    """Return a kernel for arguments of just these classes. Finding the type of a `Struct` takes longer than a call."""
    return kernel.compile(tuple(_field(each).type for each in arguments))  # type: ignore[attr-defined, no-any-return]


def _field(hint: Any) -> _Field:
    origin, (first, *more) = get_origin(hint), get_args(hint) or [hint]
    if origin is Annotated:
        if isinstance(more[0], int):
            return _Field(_field(first).type, more[0], is_inline=True)
        return _Field(more[0], 1 + more[0].ndim) if isinstance(more[0], types.Array) else _field(more[0])
    if origin is list:
        return _Field(types.CPointer(StructType(first)), 1)
    if origin in (Rows, Union, type(int | None)):
        return _field(first)
    if origin is not None:
        return _Field(types.CPointer(_field(get_args(more[0])[0] if more else first).type), 1)
    return _Field(StructType(hint), 1) if issubclass(hint, Struct) else _Field(numba.from_dtype(np.dtype(hint)))


def _reference(name: str, field: _Field, offset: int) -> property:
    """Return Python's access to a field that is no number."""
    store, shape = Packing(f"{field.words}q").pack_into, slice(field.words - 1)
    is_numbers = field.is_inline and not isinstance(field.type.dtype, StructType)

    def read(struct: Any) -> Any:
        return np.frombuffer(struct, np.int64, field.words, offset) if is_numbers else struct.__dict__.get(name)

    def write(struct: Any, value: Any) -> None:
        struct.__dict__[name] = value
        if isinstance(value, list):
            value = struct.__dict__[f"{name} addresses"] = np.array([*(each._address for each in value), 0])
        if field.is_inline:
            store(struct, offset, *value[: field.words])
        elif isinstance(value, np.ndarray):
            store(struct, offset, value.ctypes.data, *value.shape[shape])
        else:
            store(struct, offset, 0 if value is None else value._address)

    return property(read, write)


def lay_out(structs: Iterable[Any]) -> None:
    """Turn the annotations of classes into fields. They may name one another."""
    for struct in structs:
        hints = get_type_hints(struct, include_extras=True)
        struct._layout = layout = {name: _field(hint) for name, hint in hints.items() if name != "_layout"}
        struct._fields_ = [
            (f"{name} words", ctypes.c_int64 * field.words)
            if field.words
            else (name, np.ctypeslib.as_ctypes_type(np.dtype(field.type.name)))
            for name, field in layout.items()
        ]
        for name, field in layout.items():
            if field.words:
                setattr(struct, name, _reference(name, field, getattr(struct, f"{name} words").offset))


extending.register_model(StructType)(extending.models.OpaqueModel)
extending.typeof_impl.register(Struct)(lambda struct, _: StructType(type(struct)))


@extending.unbox(StructType)  # type: ignore[untyped-decorator]
def _unbox(kind: StructType, struct: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(struct, "_address")
    pointer = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return extending.NativeValue(pointer)


def _widened(holds: Any) -> Any:
    """Kernels see every whole number as int64, since Numba makes floats of mixed signs, and a kernel for each width."""
    return types.int64 if isinstance(holds, types.Integer) else holds


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):  # type: ignore[misc]
    key = StructType

    def generic_resolve(self, kind: StructType, name: str) -> Any:
        field = kind.struct._layout.get(name)
        return field and _widened(field.type)


def _place(context: Any, builder: Any, kind: StructType, struct: Any, name: str, holds: Any) -> Any:
    offset = getattr(kind.struct, f"{name} words" if kind.struct._layout[name].words else name).offset
    start = builder.gep(struct, [ir.IntType(64)(offset)], inbounds=True)
    return builder.bitcast(start, context.get_data_type(holds).as_pointer())


@extending.lower_getattr_generic(StructType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, kind: StructType, struct: Any, name: str) -> Any:
    field = kind.struct._layout[name]
    if field.is_inline:
        return _place(context, builder, kind, struct, name, field.type.dtype)
    if not isinstance(field.type, types.Array):
        value = context.unpack_value(builder, field.type, _place(context, builder, kind, struct, name, field.type))
        return context.cast(builder, value, field.type, _widened(field.type))
    words = builder.load(_place(context, builder, kind, struct, name, types.UniTuple(types.int64, field.words)))
    address, *shape = cgutils.unpack_tuple(builder, words, field.words)
    array = context.make_array(field.type)(context, builder)
    strides = [ir.IntType(64)(context.get_abi_sizeof(context.get_data_type(field.type.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@extending.lower_setattr_generic(StructType)  # type: ignore[untyped-decorator]
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    kind, given = signature.args
    holds = kind.struct._layout[name].type
    value = context.cast(builder, arguments[1], given, holds)
    context.pack_value(builder, holds, value, _place(context, builder, kind, arguments[0], name, holds))


@extending.type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_of_row(_: Any) -> Any:
    return lambda kind, index: kind if isinstance(kind, StructType) and index == types.int64 else None


@extending.lower_builtin(operator.getitem, StructType, types.Integer)  # type: ignore[untyped-decorator]
def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    size = ir.IntType(64)(ctypes.sizeof(signature.args[0].struct))
    return builder.gep(arguments[0], [builder.mul(arguments[1], size)], inbounds=True)


@extending.type_callable(bool)  # type: ignore[untyped-decorator]
def _type_of_truth(_: Any) -> Any:
    return lambda kind: types.boolean if isinstance(kind, StructType) else None


@extending.lower_builtin(bool, StructType)  # type: ignore[untyped-decorator]
def _truth(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return cgutils.is_not_null(builder, arguments[0])
