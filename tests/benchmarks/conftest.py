import pytest

from benchmarks.harness import Bandwidth


@pytest.fixture
def open_case(backend):
    """Sets up a case of a class whose `prepare` is the given function of the device."""

    def open_case(prepare, base=Bandwidth, **attributes):
        members = {"version": 1, "prepare": lambda self, device: prepare(device), **attributes}
        case = type("Case", (base,), members)()
        case.setup(backend)
        return case

    return open_case


@pytest.fixture
def traced(cupy):
    """A GPU whose work CUPTI can trace."""
    pytest.importorskip("cupti")
