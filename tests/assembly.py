"""The machine code of CPU tasks."""

import platform

import pytest

from accelkern.runtime import jit

needs_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="reads x86")


def assembly(body):
    """Compiled afresh, since the cache keeps no text."""
    function = jit.helper(body)
    function.compile(jit.TASK)
    return function.inspect_asm(jit.TASK.args)
