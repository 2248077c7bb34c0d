"""Pitched rows within and between memories, and copies of other strided views."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from . import peers
from .harness import (
    Bandwidth,
    Count,
    Device,
    Job,
    Latency,
    Matrix,
    dtype_of,
    elementwise_check,
    expect_equal,
    kernel,
    pattern,
    sample_positions,
)

DTYPES = ["uint8", "float16", "float32", "float64"]
# Bytes in a row.
ROWS = [Count(row) for row in (4, 16, 100, 256, 1001, 4096, 65536)]
# Aligned pitches and offsets are multiples of 16. Odd ones are not, and differ between the sides.
PITCHES = ["aligned", "odd"]
MEMORIES = ["host", "pinned", "device"]
# Bytes in each buffer, padding included: in the caches; beyond a CPU's; beyond any.
CACHED, LARGE, HUGE = (Count(1 << power) for power in (20, 27, 30))
# cudaMemcpy2D, a peer, takes seconds for more rows than this across the bus.
_MOST_ROWS_ON_THE_BUS = 1 << 20


def _placements(row: int, pitch: str, itemsize: int) -> list[tuple[int, int]]:
    """The offset and pitch of the source and of the destination, in bytes."""
    if pitch == "odd":
        return [(itemsize, row + 3 * itemsize), (3 * itemsize, row + 5 * itemsize)]
    unit = 16 if row < 64 else 128
    return [(0, (row // unit + 1) * unit)] * 2


def _rows_job(
    device: Device, buffers: list, dtype: str, row: int, pitch: str, most_rows: int | None = None
) -> Job:
    """Rows from the first buffer of bytes to the second, as many as fit."""
    itemsize = dtype_of(dtype).itemsize
    placements = _placements(row, pitch, itemsize)
    fitting = min((buffers[0].size - offset) // step for offset, step in placements)
    height = min(fitting, most_rows or fitting)
    padded = [
        buffer[offset : offset + height * step].view(dtype).reshape(height, -1)
        for buffer, (offset, step) in zip(buffers, placements, strict=True)
    ]
    src, out = (array[:, : row // itemsize] for array in padded)
    job = _job("copy2d", device, src, out, memory=buffers[0].size >= LARGE)
    check_rows = _copy_check(device, src, out)

    def check(call: Callable) -> None:
        padding = padded[1][:, row // itemsize :]
        positions = sample_positions(padding.shape)
        device.poison(padding, positions)
        before = device.read(padding, positions).view(np.uint8)
        check_rows(call)
        expect_equal(device.read(padding, positions).view(np.uint8), before)

    return dataclasses.replace(job, check=check)


def _copy_check(device: Device, src: Any, out: Any) -> Callable:
    return elementwise_check(device, out, lambda values: values, [src])


def _job(name: str, device: Device, src: Any, out: Any, memory: bool) -> Job:
    return Job(
        kernel(name),
        (src, out),
        # Read and written within one memory, but only once across the bus.
        nbytes=src.nbytes * (2 if type(src) is type(out) else 1),
        check=_copy_check(device, src, out),
        memory=memory,
        peers=peers.of("copy2d", device),
    )


def _own_buffers(device: Device, size: int) -> list:
    """Bytes from 1 to 99, which make a finite value of every dtype, and room to copy them to."""
    return [device.input(0, size, "uint8"), device.output(size, "uint8")]


def _holds_whole_elements(dtype: str, row: int, **others: Any) -> bool:
    return row % dtype_of(dtype).itemsize == 0


class Rows(Bandwidth):
    """Within the back end's own memory."""

    version = 1
    axes = {"dtype": DTYPES, "row": ROWS, "pitch": PITCHES, "size": [CACHED, LARGE, HUGE]}
    default = [
        {"dtype": "uint8", "row": [4, 100, 1001], "pitch": "odd", "size": CACHED},
        {"dtype": "uint8", "row": 16, "pitch": "aligned", "size": CACHED},
        {"dtype": "uint8", "row": [100, 256, 4096], "pitch": "aligned", "size": LARGE},
    ]
    exists = staticmethod(_holds_whole_elements)

    def prepare(self, device: Device, dtype: str, row: int, pitch: str, size: int) -> Job:
        return _rows_job(device, _own_buffers(device, size), dtype, row, pitch)


