"""Fast paths: compiled functions that Python calls as builtins.

On the CPU an entry does a whole call: it reads the arguments, allocates and runs the tasks.
entry(state, arguments, count) returns a new reference, or DECLINED before it has written anything.
An exception that it leaves set is raised, whatever it returns.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from . import cpython, dispatch, jit, structs
from .intrinsics import address_of, call_entry

DECLINED = 0
_METH_FASTCALL = 0x80


def _must_not_decline(*arguments: Any) -> None:
    dispatch.accepted(None)


def compiled(
    address: int, state: object, otherwise: Callable = _must_not_decline
) -> dispatch.Compiled:
    """A kernel whose entry serves the checked path too, with `otherwise` if it declines there."""
    entry = dispatch.Entry(np.int64(address), state)
    return dispatch.Compiled(builtin(entry, otherwise), entry)


def builtin(tree: dispatch.Entry | dict, otherwise: Callable) -> Callable:
    """Calls the entry that its arguments pick from the tree, and `otherwise` if none accepts.

    Its arguments are positional, and its caller answers for their number.
    """
    return function(_call(), (tree, otherwise))


def function(entry: int, state: object) -> Callable:
    """An entry that never declines, as a builtin."""
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    return new(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.byref(_method(entry)), state, None)


@functools.cache
def _method(entry: int) -> structs.MethodDefinition:
    method = structs.MethodDefinition(b"accelkern_entry", entry, _METH_FASTCALL, None)
    # A builtin reads its definition even while the interpreter exits, so that is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))
    return method


@jit.entry
def _call() -> Callable:
    def body(owner: int, arguments: Any, count: int) -> int:
        items = cpython.as_tuple(owner).items
        found, position, result = items[0], 0, DECLINED
        while found and cpython.as_object(found).type == cpython.dict_type():
            key = cpython.dtype_of(arguments[position])
            found = cpython.lookup(found, key or cpython.as_object(arguments[position]).type)
            position += 1
        if found:
            entry = cpython.as_tuple(found).items
            result = call_entry(cpython.as_scalar(entry[0]).value[0], entry[1], arguments, count)
        if cpython.error_is_set():
            cpython.release(result)
            return 0
        if result == DECLINED:
            return cpython.vectorcall(items[1], address_of(arguments), count, 0)
        return result

    return body
