"""Verdicts on GPU work of other frameworks, launched in ways that fool most clocks."""

import re

import pytest

from accelkern.tracking import compare, measure
from scripts.gpu_workloads import WORKLOADS
from tests.projects import ROOT

LIBRARY = """
    import time
    from . import workloads
    TIMES, WARPS, PAUSE = {}, {}, {}

    def repeated(name):
        call = workloads.WORKLOADS[name]()
        return lambda: [call() for _ in range(TIMES)][-1]

    def shaped():
        return workloads.triton_kernel(block=32 * WARPS**2 * 2, warps=WARPS)

    def burdened():
        call = workloads.torch_default_stream()
        return lambda: (call(), PAUSE and time.sleep(PAUSE))[0]
"""
HARNESS = """
    import toy
    from .harness import Bandwidth, Job

    class Work(Bandwidth):
        version, backends, arrays = 1, ("cuda",), None
        axes = {{"name": {}}}

        def prepare(self, device, name):
            call = getattr(toy, name)() if hasattr(toy, name) else toy.repeated(name)
            return Job(call, (), 12 * toy.workloads.SIZE, None)
"""
PLAIN = """
    import functools, toy

    repeated = functools.cache(toy.repeated)
    def time_forgets_to_wait(name): repeated(name)()
    time_forgets_to_wait.params = {}
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("suite", "names"),
    [
        (HARNESS, ["triton_kernel", "shaped", "burdened"]),
        (HARNESS, [name for name in WORKLOADS if name.startswith(("torch", "replayed"))]),
        (HARNESS, ["jax_jitted", "cupy_non_blocking_stream"]),
        (PLAIN, ["torch_side_stream"]),
        (PLAIN, ["jax_jitted"]),
    ],
    ids=["triton", "torch", "others", "plain torch", "plain jax"],
)
def test_more_work_is_caught_and_explained(cupy, toy, suite, names):
    for module in "torch", "triton", "jax", "cupti":
        pytest.importorskip(module)
    toy.write("toy/workloads.py", (ROOT / "scripts/gpu_workloads.py").read_text())
    toy.write("benchmarks/rates.py", suite.format(names))
    for settings in (1, 4, 0), (2, 1, 0.001):
        toy.write("toy/__init__.py", LIBRARY.format(*settings))
        toy.commit()
    options = "--factor=1.3", "--attribute=timeout=120"
    print(
        toy.asv(
            "continuous",
            "HEAD",
            *options,
            status=1,
            ACCELKERN_BACKEND="cuda",
            ACCELKERN_TIME_BUDGET="300",
        )
    )

    cases = {re.sub(r".*'(\w+)'\)", r"\1", each["name"]): each for each in toy.report()["cases"]}
    for name in names:
        if name == "burdened":
            assert (
                cases[name]["verdict"] == "unchanged"
                and "time.sleep" in cases[f"{name} [wall]"]["cause"][0]
            )
        else:
            assert cases[name]["verdict"] == "slower"
    if "shaped" in names:
        assert re.match(r"add: .*grid \d+ → \d+, block 128 → 32", cases["shaped"]["cause"][0])
        assert "launches 1 → 2" in cases["triton_kernel"]["cause"][0]


def test_measure_and_compare_see_the_device(cupy):
    pytest.importorskip("cupti")
    call = WORKLOADS["cupy_non_blocking_stream"]()
    found = measure(call)
    assert found.device_seconds and "cupy_add" in found.kernels[0]["name"]
    assert "on the device" in str(found) and measure(int).device_seconds is None
    twice = compare(call, lambda: (call(), call()))
    assert (twice.verdict, twice.clock) == ("slower", "device")
