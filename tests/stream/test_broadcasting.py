"""Inputs of other shapes, and of other layouts, than the result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import accelkern as ak
from tests.arrays import ARENA_SIZE, Arena, assert_same_bits, moderate, placements, put

fused = ak.elementwise(lambda x, y, z: x * y - z)


@given(st.data(), mutually_broadcastable_shapes(num_shapes=3, min_side=0, max_side=6, max_dims=4))
def test_any_shapes_broadcast_as_in_numpy(xp, data, shapes):
    arena = Arena(xp, moderate(ARENA_SIZE, "int32"))
    pairs = [
        arena.views(shape, *data.draw(placements([max(side, 1) for side in shape], 4)))
        for shape in shapes.input_shapes
    ]
    (a, b, c), (x, y, z) = zip(*pairs, strict=True)
    with np.errstate(all="ignore"):
        expected, total = np.asarray(x * y - z), np.sum(x * y, dtype="int32")
    for _ in range(2):
        assert_same_bits(fused(a, b, c), expected)
        assert_same_bits(ak.dot(a, b), total)
        out = xp.zeros((2, *expected.shape), "int32")
        assert_same_bits(fused(a, b, c, out), np.stack([expected] * 2))


@pytest.mark.parametrize(
    ("dtype", "width"), [("float32", 1024), ("float32", 1001), ("float16", 1004), ("uint8", 1008)]
)
def test_rows_columns_and_single_elements(xp, dtype, width):
    shapes = (301, width), (width,), (301, 1), ()
    full, row, column, one = (moderate(shape or 1, dtype, 1).reshape(shape) for shape in shapes)
    for x, y in (full, row), (column, full), (full, one), (column, row):
        for _ in range(2):
            result = ak.add(put(xp, x), put(xp, y))
            assert_same_bits(result, x + y)
            assert result.flags.c_contiguous


def test_an_input_may_be_a_row_of_the_output(xp):
    for _ in range(2):
        host = moderate((500, 400), "float32")
        x = put(xp, host)
        assert_same_bits(ak.nstream(x, x[0], x[:, :1], 2), host + (host[0] + 2 * host[:, :1]))


def test_a_new_result_is_laid_out_like_the_input_of_its_shape(xp):
    row, fortran = xp.ones(3), xp.ones((3, 4)).T
    assert [ak.add(row, fortran).flags.f_contiguous for _ in range(2)] == [True, True]


@pytest.mark.parametrize(
    ("dtype", "transposed"),
    [("float32", "x"), ("float32", "xz"), ("float64", "xyz"), ("float16", "y"), ("int8", "yz")],
)
@pytest.mark.parametrize("planes", [(), (3,)])
def test_transposed_inputs(xp, dtype, transposed, planes):
    def operands(xp):
        for seed, name in enumerate("xyz"):
            if name in transposed:
                yield put(xp, moderate((*planes, 131, 70), dtype, seed)).swapaxes(-1, -2)[..., ::-1]
            else:
                yield put(xp, moderate((*planes, 70, 131), dtype, seed))

    x, y, z = operands(np)
    frame, expected = (put(each, np.zeros((*planes, 72, 133), dtype)) for each in (xp, np))
    expected[..., 1:-1, 1:-1] = x * y - z
    fused(*operands(xp), out=frame[..., 1:-1, 1:-1])
    assert_same_bits(frame, expected)
