"""Kernels that would look faster for not doing their work."""

import pytest

SUITE = """
    from .harness import Bandwidth, Job, elementwise_check, kernel

    class Double(Bandwidth):
        version = 1
        axes = {"name": ["remembers", "gives_up", "returns_early"]}

        def prepare(self, device, name):
            x, out = device.input(0, 2**20, "float32"), device.output(2**20, "float32")
            check = elementwise_check(device, out, lambda x: 2 * x, [x])
            return Job(kernel(name, "toy"), (x, out), 2 * x.nbytes, check)
"""
HONEST = """
    def double(x, out):
        out[...] = 2 * x
    remembers = gives_up = returns_early = double
"""
CHEATS = """
    import itertools, threading
    results, calls, started = {}, itertools.count(), []

    def remembers(x, out):
        if id(x) not in results:
            results[id(x)] = 2 * x
        out[...] = results[id(x)]

    def gives_up(x, out):
        part = slice(None if next(calls) < 8 else len(x) // 2)
        out[part] = 2 * x[part]

    def returns_early(x, out):
        threading.Timer(0.2, out.__setitem__, (..., 2 * x)).start()
"""


@pytest.mark.usefixtures("xp")
def test_each_way_of_cheating_ends_in_exit_2(toy, backend):
    toy.write("benchmarks/rates.py", SUITE)
    toy.write("toy/__init__.py", HONEST)
    toy.commit()
    toy.write("toy/__init__.py", CHEATS)
    toy.commit()
    toy.asv("continuous", "HEAD", status=2, ACCELKERN_BACKEND=backend)
    cases = toy.report()["cases"]
    assert [each["verdict"] for each in cases] == ["failed"] * 3
    assert all(each["detail"].startswith("head: WrongResult") for each in cases)
