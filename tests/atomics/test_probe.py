import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accelkern.atomics import probe
from accelkern.atomics.variant import DTYPES, OPERATIONS, PATTERNS
from tests.arrays import Arena, assert_same_bits, get, put

each_probe = pytest.mark.parametrize(
    ("operation", "pattern"), list(itertools.product(OPERATIONS, PATTERNS))
)


def totals(size, updates, operation, pattern):
    i = np.arange(updates)
    slot = i if pattern == "seq" else i // 32 + 32 * (i % 32)
    result = np.zeros(size, np.int64)
    np.add.at(result, slot % size, 1 if operation == "add" else i + 1)
    return result


@each_probe
@pytest.mark.parametrize("dtype", DTYPES)
@given(power=st.integers(0, 13), updates=st.integers(0, 5000))
def test_atomic_updates_are_exact(xp, dtype, operation, pattern, power, updates):
    before = np.arange(2**power + 2)
    padded = put(xp, before.astype(dtype))
    probe(padded[1:-1], updates, operation, pattern, "atomic")()
    before[1:-1] += totals(2**power, updates, operation, pattern)
    assert_same_bits(padded, before.astype(dtype))


@each_probe
@pytest.mark.parametrize("dtype", ["int32", "uint64", "float64"])
def test_no_update_is_lost_among_many_threads(xp, dtype, operation, pattern):
    # More updates than a GPU has threads, on few enough slots to collide. int32 wraps.
    size, updates = 64, 2**19 + 3
    slots = xp.zeros(size, dtype)
    probe(slots, updates, operation, pattern, "atomic")()
    assert_same_bits(slots, totals(size, updates, operation, pattern).astype(dtype))


@each_probe
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_plain_twin_touches_the_same_slots(xp, dtype, operation, pattern):
    slots = xp.zeros(4096, dtype)
    probe(slots, 700, operation, pattern, "plain")()
    # No two of these updates share a slot, so none is lost.
    assert_same_bits(slots, totals(4096, 700, operation, pattern).astype(dtype))
    probe(slots, 100_000, operation, pattern, "plain")()
    assert get(slots).all()


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_nan_stays_in_its_slot_and_the_loop_ends(xp, dtype, operation):
    before = np.array([0, np.nan, 0, 0], dtype)
    slots = put(xp, before)
    probe(slots, 1000, operation, "seq", "atomic")()
    assert_same_bits(slots, before + totals(4, 1000, operation, "seq").astype(dtype))


def test_a_probe_does_nothing_until_called_and_can_be_repeated(xp):
    slots = xp.zeros(2, "int64")
    call = probe(slots, np.int32(10), "add", "seq", "atomic")
    assert get(slots).tolist() == [0, 0]
    call()
    call()
    assert get(slots).tolist() == [10, 10]


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        (lambda slots: {"slots": slots[:6]}, ValueError, "power of two"),
        (lambda slots: {"slots": slots[:0]}, ValueError, "power of two"),
        (lambda slots: {"slots": slots.reshape(2, 4)}, ValueError, "1-D"),
        (lambda slots: {"slots": slots[::2]}, ValueError, "contiguous"),
        (lambda slots: {"slots": slots.view("int16")}, TypeError, "int16"),
        (lambda slots: {"slots": [0, 0]}, TypeError, "list"),
        (lambda slots: {"updates": -1}, ValueError, "updates"),
        (lambda slots: {"updates": 2**64}, ValueError, "updates"),
        (lambda slots: {"updates": 1.5}, TypeError, "updates"),
        (lambda slots: {"operation": "max"}, ValueError, "'add', 'cas'"),
        (lambda slots: {"pattern": "random"}, ValueError, "'seq', 'stride'"),
        (lambda slots: {"access": True}, ValueError, "'atomic', 'plain'"),
    ],
)
def test_refusals(xp, change, error, cause):
    slots = xp.zeros(8, "int32")
    good = {"slots": slots, "updates": 9, "operation": "add", "pattern": "seq", "access": "atomic"}
    with pytest.raises(error, match=cause):
        probe(**good | change(slots))


def test_misaligned_slots_are_refused(xp):
    slots, _ = Arena(xp, np.zeros(8, "int64")).views((4,), 4, (8,))
    with pytest.raises(ValueError, match="multiple of 8 bytes"):
        probe(slots, 9, "add", "seq", "atomic")


def test_read_only_slots_are_refused():
    with pytest.raises(ValueError, match="read-only"):
        probe(np.frombuffer(bytes(32), "int32"), 9, "add", "seq", "atomic")
