"""What the driver is given, seen by a function that stands in for it."""

import ctypes
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from accelkern.runtime import cuda_launch
from accelkern.runtime.cuda_launch import ADDRESS, INTEGER

KERNEL = SimpleNamespace(kernel=SimpleNamespace(ptr=0xABC))
PARAMETERS = [ADDRESS, [1, -2], "f", INTEGER, "d", [3]]
FORMATS = ["Q", "2q", "f", "i", "d", "q"]


class DriverError(Exception):
    pass


@pytest.fixture
def driver(monkeypatch):
    seen = SimpleNamespace(launches=[], statuses=[], devices=[], stream=SimpleNamespace(ptr=7))

    def read(code, address):
        return struct.unpack(f"={code}", ctypes.string_at(address, struct.calcsize(f"={code}")))

    @ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_uint64] * 4)
    def launch_kernel(config, function, parameters, extra):
        values = map(read, FORMATS, read(f"{len(FORMATS)}Q", parameters))
        seen.launches.append((read("7I4xQQI", config), function, extra, sum(values, ())))
        return seen.statuses.pop(0) if seen.statuses else 0

    cuda = SimpleNamespace(
        get_current_stream=lambda: seen.stream,
        runtime=SimpleNamespace(getDevice=lambda: 3, setDevice=seen.devices.append),
        driver=SimpleNamespace(CUDADriverError=DriverError),
    )
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda))
    monkeypatch.setattr(
        cuda_launch, "_driver_address", lambda: ctypes.cast(launch_kernel, ctypes.c_void_p).value
    )
    return seen


def test_each_call_gives_its_own_values_and_stream(driver):
    launch = cuda_launch.bound(KERNEL, 5, 256, PARAMETERS, shared_bytes=64)
    launch(2**64 - 1, np.float32(1.5), -4, 0.1)
    driver.stream = SimpleNamespace(ptr=2**40)
    launch(np.uint64(8), 1, np.int8(-1), 2)
    assert driver.launches == [
        ((5, 1, 1, 256, 1, 1, 64, 7, 0, 0), 0xABC, 0, (2**64 - 1, 1, -2, 1.5, -4, 0.1, 3)),
        ((5, 1, 1, 256, 1, 1, 64, 2**40, 0, 0), 0xABC, 0, (8, 1, -2, 1.0, -1, 2.0, 3)),
    ]


def test_a_failed_launch_is_tried_once_more_with_a_context(driver):
    launch = cuda_launch.bound(KERNEL, 1, 1, PARAMETERS)
    driver.statuses += [201]
    launch(0, 0, 0, 0)
    assert (len(driver.launches), driver.devices) == (2, [3])
    driver.statuses += [201, 700]
    with pytest.raises(DriverError, match="700"):
        launch(0, 0, 0, 0)


@pytest.mark.parametrize("values", [(0, 0, 0.5, 0), (0, 0, 0), (0, 0, 0, 0, 0)])
def test_nothing_is_launched_with_the_wrong_values(driver, values):
    with pytest.raises(TypeError):
        cuda_launch.bound(KERNEL, 1, 1, PARAMETERS)(*values)
    assert not driver.launches
