import functools
import os

import ml_dtypes  # noqa: F401  (lets NumPy resolve the name "bfloat16")
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.projects import toy_project

# The tests start Python hundreds of times, and it would compile every module each time.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@functools.cache
def _why_no_gpu():
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        return f"no usable GPU: {type(error).__name__}"
    return None


@pytest.fixture(scope="session")
def cupy(pytestconfig):
    if reason := _why_no_gpu():
        (pytest.fail if os.environ.get("ACCELKERN_REQUIRE_GPU") else pytest.skip)(reason)
    import cupy

    if pytestconfig.getoption("exact_allocations"):
        cupy.cuda.set_allocator(None)
    return cupy


def pytest_addoption(parser):
    purpose = "turn CuPy's memory pool off, so that compute-sanitizer sees where each array ends"
    parser.addoption("--exact-allocations", action="store_true", help=purpose)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def xp(request):
    """NumPy or CuPy, so that one test body serves both back ends."""
    return np if request.param == "cpu" else request.getfixturevalue("cupy")


@pytest.fixture
def backend(xp, monkeypatch):
    """The name that benchmarks know `xp` by."""
    monkeypatch.delenv("ACCELKERN_BACKEND", raising=False)
    return "cpu" if xp is np else "cuda"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cupy" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture
def toy(tmp_path):
    return toy_project(tmp_path / "toy project é")
