"""Tensors and other arrays that speak DLPack, beside NumPy's and CuPy's."""

import contextlib
import gc
import sys
import types
import weakref

import numpy as np
import pytest

import accelkern as ak
from accelkern.runtime import dlpack
from tests.arrays import assert_same_bits, get, moderate, put


class Plain:
    """Has DLPack and nothing else, and is its own library."""

    def __init__(self, array):
        self.array = array
        is_bfloat16 = array.dtype.name == "bfloat16"
        self._exporter = dlpack._Bfloat16(array) if is_bfloat16 else array

    def __dlpack__(self, **options):
        return self._exporter.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._exporter.__dlpack_device__()

    def __array_namespace__(self):
        return Plain

    @staticmethod
    def from_dlpack(other):
        is_bfloat16 = isinstance(other, dlpack._Bfloat16)
        return Plain(other._bits.view("bfloat16") if is_bfloat16 else other)


class Old(Plain):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["own", "dlpack", "torch"])
def library(request, xp):
    """Its type, the ways from and to the back end's arrays, and a side stream to work on."""
    side = contextlib.nullcontext if xp is np else lambda: xp.cuda.Stream(non_blocking=True)
    if request.param == "own":
        kind, wrap, unwrap = (xp.ndarray, np.generic), lambda x: x, lambda x: x
    elif request.param == "dlpack":
        kind, wrap, unwrap = Plain, Plain, lambda x: x.array
    else:
        torch = request.getfixturevalue("torch")
        if xp is not np and not torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        kind = torch.Tensor

        def wrap(array):
            bits = torch.from_dlpack(array.view(f"i{array.itemsize}"))
            return bits.view(getattr(torch, array.dtype.name))

        def unwrap(tensor):
            bits = tensor.view(getattr(torch, f"int{8 * tensor.element_size()}")).cpu().numpy()
            return bits.view(str(tensor.dtype).removeprefix("torch."))

        if xp is not np:
            side = lambda: torch.cuda.stream(torch.cuda.Stream())  # noqa: E731
    return types.SimpleNamespace(kind=kind, wrap=wrap, unwrap=unwrap, side=side)


def wait(xp):
    if xp is not np:
        xp.cuda.Device().synchronize()


blend = ak.elementwise(lambda x, y, weight: x * weight - y)
# Each takes two square arrays, an output like them, a row, and indices into that.
CALLS = {
    "scale": lambda a, b, out, row, at: ak.scale(a, 2),
    "add": lambda a, b, out, row, at: ak.add(a, row),
    "triad": lambda a, b, out, row, at: ak.triad(a, b, 3, out),
    "nstream": lambda a, b, out, row, at: ak.nstream(out, a, b, 3),
    "dot": lambda a, b, out, row, at: ak.dot(at, at),
    "elementwise": lambda a, b, out, row, at: blend(b, a, weight=2),
    "copy": lambda a, b, out, row, at: ak.copy(b),
    "copy2d": lambda a, b, out, row, at: ak.copy2d(b, out),
    "scatter_add": lambda a, b, out, row, at: ak.scatter_add(row, at, 1),
    "drop": lambda a, b, out, row, at: ak.scatter_add(row, at, 1, mode="drop"),
    "bincount": lambda a, b, out, row, at: ak.bincount(at),
}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("name", CALLS)
def test_every_kind_of_array_gives_the_same_result_of_its_own_kind(xp, library, name, dtype):
    def operands(xp):
        a, b, out = (put(xp, moderate((70, 70), dtype, seed)) for seed in range(3))
        return a, b.T, out, put(xp, np.zeros(140, dtype))[::2], put(xp, np.arange(200) % 70)

    for _ in range(2):  # the second call takes the fast path
        expected, given = operands(np), operands(xp)
        answer, wrapped = CALLS[name](*expected), [library.wrap(each) for each in given]
        wait(xp)
        with library.side():
            result = CALLS[name](*wrapped)
        wait(xp)
        assert isinstance(result, library.kind)
        assert [result is each for each in wrapped] == [answer is each for each in expected]
        assert_same_bits(library.unwrap(result), answer)
        for array, its_expected in zip(given, expected, strict=True):
            assert_same_bits(array, its_expected)


