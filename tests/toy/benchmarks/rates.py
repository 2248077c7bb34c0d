from .harness import Bandwidth, Job, expect_close, kernel


class Rate(Bandwidth):
    """Reports the number that a kernel returns as its GB/s; a negative one is a wrong result."""

    version = 1
    axes = {"name": ["alpha", "beta", "gamma"], "size": [1, 2]}
    default = [{"size": 1}]

    def prepare(self, device, name, size):
        return Job(kernel(name, "toy"), (), 1, lambda call: expect_close(call() > 0, 1, 0))

    def turn(self):
        return {"figure": self.job.function()}

    def measure(self):
        return {
            "samples": [self.job.function() * (1 + step / 1e4) for step in range(-4, 5)],
            "number": 1,
        }

    def details(self):
        return {"memory": False}
