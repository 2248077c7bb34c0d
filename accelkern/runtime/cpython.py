"""Python's and NumPy's C interfaces, for compiled code. Objects are given by their addresses.

Reading an array's header here costs a few nanoseconds, where Numba's unboxing or `array.ctypes`
cost more than a small kernel does, and it works for dtypes that Numba does not know.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from . import jit
from .intrinsics import WORD, Definition, call, pointer

# Bytes from an object's address to its own fields. A scalar's value is the first of them.
HEADER = object.__basicsize__

C_CONTIGUOUS, F_CONTIGUOUS, WRITEABLE = 0x1, 0x2, 0x400
_VOID_NUMBER = np.dtype(np.void).num


class _AnyObject(types.Opaque):
    pass


register_model(_AnyObject)(models.OpaqueModel)
unbox(_AnyObject)(lambda kind, instance, converter: NativeValue(instance))

# The type of an entry's parameter that takes any object as it is; `address_of` gives its address.
OBJECT = _AnyObject("object")


def _c_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of the C API, callable with int64 values whatever its own types are."""

    @intrinsic
    def function(typing: Any, *given: Any) -> Definition:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            cast = []
            for position, kind in enumerate(parameters):
                word = builder.extract_value(values[0], position)
                word = context.cast(builder, word, signature.args[0][position], types.int64)
                cast.append(
                    builder.inttoptr(word, kind) if kind.is_pointer else builder.trunc(word, kind)
                )
            value = call(builder, name, result, *cast)
            if result == _VOID:
                return WORD(0)
            return builder.ptrtoint(value, WORD) if result.is_pointer else builder.sext(value, WORD)

        return types.int64(types.StarArgTuple.from_types(given)), emit

    return function


_VOID, _INT, _POINTER = ir.VoidType(), ir.IntType(32), ir.IntType(8).as_pointer()

tuple_size = _c_function("PyTuple_Size", WORD, _POINTER)
tuple_item = _c_function("PyTuple_GetItem", _POINTER, _POINTER, WORD)
low_64_bits = _c_function("PyLong_AsUnsignedLongLongMask", WORD, _POINTER)
is_subtype = _c_function("PyType_IsSubtype", _INT, _POINTER, _POINTER)
allocate = _c_function("PyMem_RawMalloc", _POINTER, WORD)
free = _c_function("PyMem_RawFree", _VOID, _POINTER)
release_gil = _c_function("PyEval_SaveThread", _POINTER)
acquire_gil = _c_function("PyEval_RestoreThread", _VOID, _POINTER)
# These locks need no GIL, and are the one way to sleep and wake that every platform has.
new_lock = _c_function("PyThread_allocate_lock", _POINTER)
acquire_lock = _c_function("PyThread_acquire_lock_timed", _INT, _POINTER, WORD, _INT)
release_lock = _c_function("PyThread_release_lock", _VOID, _POINTER)


@jit.helper
def type_of(instance: int) -> int:
    return pointer(instance + HEADER, np.int64)[-1]


@jit.helper
def array_fields(array: int) -> tuple[int, int, Any, int, int]:
    """The data address, rank, extents, dtype object and flags, as PyArrayObject lays them out."""
    words, ints = pointer(array + HEADER, np.int64), pointer(array + HEADER, np.int32)
    return words[0], ints[2], pointer(words[2], np.int64), words[5], ints[12]


@jit.helper
def array_strides(array: int) -> Any:
    return pointer(pointer(array + HEADER, np.int64)[3], np.int64)


@jit.helper
def itemsize(dtype: int) -> int:
    """As NumPy 2's PyArray_Descr lays it out."""
    return pointer(dtype + HEADER, np.int64)[3]


@jit.helper
def holds_references(dtype: int) -> bool:
    """`dtype.hasobject`, which is the lowest of its flags."""
    return pointer(dtype + HEADER, np.int64)[2] & 1 != 0


@jit.helper
def is_void(dtype: int) -> bool:
    """Whether `dtype.num` is that of raw bytes, which structured dtypes share."""
    return pointer(dtype + HEADER, np.int32)[3] == _VOID_NUMBER