def test_random_fills_and_empty_arrays(xp, library):
    out = xp.zeros((3, 5), "f4")
    wrapped = library.wrap(out)
    assert ak.random.normal(wrapped, 7) is wrapped
    assert_same_bits(out, ak.random.normal(np.empty((3, 5), "f4"), 7))
    assert library.unwrap(ak.scale(library.wrap(xp.zeros((0, 5))), 2)).shape == (0, 5)


def test_views_of_one_memory_are_seen_to_overlap(xp, library):
    x = xp.arange(5)
    ak.copy(library.wrap(x[:-1]), out=library.wrap(x[1:]))
    assert x.tolist() == [0, 0, 1, 2, 3]


def test_tensors_follow_the_current_stream_and_wait_for_no_other(cupy, torch):
    x, beside = torch.zeros(1 << 20, device="cuda"), cupy.zeros(1 << 20, "f4")
    other = torch.cuda.Stream()

    def work():
        x.fill_(2)
        ak.add(x, x, out=beside)
        return ak.dot(ak.scale(x, 3), x) + 1

    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        work(), x.fill_(0), beside.fill(0), beside.get()  # compiling and allocating may wait
        torch.cuda._sleep(1), torch.cuda.synchronize()
        with torch.cuda.stream(other):
            torch.cuda._sleep(3_000_000_000)
        torch.cuda._sleep(100_000_000)
        total = work()
        assert (beside.get() == 4).all()
        assert total.item() == (12 << 20) + 1
    assert not other.query()


def test_calls_on_tensors_can_be_captured(cupy, torch):
    x, at = torch.ones(5000, device="cuda"), torch.arange(5000, device="cuda")
    out, graph = torch.zeros(10, device="cuda"), torch.cuda.CUDAGraph()

    def work():
        ak.scatter_add(out, at, ak.scale(x, 2), mode="drop")

    work()
    with torch.cuda.graph(graph):
        work()
    x.fill_(5)
    graph.replay()
    assert out.tolist() == [12] * 10


def test_tensors_cross_the_bus(cupy, torch):
    source = torch.arange(12.0).reshape(3, 4)
    on_device = ak.copy2d(source, torch.empty(3, 4, device="cuda"))
    assert ak.copy2d(on_device, torch.empty(3, 4).pin_memory()).equal(source)
    with pytest.raises(TypeError, match="a is an array on the host but b is an array on GPU 0"):
        ak.add(source, on_device)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda torch, x: x.requires_grad_(), "requires a gradient"),
        (lambda torch, x: x.cfloat().conj(), "is a conjugate view"),
        (lambda torch, x: x.cfloat().conj().imag, "is a negative view"),
        (lambda torch, x: x.to_sparse(), "is a torch.sparse_coo tensor"),
        (lambda torch, x: x.to("meta"), ".* is on the device meta"),
        (lambda torch, x: x.as_subclass(type("Metres", (torch.Tensor,), {})), "is a Metres"),
        (lambda torch, x: torch._efficientzerotensor(4), ".* has no memory"),
    ],
)
def test_a_tensor_whose_memory_is_not_all_of_it_is_refused(torch, make, cause):
    out = ak.copy(torch.zeros(4))  # which opens the fast path
    with pytest.raises(TypeError, match=f"src {cause}"):
        ak.copy(make(torch, torch.ones(4)), out)
    assert not out.any()


