"""The machine code of CPU tasks."""

import platform

import numba
import pytest

from accelkern.runtime import jit

needs_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86")


def assembly(body):
    """Compiled afresh, since the cache keeps no text."""
    function = numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(body)
    function.compile(jit.TASK)
    return function.inspect_asm(jit.TASK.args)
