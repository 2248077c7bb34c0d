"""Launches a kernel straight through the CUDA driver, from compiled code.

RawKernel makes an object of every argument on every call, which a short kernel waits for. Here
what a shape of call fixes is written once, and each call adds only its addresses and scalars.

The entry reads no struct of Python's, so it also runs where the CPU's entries cannot.
"""

import ctypes
import functools
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import cpython, entries, jit
from .intrinsics import address_of, c_caller, more_stack_words, pointer

# launch(*values) queues the kernel on the current stream.
Launch = Callable[..., None]
# A parameter that each call gives: an INTEGER, or a float as NumPy's code "f" or "d". Or a C struct
# that is the same for all calls, as its int64 members. An integer may be wider than the kernel's
# parameter, which takes its low bytes.
Parameter = str | Sequence[int]
INTEGER = ADDRESS = "Q"

# The entry's state is a tuple. The kernel's function is in it so that it stays loaded.
_PLAN, _CURRENT_STREAM, _PTR, _AFTER_FAILURE, _FUNCTION = range(5)
# The plan's words. Then comes each parameter's form, and then the members of the structs.
_DRIVER, _KERNEL, _PARAMETERS, _VALUES, _GEOMETRY, _FORMS = 0, 1, 2, 3, 4, 8
# A struct's form is the place of its first member in the plan.
_INTEGER, _FLOAT32, _FLOAT64 = -1, -2, -3
_FORM_OF = {INTEGER: _INTEGER, "f": _FLOAT32, "d": _FLOAT64}
# CUlaunchConfig, in words: the grid, the block and the shared memory; the stream; no attributes.
_STREAM, _CONFIG_WORDS = 4, 7

_launch_kernel = c_caller(4)


def bound(
    raw: Any, blocks: int, threads: int, parameters: Sequence[Parameter], shared_bytes: int = 0
) -> Launch:
    """A launch of this RawKernel on the current device, which lacks only the calls' values."""
    function, forms, members = raw.kernel, [], list[int]()
    for each in parameters:
        if isinstance(each, str):
            forms.append(_FORM_OF[each])
        else:
            forms.append(_FORMS + len(parameters) + len(members))
            members += each
    values = sum(form < 0 for form in forms)
    plan = struct.pack("=4Q", _driver_address(), function.ptr, len(parameters), values)
    plan += struct.pack("=7I4x", blocks, 1, 1, threads, 1, 1, shared_bytes)
    plan += struct.pack(f"={len(forms) + len(members)}q", *forms, *members)
    current_stream = sys.modules["cupy"].cuda.get_current_stream
    return entries.function(_entry(), (plan, current_stream, "ptr", _after_failure, function))


def _after_failure(status: int, is_first_try: int) -> None:
    cuda = sys.modules["cupy"].cuda
    if not is_first_try:
        raise cuda.driver.CUDADriverError(status)
    cuda.runtime.setDevice(cuda.runtime.getDevice())  # a new thread has no context yet


@functools.cache
def _driver_address() -> int | None:
    driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    return ctypes.cast(driver.cuLaunchKernelEx, ctypes.c_void_p).value


@jit.entry
def _entry() -> Callable:
    def body(state: int, arguments: Any, count: int) -> int:
        plan = pointer(cpython.bytes_data(cpython.tuple_item(state, _PLAN)), np.int64)
        if count != plan[_VALUES]:
            return cpython.raise_bad_argument()
        config, addresses = more_stack_words(_CONFIG_WORDS), more_stack_words(plan[_PARAMETERS])
        for word in range(_CONFIG_WORDS):
            config[word] = plan[_GEOMETRY + word] if word < _STREAM else 0
        config[_STREAM] = _current_stream(state)
        _place_parameters(plan, arguments, more_stack_words(count), addresses)
        for is_first_try in 1, 0:
            if cpython.error_is_set():
                break
            thread = cpython.release_gil()  # the driver waits once its queue is full
            status = _launch_kernel(
                plan[_DRIVER], address_of(config), plan[_KERNEL], address_of(addresses), 0
            )
            cpython.acquire_gil(thread)
            if status == 0:
                cpython.retain(cpython.none())
                return cpython.none()
            _report_failure(cpython.tuple_item(state, _AFTER_FAILURE), status, is_first_try)
        return 0

    return body


@jit.helper
def _current_stream(state: int) -> int:
    stream = cpython.vectorcall(cpython.tuple_item(state, _CURRENT_STREAM), 0, 0, 0)
    handle = cpython.attribute(stream, cpython.tuple_item(state, _PTR)) if stream else 0
    cpython.release(stream)
    return cpython.take_int(handle)


@jit.helper
def _place_parameters(plan: Any, arguments: Any, values: Any, addresses: Any) -> None:
    """Convert the call's arguments into `values`, and list where each parameter lies."""
    given = 0
    for position in range(plan[_PARAMETERS]):
        if cpython.error_is_set():
            return
        form = plan[_FORMS + position]
        if form >= 0:
            addresses[position] = address_of(plan) + 8 * form
            continue
        addresses[position] = address = address_of(values) + 8 * given
        if form == _INTEGER:
            values[given] = cpython.low_64_bits(arguments[given])
        else:
            values[given] = cpython.bits_of_float(arguments[given])
        if form == _FLOAT32:
            number = pointer(address, np.float64)[0]
            pointer(address, np.float32)[0] = number
        given += 1


@jit.helper
def _report_failure(function: int, status: int, is_first_try: int) -> None:
    given = more_stack_words(2)
    given[0], given[1] = cpython.new_int(status), cpython.new_int(is_first_try)
    if given[0]:
        cpython.release(cpython.vectorcall(function, address_of(given), 2, 0))
    cpython.release(given[0])
    cpython.release(given[1])
