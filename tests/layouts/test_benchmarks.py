import numpy as np
import pytest

import accelkern.layouts
from benchmarks import layouts
from benchmarks.harness import Skip, WrongResult

CASES = [
    (layouts.VectorStream, ("256Ki vectors", "bfloat16", 3, "aligned"), 2 * 2**18 * 3 * 2),
    (layouts.VectorStream, ("256Ki vectors", "int8", 7, "packed"), 2 * 2**18 * 7),
    (layouts.VectorCompute, ("float16", 2, "aligned"), 2 * 2**18 * 2 * 2),
    (layouts.VectorCompute, ("int32", 3, "packed"), 2 * 2**18 * 3 * 4),
    (layouts.ViewTriad, ("float32", 2**16, 2, "raw"), 3 * 2**16 * 4),
    (layouts.ViewTriad, ("float64", 2**16, 3, "strided"), 3 * 2**16 * 8),
]


@pytest.mark.parametrize(("kind", "values", "payload"), CASES)
def test_a_case_counts_its_payload_and_checks_its_result(
    backend, monkeypatch, kind, values, payload
):
    case = kind()
    case.setup(backend, *values)
    assert case.job.nbytes == payload
    for name in "vector_probe", "view_probe":
        monkeypatch.setattr(accelkern.layouts, name, lambda *arguments: lambda: None)
    with pytest.raises(WrongResult):
        kind().setup(backend, *values)


def test_vector_i_holds_i_mod_7_plus_1(backend):
    case = layouts.VectorStream()
    case.setup(backend, "256Ki vectors", "int16", 5, "packed")
    case.loop(1)  # the check moved some inputs
    out = case.device.read(case.device.output((2**18, 5), "int16"))
    assert (out - 1 == (np.arange(2**18) % 7 + 1)[:, None]).all()


@pytest.mark.parametrize("width", [5, 6, 7, 32])
def test_some_widths_are_packed_only(width):
    with pytest.raises(Skip, match="not part of the grid"):
        layouts.VectorCompute().setup("cpu", "int8", width, "aligned")
