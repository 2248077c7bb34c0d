"""The machine's own copy bandwidth, by code that no commit can change."""

from .harness import Bandwidth, Device, Job, expect_equal
from .harness.job import Call

# Far past the caches, and on a GPU long enough for the kernel's start and end not to show.
BYTES = {"cpu": 1 << 28, "cuda": 1 << 30}
_CHECKED = slice(1024), slice(-1024, None)


class Copy(Bandwidth):
    version = 1
    control = True
    arrays = None  # so that it runs in any project, whatever GPU library that has

    def prepare(self, device: Device) -> Job:
        size = BYTES[device.name] // 8
        source, out = device.input(0, size, "float64"), device.output(size, "float64")

        def check(call: Call) -> None:
            for end in _CHECKED:
                device.poison(out, end)
            call()
            for end in _CHECKED:
                expect_equal(device.read(out, end), device.read(source, end))

        return Job(device.copy, (source, out), 2 * out.nbytes, check, memory=True)