class Memories(Bandwidth):
    """Between each pair of the memories that a machine with a GPU has."""

    version = 1
    backends = ("cuda",)
    axes = {
        "source": MEMORIES,
        "destination": MEMORIES,
        "dtype": DTYPES,
        "row": ROWS,
        "pitch": PITCHES,
    }
    # By the driver, and in each direction through the staging buffers.
    default = [
        {"source": source, "destination": to, "dtype": "uint8", "row": 4096, "pitch": "aligned"}
        for source, to in (("pinned", "device"), ("host", "device"), ("device", "host"))
    ]
    study = Matrix("source", "destination")
    exists = staticmethod(_holds_whole_elements)

    def prepare(
        self, device: Device, source: str, destination: str, dtype: str, row: int, pitch: str
    ) -> Job:
        buffers = [_buffer(device, memory, end) for end, memory in enumerate((source, destination))]
        if source == destination == "device":
            return _rows_job(device, buffers, dtype, row, pitch)
        job = _rows_job(device, buffers, dtype, row, pitch, _MOST_ROWS_ON_THE_BUS)
        return dataclasses.replace(job, wall_clock=True)  # the host stages rows, or copies them all


def _buffer(device: Device, memory: str, end: int) -> Any:
    """End 0 is the source's, and end 1 the destination's. Each is made once in a process."""
    if memory == "device":
        return _own_buffers(device, LARGE)[end]

    def make() -> np.ndarray:
        values = np.resize(pattern(0, np.dtype(np.uint8)), LARGE)
        if memory == "host":
            return values
        pinned = np.frombuffer(device.xp.cuda.alloc_pinned_memory(LARGE), np.uint8, LARGE)
        pinned[...] = values
        return pinned

    return device.once(("copy2d", memory, end), make)


def _first_column_repeated(square: Any) -> Any:
    repeated = np.broadcast_to(square[:, :1], square.shape)
    if isinstance(repeated, np.ndarray):
        repeated.flags.writeable = True  # PyTorch warns of read-only arrays
    return repeated


class Views(Bandwidth):
    """`copy` of data that is not pitched rows."""

    _VIEWS: dict[str, Callable[[Any], Any]] = {
        "transposed": lambda square: square.T,
        "every other": lambda square: square[:, ::2],
        "broadcast": _first_column_repeated,
        "reversed": lambda square: square[::-1, ::-1],
        "planes to pixels": lambda square: square[: len(square) // 3 * 3].reshape(3, -1).T,
        "pixels to planes": lambda square: square[: len(square) // 3 * 3].reshape(-1, 3).T,
    }
    version = 1
    axes = {"view": list(_VIEWS), "dtype": DTYPES, "side": [Count(500), Count(4096)]}
    default = [
        {"view": ["transposed", "broadcast", "planes to pixels"], "dtype": "float32", "side": 500}
    ]

    def prepare(self, device: Device, view: str, dtype: str, side: int) -> Job:
        src = self._VIEWS[view](device.input(0, (side, side), dtype))
        return _job("copy", device, src, device.output(src.shape, dtype), memory=False)


class Call(Latency):
    version = 1
    # On a GPU the driver copies a few pitched rows, and a kernel anything else.
    axes = {"view": ["pitched", "transposed"]}

    def prepare(self, device: Device, view: str) -> Job:
        if view == "pitched":
            return _rows_job(device, _own_buffers(device, 4096), "float32", 100, "aligned")
        src, out = device.input(0, (32, 32), "float32"), device.output((32, 32), "float32")
        return _job("copy2d", device, src.T, out, memory=False)
