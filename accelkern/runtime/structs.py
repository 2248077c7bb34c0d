"""CPython's and NumPy's C structs. No other module knows or reads their layout.

Reading an array's header takes a few nanoseconds, where Numba's unboxing or `array.ctypes` take
longer than a small kernel, and it works for dtypes that Numba does not know. But the layouts may
change with any release, so `are_as_declared` compares them with real objects before the first read.
"""

import collections
import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char, c_char_p, c_int32, c_int64
from typing import Any

import numpy as np

C_CONTIGUOUS, WRITEABLE = 0x1, 0x400  # in Array.flags
HOLDS_REFERENCES = 0x1  # in Dtype.flags
_NUMPY_ABI = 0x02000000


def _struct(name: str, **fields: Any) -> Any:
    """A struct that begins like every Python object. Objects are given by their addresses."""
    header = {"counts": c_char * (object.__basicsize__ - 8), "type": c_int64}
    return type(name, (ctypes.Structure,), {"_fields_": [*(header | fields).items()]})


Object = _struct("Object")
Scalar = _struct("Scalar", value=c_int64 * 1)  # a float, or a NumPy scalar
Tuple = _struct(
    "Tuple",
    length=c_int64,
    hash=c_char * (tuple.__basicsize__ - object.__basicsize__ - 8),  # since Python 3.14
    items=c_int64 * 1,
)
Array = _struct(
    "Array",
    data=c_int64,
    rank=c_int32,
    extents=POINTER(c_int64),
    strides=POINTER(c_int64),
    base=c_int64,
    dtype=c_int64,
    flags=c_int32,
)
Dtype = _struct(
    "Dtype", scalar_type=c_int64, codes=c_char * 4, number=c_int32, flags=c_int64, itemsize=c_int64
)


class MethodDefinition(ctypes.Structure):
    """PyMethodDef, which is part of CPython's stable ABI."""

    _fields_ = (("name", c_char_p), ("function", c_int64), ("flags", c_int32), ("doc", c_char_p))


@functools.cache
def are_as_declared() -> bool:
    """Whether the structs above, and NumPy's table of C functions, fit this interpreter."""
    if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != 8:
        return False
    view, record = np.zeros((3, 5), np.int16)[:, ::2], np.dtype("O,i4")
    single, numbers = (view,), (1.5, np.float64(1.5))
    array, dtype = Array.from_address(id(view)), Dtype.from_address(id(record))
    items = Tuple.from_address(id(single))
    return (
        (array.type, array.data, array.rank) == (id(np.ndarray), view.ctypes.data, 2)
        and (array.base, array.dtype) == (id(view.base), id(view.dtype))
        and array.flags & (C_CONTIGUOUS | WRITEABLE) == WRITEABLE
        and Array.from_address(array.base).flags & C_CONTIGUOUS != 0
        # Only now that the fields on both sides of them are right is it safe to follow pointers.
        and (*array.extents[:2], *array.strides[:2]) == view.shape + view.strides
        and (dtype.scalar_type, dtype.number) == (id(np.void), record.num)
        and (dtype.flags & HOLDS_REFERENCES, dtype.itemsize) == (1, record.itemsize)
        and (items.length, items.items[0]) == (1, id(view))
        and all(bytes(Scalar.from_address(id(x)).value) == bytes(np.array(x)) for x in numbers)
        and (table := _numpy_table()) is not None
        and ctypes.CFUNCTYPE(ctypes.c_uint)(table[0])() == _NUMPY_ABI
    )


def _numpy_table() -> Any:
    capsule = getattr(sys.modules.get("numpy._core._multiarray_umath"), "_ARRAY_API", None)
    prototype = ctypes.PYFUNCTYPE(POINTER(c_int64), ctypes.py_object, ctypes.c_char_p)
    return capsule and prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)


def numpy_function(slot: int) -> int:
    """The address of a function of NumPy's C interface, or 0 where it must not be called."""
    return _numpy_table()[slot] if are_as_declared() else 0


def data_address(array: np.ndarray) -> int:
    """As `array.ctypes.data`, which takes seven times as long."""
    return Array.from_address(id(array)).data if are_as_declared() else array.ctypes.data


def reader(struct: Any) -> Callable[[int], Any]:
    """Makes a function for compiled code: from an object's address to a named tuple of its fields.

    Integers become int64, and pointers and arrays pointers to int64. LLVM drops the unused loads.
    """
    from numba import types

    from .intrinsics import WORD, WORDS, emitter

    fields = {name: kind for name, kind in struct._fields_ if kind._type_ is not c_char}
    members = [types.int64 if kind in (c_int32, c_int64) else WORDS for kind in fields.values()]
    names: Any = collections.namedtuple("names", fields)  # type: ignore[misc]
    result = types.BaseTuple.from_types(members, names)

    @emitter(result(types.int64))
    def read(context: Any, builder: Any, instance: Any) -> Any:
        values = []
        for (name, kind), member in zip(fields.items(), members, strict=True):
            address = builder.add(instance, WORD(getattr(struct, name).offset))
            stored = context.get_value_type(types.int32 if kind is c_int32 else member)
            if issubclass(kind, ctypes.Array):
                values.append(builder.inttoptr(address, stored))
            else:
                value = builder.load(builder.inttoptr(address, stored.as_pointer()))
                values.append(builder.sext(value, WORD) if kind is c_int32 else value)
        return context.make_tuple(builder, result, values)

    return read
