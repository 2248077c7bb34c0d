import itertools
import re

import numpy as np
import pytest

from accelkern.layouts import cpu_vectors, cuda
from accelkern.layouts.variants import (
    FORMS,
    KERNELS,
    VECTOR_DTYPES,
    VIEW_DTYPES,
    WIDTHS,
    VectorVariant,
    ViewVariant,
)
from tests.assembly import assembly, needs_x86
from tests.nvrtc import OLDEST, TUNED, compile_source


def access_bytes(ptx, direction):
    found = re.findall(rf"\b{direction}\.global(?:\.nc)?(?:\.v(\d))?\.[usfb](\d+)", ptx)
    return [int(lanes or 1) * int(bits) // 8 for lanes, bits in found]


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("dtype", VECTOR_DTYPES)
@pytest.mark.parametrize("container", WIDTHS)
def test_a_gpu_moves_aligned_vectors_whole_and_packed_ones_by_element(kernel, dtype, container):
    for width in WIDTHS[container]:
        variant = VectorVariant(kernel, np.dtype(dtype), width, container)
        ptx = compile_source(cuda.vector_source(variant))
        size = variant.room * variant.dtype.itemsize
        step = min(size, 16) if container == "aligned" else variant.dtype.itemsize
        assert access_bytes(ptx, "ld") == access_bytes(ptx, "st") == [step] * (size // step)
        assert ".local" not in ptx


@pytest.mark.parametrize("dtype", VECTOR_DTYPES)
def test_vectors_compile_for_the_oldest_gpu(dtype):
    for kernel in KERNELS:
        variant = VectorVariant(kernel, np.dtype(dtype), 3, "aligned")
        assert access_bytes(compile_source(cuda.vector_source(variant), OLDEST), "ld")


@pytest.mark.parametrize("architecture", [OLDEST, TUNED])
@pytest.mark.parametrize(("dtype", "rank"), list(itertools.product(VIEW_DTYPES, [2, 3])))
def test_gpu_views_differ_in_index_arithmetic_alone(dtype, rank, architecture):
    multiplications = {}
    for form in FORMS:
        variant = ViewVariant(form, np.dtype(dtype), rank)
        ptx = compile_source(cuda.view_source(variant), architecture)
        assert {*access_bytes(ptx, "ld"), *access_bytes(ptx, "st")} == {variant.dtype.itemsize}
        multiplications[form] = len(re.findall(r"\b(?:mul|mad)\.lo\.s64", ptx))
    assert multiplications["raw"] < multiplications["unit stride"] < multiplications["strided"]


@needs_x86
@pytest.mark.parametrize(("container", "store"), [("aligned", "movaps"), ("packed", "movups")])
def test_a_cpu_gets_aligned_moves_for_aligned_vectors_only(container, store):
    variant = VectorVariant("stream", np.dtype("float32"), 4, container)
    code = assembly(cpu_vectors.loop_for(variant))
    assert set(re.findall(r"(mov[au]ps)\s+%xmm\d+, \S*\(", code)) == {store}
