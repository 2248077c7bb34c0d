"""The check of the C structs, and the fallback where it fails."""

import ctypes
import pickle

import numpy as np
import pytest

import accelkern as ak
from accelkern.atomics import probe
from accelkern.layouts import view_probe
from accelkern.runtime import arguments, structs
from tests.arrays import assert_same_bits, moderate
from tests.runtime.test_entries import CALLS, DECLINED, operands, refused
from tests.runtime.test_processes import python
from tests.scatter.oracle import draw_values


def with_field_moved(struct, moved):
    """As if a release had put a new word in front of that field."""
    fields = list(struct._fields_)
    fields.insert([name for name, _ in fields].index(moved), ("new", ctypes.c_int64))
    return type("Moved", (ctypes.Structure,), {"_fields_": fields})


def test_the_structs_fit_this_interpreter():
    assert structs.are_as_declared()


@pytest.mark.parametrize(
    ("name", "field"),
    [
        *[("Array", each) for each in ("type", "data", "rank", "extents", "strides", "flags")],
        *[("Dtype", each) for each in ("scalar_type", "number", "flags", "itemsize")],
        ("Tuple", "length"),
        ("Scalar", "value"),
    ],
)
def test_a_moved_field_is_noticed(monkeypatch, name, field):
    monkeypatch.setattr(structs, name, with_field_moved(getattr(structs, name), field))
    assert not structs.are_as_declared.__wrapped__()


def test_another_numpy_abi_is_noticed(monkeypatch):
    monkeypatch.setattr(structs, "_NUMPY_ABI", 0x03000000)
    assert not structs.are_as_declared.__wrapped__()


def results():
    """Of every kind of call. The sums are of whole numbers, and so exact in any order."""
    found = {}
    for name, call in CALLS.items():
        _, *others = operands()
        found[name] = call(draw_values(1000, "float32"), *others)
    for call in DECLINED.values():
        call(*operands())
    for dtype in "float16", "bfloat16", "int8", "uint64":
        x, y = moderate((2, 9, 7), dtype)
        whole, at = draw_values(63, dtype), np.arange(63) % 9 - 4
        found[f"triad {dtype}"] = ak.triad(x, y[::-1], 3)
        found[f"dot {dtype}"] = ak.dot(whole, whole)
        found[f"scatter_add {dtype}"] = ak.scatter_add(np.ones(5, dtype), at, whole)
    found["long sum"] = ak.scatter_add(np.zeros(1, "f2"), np.zeros(4096, "u8"), 1)
    found["end of a stream"] = ak.random.normal(np.empty((5, 3)).T, 2**64 - 1, 2**65 - 15)
    refused(ValueError, ak.bincount, np.array([1, -1]))

    found["atomics"], found["view"] = np.zeros(4, "i4"), np.zeros((3, 5))
    probe(found["atomics"], 20_000, "add", "seq", "atomic")()
    view_probe(np.ones((3, 5)), np.ones((3, 5)), 0.5, found["view"], "raw")()
    assert arguments.address(found["view"]) == found["view"].ctypes.data
    return found


def test_the_fallback_gives_the_same_results_with_no_entry(tmp_path):
    python(f"""
        import ml_dtypes, pathlib, pickle
        from accelkern.runtime import structs
        from tests.runtime.test_structs import results, with_field_moved

        structs.Array = with_field_moved(structs.Array, "data")
        from accelkern.runtime import entries
        del entries.builtin
        pathlib.Path({str(tmp_path / "results")!r}).write_bytes(pickle.dumps(results()))
    """)
    got = pickle.loads((tmp_path / "results").read_bytes())
    for name, expected in results().items():
        assert type(got[name]) is type(expected), name
        assert_same_bits(got[name], expected)
