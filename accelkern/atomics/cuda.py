"""The atomics probes on CuPy arrays."""

from pathlib import Path

from ..runtime import cuda, probes
from ..runtime.arguments import Array
from .variant import Variant

_KERNELS = Path(__file__).with_name("kernels.cu")
_BLOCK = 256


def source(variant: Variant) -> cuda.Source:
    return cuda.source(
        _KERNELS,
        "_".join(["accelkern_atomics", *variant]),
        DTYPE=variant.dtype,
        CAS=int(variant.operation == "cas"),
        STRIDED=int(variant.pattern == "stride"),
        ATOMIC=int(variant.access == "atomic"),
        BLOCK=_BLOCK,
    )


def probe(variant: Variant, slots: Array, updates: int) -> probes.Probe:
    # The grid fills the device once. With a thread for each update, starting the blocks takes
    # twice as long as uncontended updates do (H100).
    processors = cuda.device_attribute(slots.device.id, "MultiProcessorCount")
    resident = processors * cuda.device_attribute(slots.device.id, "MaxThreadsPerMultiProcessor")
    blocks = -(-min(updates, resident) // _BLOCK)
    values = slots, slots.size - 1, updates
    return probes.launch(source(variant), (blocks,), (_BLOCK,), values, (slots,))
