import itertools
import re

import pytest

from accelkern.atomics import cpu, cuda
from accelkern.atomics.variant import ACCESSES, OPERATIONS, PATTERNS, Variant
from tests.assembly import assembly, needs_x86
from tests.nvrtc import OLDEST, TUNED, compile_source

DTYPES = ["uint32", "uint64", "float32", "float64"]
VARIANTS = [Variant(*each) for each in itertools.product(DTYPES, OPERATIONS, PATTERNS, ACCESSES)]


@pytest.mark.parametrize("architecture", [OLDEST, TUNED])
@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
def test_a_gpu_update_is_one_instruction_of_its_kind(variant, architecture):
    ptx = compile_source(cuda.source(variant), architecture)
    atomics = re.findall(r"\b(?:atom|red)\.global\.(add|cas)", ptx)
    assert atomics == ([variant.operation] if variant.access == "atomic" else [])
    assert ptx.count("st.global") == (variant.access == "plain")


@needs_x86
@pytest.mark.parametrize(
    ("dtype", "operation", "access", "instructions"),
    [
        ("uint32", "add", "atomic", {"add", "inc", "xadd"}),
        ("float32", "add", "atomic", {"cmpxchg"}),
        ("uint64", "cas", "atomic", {"cmpxchg"}),
        ("uint64", "cas", "plain", set()),
    ],
)
def test_only_atomic_cpu_updates_lock(dtype, operation, access, instructions):
    code = assembly(cpu.loop_for(Variant(dtype, operation, "seq", access)))
    locked = set(re.findall(r"\block\s+(\w+)[lq]\b", code))
    assert locked <= instructions and bool(locked) == bool(instructions)
