"""Makes Python builtins of compiled functions, which is what keeps small calls short.

An entry does a whole call: it reads the arguments, allocates the result and runs the tasks. What it
is not sure of it declines, and the builtin hands that call to a Python function, where the argument
rules and their errors are.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from . import cpython, jit, structs
from .intrinsics import address_of, call_entry

DECLINED = 0
_METH_FASTCALL = 0x80


def builtin(entry: int, state: object, otherwise: Callable | None = None) -> Callable:
    """Its arguments are positional, and its caller answers for their number.

    entry(state, arguments, count) returns a new reference, or DECLINED before it has written
    anything. The call then goes to `otherwise`, or returns None. An exception that the entry leaves
    set is raised, whatever it returns.
    """
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    owner = entry, state, otherwise or (lambda *arguments: None)
    return new(("PyCFunction_NewEx", ctypes.pythonapi))(ctypes.byref(_method()), owner, None)


@functools.cache
def _method() -> structs.MethodDefinition:
    method = structs.MethodDefinition(b"accelkern_entry", _call(), _METH_FASTCALL, None)
    # A builtin reads its definition even while the interpreter exits, so that is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))
    return method


@jit.entry
def _call() -> Callable:
    def body(owner: int, arguments: Any, count: int) -> int:
        items = cpython.as_tuple(owner).items
        result = call_entry(cpython.low_64_bits(items[0]), items[1], arguments, count)
        if cpython.error_is_set():
            cpython.release(result)
            return 0
        if result == DECLINED:
            return cpython.vectorcall(items[2], address_of(arguments), count, 0)
        return result

    return body