def test_autograd_is_not_misled(torch):
    weight, saved = torch.nn.Parameter(torch.ones(4)), torch.ones(4)
    ak.scale(saved, 1, out=saved), ak.nstream(saved, saved, saved, -1), ak.copy(saved)  # fast paths
    loss = (weight * saved).sum()
    ak.scale(saved, 2, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.no_grad():
        assert ak.nstream(weight, saved, saved, 1).tolist() == [5] * 4
    with torch.inference_mode():
        assert ak.scale(saved, 2, out=torch.empty(4)).tolist() == [4] * 4
    with torch.autograd.forward_ad.dual_level(), pytest.raises(TypeError, match="forward gradient"):
        ak.copy(torch.autograd.forward_ad.make_dual(saved, saved))
    with pytest.raises(TypeError, match="no array can stand for"):
        torch.vmap(ak.copy)(saved)


@pytest.mark.parametrize("name", ["uint4", "int8", "bool", "complex64", "float8_e5m2"])
def test_a_copy_of_a_tensor_keeps_its_dtype(torch, name):
    dtype = getattr(torch, name)
    source = torch.ones(8, dtype=torch.uint8).view(dtype)
    assert [ak.copy(source).dtype for _ in range(2)] == [dtype] * 2


def test_a_kernel_runs_inside_a_compiled_function(torch):
    compiled = torch.compile(lambda x: ak.scale(x + 1, 2) + 1, backend="eager")
    assert [compiled(torch.ones(2) * n).tolist() for n in range(3)] == [[3, 3], [5, 5], [7, 7]]


def test_a_lazy_clone_is_written_apart_from_its_origin(torch):
    for _ in range(2):
        origin = torch.ones(4)
        assert ak.scale(origin, 2, out=origin._lazy_clone()).tolist() == [2] * 4
        assert origin.tolist() == [1] * 4


def test_the_fast_path_of_tensors_is_taken_and_leaks_nothing(xp, torch, monkeypatch):
    if not dlpack.describing_function(torch.Tensor):
        pytest.skip("this PyTorch has no table of DLPack functions")
    x, factor = torch.ones(3, 4, device="cpu" if xp is np else "cuda").T, 2.5
    out = ak.scale(x, factor)
    monkeypatch.delattr("accelkern.runtime.pytorch.view")
    counted = x, out, factor, np.dtype("f4")
    ak.scale(x, factor, out), ak.scale(x, factor), gc.collect()
    before = list(map(sys.getrefcount, counted))
    for _ in range(100):
        ak.scale(x, factor, out)
    results = [weakref.ref(ak.scale(x, factor)) for _ in range(100)]
    assert all(result() is None for result in results)
    assert list(map(sys.getrefcount, counted)) == before
    assert out.tolist() == [[2.5] * 3] * 4 and out.stride() == x.stride()


def test_an_expanded_tensor_is_read_but_not_written(torch):
    expanded = torch.ones(1).expand(4)
    assert ak.scale(expanded, torch.tensor(2.0)).tolist() == [2] * 4
    with pytest.raises(ValueError, match="out is broadcast"):
        ak.scale(torch.ones(4), 2, out=expanded)


def test_an_immutable_array_is_read_but_not_written():
    x, frozen = np.arange(4.0), np.ones(4)
    frozen.flags.writeable = False
    for immutable in Plain(frozen), Old(np.ones(4)):
        assert ak.add(immutable, Plain(x[::-1])).array.tolist() == [4, 3, 2, 1]
        with pytest.raises(ValueError, match="out is immutable"):
            ak.add(x, x, out=immutable)
        assert immutable.array.tolist() == [1] * 4


def test_what_dlpack_cannot_share_is_refused():
    with pytest.raises(TypeError, match="src cannot be shared through DLPack"):
        ak.copy(Plain(np.ones(4, ">f4")))
    elsewhere = Plain(np.ones(4))
    elsewhere.__dlpack_device__ = lambda: (8, 0)
    with pytest.raises(TypeError, match="src is on a device of DLPack type 8"):
        ak.copy(elsewhere)


def test_a_call_keeps_no_array_alive():
    x = np.ones(4)
    reference = weakref.ref(x)
    ak.scale(Plain(x), 2)
    del x
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_arrays(xp, monkeypatch, dtype):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    try:
        device = jax.devices("cpu" if xp is np else "gpu")[0]
    except RuntimeError:
        pytest.skip("this JAX has no CUDA")
    host = moderate(1000, dtype)
    x = jax.device_put(host, device)
    result = ak.add(x, x)
    assert isinstance(result, jax.Array) and result.devices() == {device}
    assert_same_bits(np.asarray(result), host + host)
    assert_same_bits(get(ak.add(x, x, out=put(xp, host))), host + host)
    with pytest.raises(ValueError, match="out is immutable"):
        ak.add(x, x, out=result)
