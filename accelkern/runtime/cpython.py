"""Python's and NumPy's C interfaces, for compiled code. Objects are given by their addresses.

A function that returns a new reference returns 0 on failure, and leaves its exception set.
"""

import sys
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types

from . import arguments, jit, structs
from .intrinsics import WORD, address_of, call, emitter, linked_address, pointer, stack_words

as_object, as_scalar, as_tuple, as_array, as_dtype = map(
    structs.reader, (structs.Object, structs.Scalar, structs.Tuple, structs.Array, structs.Dtype)
)

_VOID_NUMBER = np.dtype(np.void).num
C_ORDER, _KEEP_ORDER = 0, 2  # NPY_ORDER
_EQUAL = 2  # Py_EQ

none = linked_address("None", id(None))
_false = linked_address("False", id(False))
int_type = linked_address("int", id(int))
dict_type = linked_address("dict", id(dict))
_float_type = linked_address("float", id(float))
ndarray_type = linked_address("ndarray", id(np.ndarray))
_memmap_type = linked_address("memmap", id(np.memmap))
_integer_type = linked_address("integer", id(np.integer))
_timedelta_type = linked_address("timedelta", id(np.timedelta64))
_floating_type = linked_address("floating", id(np.floating))


def _c_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of the C API, callable with int64 values whatever its own types are."""

    @emitter(types.int64(*[types.int64] * len(parameters)))
    def function(context: Any, builder: Any, *words: Any) -> Any:
        cast = []
        for word, kind in zip(words, parameters, strict=True):
            convert = builder.bitcast if kind == _DOUBLE else builder.trunc
            cast.append((builder.inttoptr if kind.is_pointer else convert)(word, kind))
        value = call(builder, name, result, *cast)
        if result == _VOID:
            return WORD(0)
        if result == _DOUBLE:
            return builder.bitcast(value, WORD)
        return builder.ptrtoint(value, WORD) if result.is_pointer else builder.sext(value, WORD)

    return function


def _numpy_function(slot: int, result: Any, *parameters: Any) -> Any:
    """The same for NumPy, which publishes its functions in a table whose slots never change."""
    binding.add_symbol(name := f"accelkern_numpy_{slot}", structs.numpy_function(slot))
    return _c_function(name, result, *parameters)


_VOID, _INT, _POINTER = ir.VoidType(), ir.IntType(32), ir.IntType(8).as_pointer()
_DOUBLE = ir.DoubleType()

retain = _c_function("Py_IncRef", _VOID, _POINTER)
release = _c_function("Py_DecRef", _VOID, _POINTER)  # 0 is allowed
error_is_set = _c_function("PyErr_Occurred", _POINTER)
raise_bad_argument = _c_function("PyErr_BadArgument", _INT)  # a TypeError; it returns 0
clear_error = _c_function("PyErr_Clear", _VOID)
vectorcall = _c_function("PyObject_Vectorcall", _POINTER, _POINTER, _POINTER, WORD, _POINTER)
call_with = _c_function("PyObject_CallOneArg", _POINTER, _POINTER, _POINTER)
call_method = _c_function("PyObject_VectorcallMethod", _POINTER, _POINTER, _POINTER, WORD, _POINTER)
attribute = _c_function("PyObject_GetAttr", _POINTER, _POINTER, _POINTER)
tuple_item = _c_function("PyTuple_GetItem", _POINTER, _POINTER, WORD)  # borrowed
bytes_data = _c_function("PyBytes_AsString", _POINTER, _POINTER)
new_int = _c_function("PyLong_FromLongLong", _POINTER, WORD)
new_bytes = _c_function("PyBytes_FromStringAndSize", _POINTER, _POINTER, WORD)
move_bytes = _c_function("memmove", _POINTER, _POINTER, _POINTER, WORD)
set_bytes = _c_function("memset", _POINTER, _POINTER, _INT, WORD)
_compare = _c_function("PyObject_RichCompareBool", _INT, _POINTER, _POINTER, _INT)
lookup = _c_function("PyDict_GetItemWithError", _POINTER, _POINTER, _POINTER)  # borrowed, or 0
low_64_bits = _c_function("PyLong_AsUnsignedLongLongMask", WORD, _POINTER)
_unsigned = _c_function("PyLong_AsUnsignedLongLong", WORD, _POINTER)
_as_int = _c_function("PyNumber_Index", _POINTER, _POINTER)
_as_float = _c_function("PyNumber_Float", _POINTER, _POINTER)
float_from_bits = _c_function("PyFloat_FromDouble", _POINTER, _DOUBLE)
bits_of_float = _c_function("PyFloat_AsDouble", _DOUBLE, _POINTER)
is_subtype = _c_function("PyType_IsSubtype", _INT, _POINTER, _POINTER)
release_gil = _c_function("PyEval_SaveThread", _POINTER)
acquire_gil = _c_function("PyEval_RestoreThread", _VOID, _POINTER)
# These locks need no GIL, and are the one way to sleep and wake that every platform has.
new_lock = _c_function("PyThread_allocate_lock", _POINTER)
acquire_lock = _c_function("PyThread_acquire_lock_timed", _INT, _POINTER, WORD, _INT)
release_lock = _c_function("PyThread_release_lock", _VOID, _POINTER)
yield_core = _c_function("SwitchToThread" if sys.platform == "win32" else "sched_yield", _INT)

# PyArray_Scalar(data, dtype, 0), Pack(dtype, data, value), NewCopy(array, order),
# NewFromDescr, NewLikeArray, Zeros and Empty.
new_scalar = _numpy_function(60, _POINTER, _POINTER, _POINTER, _POINTER)
pack = _numpy_function(65, _INT, _POINTER, _POINTER, _POINTER)
new_copy = _numpy_function(85, _POINTER, _POINTER, _INT)
_new_array = _numpy_function(
    94, _POINTER, _POINTER, _POINTER, _INT, *[_POINTER] * 3, _INT, _POINTER
)
_new_like = _numpy_function(277, _POINTER, _POINTER, _INT, _POINTER, _INT)
_new_zeros = _numpy_function(183, _POINTER, _INT, _POINTER, _POINTER, _INT)
_new_empty = _numpy_function(184, _POINTER, _INT, _POINTER, _POINTER, _INT)


@jit.helper
def words_of(array: int) -> Any:
    """The elements of an int64 array."""
    return pointer(as_array(array).data, np.int64)


@jit.helper
def dtype_of(instance: int) -> int:
    """0 unless it is an ndarray or a memmap, and of no other subclass."""
    kind = as_object(instance).type
    return as_array(instance).dtype if kind == ndarray_type() or kind == _memmap_type() else 0


@jit.helper
def itemsize(dtype: int) -> int:
    return as_dtype(dtype).itemsize


@jit.helper
def is_plain_bytes(dtype: int) -> bool:
    """Whether it holds no references, and is neither raw nor structured."""
    fields = as_dtype(dtype)
    return fields.flags & structs.HOLDS_REFERENCES == 0 and fields.number != _VOID_NUMBER


@jit.helper
def size_of(array: int) -> int:
    size = 1
    for axis in range(as_array(array).rank):
        size *= as_array(array).extents[axis]
    return size


@jit.helper
def are_alike(array: int, other: int) -> bool:
    """Whether `other`, which may be anything, is an ndarray with the shape and dtype of `array`."""
    return has_dtype(other, as_array(array).dtype) and have_one_shape(array, other)


@jit.helper
def has_dtype(instance: int, dtype: int) -> bool:
    # An array that was unpickled has a dtype object of its own.
    its_dtype = dtype_of(instance)
    return its_dtype == dtype or (its_dtype != 0 and _compare(dtype, its_dtype, _EQUAL) == 1)


@jit.helper
def have_one_shape(array: int, other: int) -> bool:
    first, second, axis = as_array(array), as_array(other), 0
    while axis < first.rank == second.rank and first.extents[axis] == second.extents[axis]:
        axis += 1
    return axis == first.rank == second.rank


@jit.helper
def broadcasts_to(array: int, target: int) -> bool:
    """As layout.broadcasts_to, of two arrays."""
    own, wanted = as_array(array), as_array(target)
    lead = wanted.rank - own.rank
    fits = lead >= 0
    for axis in range(own.rank if fits else 0):
        fits &= own.extents[axis] == wanted.extents[lead + axis] or own.extents[axis] == 1
    return fits


@jit.helper
def output_for(array: int, out: int) -> int:
    """A new reference to `out` if it is like `array` and writable, or to a new array for None."""
    if out == none():
        return _new_like(array, _KEEP_ORDER, 0, 0)
    if not (are_alike(array, out) and as_array(out).flags & structs.WRITEABLE):
        return 0
    retain(out)
    return out


@jit.helper
def new_vector(length: int, dtype: int, is_zeroed: bool) -> int:
    extents = stack_words()
    extents[0], shape = length, address_of(extents)
    retain(dtype)  # for the array
    return _new_zeros(1, shape, dtype, 0) if is_zeroed else _new_empty(1, shape, dtype, 0)


@jit.helper
def new_view(address: int, dtype: int, rank: int, extents: int, strides: int) -> int:
    """A writable array over memory that it does not keep alive."""
    retain(dtype)  # for the array
    return _new_array(ndarray_type(), dtype, rank, extents, strides, address, structs.WRITEABLE, 0)


def _converted(value: object, dtype: np.dtype) -> np.generic | None:
    try:
        return arguments.scalar("", value, dtype)
    except (TypeError, ValueError):  # the checked path raises it again, with the argument's name
        return None


_convert = linked_address("convert", id(_converted))


@jit.helper
def store_scalar(value: int, dtype: int, is_float: bool, address: int) -> bool:
    """Write `value` in that dtype; False unless it is a number that fits."""
    kind = as_object(value).type
    if kind == as_dtype(dtype).scalar_type:
        move_bytes(address, address_of(as_scalar(value).value), itemsize(dtype))
        return True
    is_usual = (is_float and kind == _float_type()) or _is_int(kind)
    if is_usual or (is_float and is_subtype(kind, _floating_type())):
        number = _as_float(value) if is_float else _as_int(value)
    else:  # such as a bool, or 2.0 for integers
        given = stack_words()
        given[0], given[1] = value, dtype
        number = vectorcall(_convert(), address_of(given), 2, 0)
        if number == 0 or number == none():
            release(number)
            return False
    fits = number != 0 and pack(dtype, address, number) == 0
    release(number)
    if not fits:
        clear_error()
    return fits


@jit.helper
def _is_int(kind: int) -> bool:
    return kind == int_type() or (is_subtype(kind, _integer_type()) and kind != _timedelta_type())


@jit.helper
def is_none_or_number(instance: int) -> bool:
    kind = as_object(instance).type
    if instance == none() or kind == _float_type():
        return True
    return _is_int(kind) or is_subtype(kind, _floating_type()) != 0


@jit.helper
def as_unsigned(value: int) -> tuple[int, bool]:
    """The bits of an integer in range(2**64), and whether it is one."""
    kind = as_object(value).type
    if kind == int_type():
        bits = _unsigned(value)
    elif _is_int(kind):
        number = _as_int(value)
        bits = _unsigned(number) if number else -1
        release(number)
    else:
        return 0, False
    if bits == -1 and error_is_set():
        clear_error()
        return 0, False
    return bits, True


@jit.helper
def take_int(result: int) -> int:
    """The value of an int that a call has returned, which is released; 0 if the call failed."""
    value = low_64_bits(result) if result else 0
    release(result)
    return value


@jit.helper
def take_is_false(result: int) -> bool:
    """Whether a call has returned False. What it returned is released."""
    release(result)
    return result == _false()


@jit.helper
def ask(function: int, question: int, nbytes: int) -> int:
    """A new reference to what a Python function returns for the bytes at `question`."""
    argument = new_bytes(question, nbytes)
    answer = call_with(function, argument) if argument else 0
    release(argument)
    return answer
