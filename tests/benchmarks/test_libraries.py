"""PyTorch's and JAX's own arrays."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks.harness import (
    Bandwidth,
    Job,
    WrongResult,
    dtype_of,
    elementwise_check,
    idle,
    pattern,
    result_check,
    timing,
)

SIZE = 1 << 16


@pytest.fixture(params=["torch", "jax"])
def library(request, backend):
    module = pytest.importorskip(request.param)
    if backend == "cuda":
        has_gpu = (
            module.cuda.is_available()
            if request.param == "torch"
            else module.default_backend() == "gpu"
        )
        if not has_gpu:
            pytest.skip(f"this {request.param} has no CUDA")
    return request.param


def adding(function, dtype="float32"):
    def prepare(device):
        a, b = device.input(0, SIZE, dtype), device.input(1, SIZE, dtype)
        check = elementwise_check(device, None, lambda a, b: a + b, [a, b])
        return Job(function, (a, b), 3 * a.nbytes, check)

    return prepare


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
def test_a_case_gets_its_librarys_arrays(open_case, backend, library, dtype):
    case = open_case(adding(lambda a, b: a + b, dtype), arrays=library)
    a = case.job.arguments[0]
    assert type(a).__module__.startswith(library) and backend in str(a.device).lower()
    assert case.track_bandwidth.accelkern["arrays"] == library
    assert case.turn()["figure"] > 0
    case.verify()
    assert np.array_equal(case.device.read(a)[:9], pattern(0, dtype_of(dtype))[:9])


def test_a_kernel_that_remembers_fails_on_any_librarys_arrays(open_case, library):
    results = {}
    with pytest.raises(WrongResult, match="wrong result"):
        open_case(adding(lambda a, b: results.setdefault("sum", a + b)), arrays=library)


def test_a_whole_result_is_checked(open_case, library):
    def prepare(device, function):
        a = device.input(0, (64, 64), "bfloat16")
        check = result_check(device, lambda a: (a @ a, a.sum()), [a])
        return Job(function, (a,), a.nbytes, check)

    case = open_case(lambda device: prepare(device, lambda a: (a @ a, a.sum())), arrays=library)
    assert case.measure()["samples"]
    with pytest.raises(WrongResult, match="wrong result"):
        open_case(lambda device: prepare(device, lambda a: (a * a, a.sum())), arrays=library)


def test_peak_memory_has_the_librarys_arrays(open_case, backend, library):
    function = (
        sys.modules["jax"].jit(lambda a, b: a + b) if library == "jax" else lambda a, b: a + b
    )
    case = open_case(adding(function), arrays=library)
    assert case.peak_memory()["host" if backend == "cpu" else "device"] == 4 * SIZE


@pytest.mark.parametrize("library", ["torch"], indirect=True)
def test_pytorch_writes_to_an_output(open_case, library):
    def prepare(device, end):
        x, out = device.input(0, SIZE, "float16"), device.output(SIZE, "float16")
        device.fill(out, pattern(1, np.dtype("float16")))
        check = elementwise_check(device, out, lambda x: x + x, [x])
        return Job(lambda x: device.xp.add(x[:end], x[:end], out=out[:end]), (x,), 8, check)

    assert open_case(lambda device: prepare(device, SIZE), arrays=library).turn()["figure"] > 0
    with pytest.raises(WrongResult, match="at 1 of"):
        open_case(lambda device: prepare(device, -1), arrays=library)


@pytest.mark.parametrize("library", ["jax"], indirect=True)
def test_jax_is_waited_for(open_case, backend, library):
    jax, results = sys.modules["jax"], []
    power = jax.jit(lambda x: jax.lax.fori_loop(0, 20, lambda _, y: jax.numpy.tanh(y @ x), x))

    def prepare(device):
        x = device.input(0, (256, 256), "float32")
        return Job(lambda: results.append(power(x)) or results[-1], (), 8, None)

    case = open_case(prepare, arrays=library)
    for sample in case.turn, timing.wall_sampler(case.job.function).sample:
        sample()
        assert all(result.is_ready() for result in results)
    case.job.function()
    idle.wait_for_gpu()
    assert results[-1].is_ready()


@pytest.mark.parametrize("library", ["jax"], indirect=True)
def test_jax_does_not_narrow_an_input_in_silence(open_case, library):
    with pytest.raises(TypeError, match="jax_enable_x64"):
        open_case(adding(lambda a, b: a + b, "float64"), arrays=library)


def test_an_unknown_library_is_refused():
    with pytest.raises(ValueError, match="declares arrays = 'pytorch'"):
        type("Thing", (Bandwidth,), {"arrays": "pytorch", "prepare": lambda self: None})


def test_the_roofline_needs_no_gpu_library_and_no_numba(backend):
    script = f"""if True:
        import sys
        sys.modules.update(cupy=None, numba=None, torch=None, accelkern=None)
        from benchmarks import roofline

        case = roofline.Copy()
        case.setup({backend!r})
        print(case.turn()["figure"] > 0, case.peak_memory()["host"] < 1 << 20)
        case.verify()
    """
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"True"] * 2
