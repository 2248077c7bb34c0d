"""The machine's own copy bandwidth, by code that no commit can change."""

from .harness import Bandwidth, Device, Job, elementwise_check

# Far past the caches, and on a GPU long enough for the kernel's start and end not to show.
BYTES = {"cpu": 1 << 28, "cuda": 1 << 30}


class Copy(Bandwidth):
    version = 1
    control = True

    def prepare(self, device: Device) -> Job:
        size = BYTES[device.name] // 8
        source, out = device.input(0, size, "float64"), device.output(size, "float64")
        check = elementwise_check(device, out, lambda values: values, [source])
        return Job(device.copy, (source, out), 2 * out.nbytes, check, memory=True)
