"""What a benchmark needs from a back end: memory that outlives its case, and a clock."""

import abc
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from .data import as_bits, dtype_of, pattern
from .job import Call, Skip

T = TypeVar("T")
Shape = int | tuple[int, ...]

# Small cases get buffers of their own, so that they do not spoil a large one's contents.
_SMALL_BYTES = 16 << 20
# Slots start at different places in a page, as separate allocations would.
_STAGGER_BYTES = 1280
# A job this many times the size of the cache gets next to nothing from it.
_BEYOND_CACHE = 4


class Device(abc.ABC):
    """One for each back end and process. Its arrays last until a later case asks for their slot."""

    name: str
    xp: Any  # numpy or cupy
    cache_bytes: int
    max_calls_per_sample: int
    peak_bytes_per_second: float | None = None

    def __init__(self) -> None:
        self._buffers: dict[Hashable, Any] = {}
        self._contents: dict[Hashable, tuple[np.dtype, int]] = {}
        self._made: dict[Hashable, Any] = {}

    def input(self, slot: int, shape: Shape, dtype: Any) -> Any:
        """An array that repeats pattern(slot, dtype) in C order. Do not write to it."""
        key, array = self._array(("input", slot), slot + 1, shape, dtype)
        held_dtype, held_size = self._contents.get(key, (array.dtype, 0))
        if held_dtype != array.dtype or held_size < array.size:
            self.fill(array, pattern(slot, array.dtype))
            self._contents[key] = array.dtype, array.size
        return array

    def output(self, shape: Shape, dtype: Any, slot: int = 0) -> Any:
        """An array with anything in it."""
        return self._array(("output", slot), 0, shape, dtype)[1]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` returns, made once for all the cases that name `key`, memory permitting."""
        if key not in self._made:
            self._made[key] = self._with_room(make)
        return self._made[key]

    def fill(self, array: Any, values: np.ndarray) -> None:
        """Repeat `values` over a contiguous array."""
        flat, source = as_bits(array.reshape(-1)), self.xp.asarray(as_bits(values))
        whole = flat.size // source.size * source.size
        flat[:whole].reshape(-1, source.size)[...] = source
        flat[whole:] = source[: flat.size - whole]

    def read(self, array: Any, index: Any = ...) -> np.ndarray:
        return self.to_host(as_bits(array)[index]).view(array.dtype)

    def poison(self, array: Any, index: Any = ...) -> None:
        """Set all bits, which makes a NaN of every float."""
        as_bits(array)[index] = (1 << 8 * array.itemsize) - 1

    def needs_flush(self, nbytes: int) -> bool:
        return nbytes < _BEYOND_CACHE * self.cache_bytes

    def flush_cache(self) -> None:
        # Written, not just read: the timed call then evicts as many dirty lines as it leaves.
        words = self.cache_bytes // 4
        self._rewrite(self.once("flush", lambda: self.xp.zeros(words, np.uint64)))

    def steady_clock(self, call: Call) -> Callable[[int], float]:
        """For short calls: a clock whose figure varies less from one process to the next."""
        return self.clock(call, flushed=False)

    def is_throttled(self) -> bool:
        return False

    def kernel_resources(self, call: Call) -> dict[str, dict[str, int]]:
        """What each GPU kernel that the call launches takes of the device, by kernel name."""
        return {}

    @abc.abstractmethod
    def to_host(self, array: Any) -> np.ndarray: ...

    @abc.abstractmethod
    def synchronize(self) -> None: ...

    @abc.abstractmethod
    def copy(self, source: Any, out: Any) -> None:
        """The fastest copy of an `input` to an `output` of whole cache lines, for the roofline."""

    @abc.abstractmethod
    def clock(self, call: Call, flushed: bool) -> Callable[[int], float]:
        """A function that times that many calls, each after a flush if asked, in seconds."""

    @abc.abstractmethod
    def _allocate(self, nbytes: int) -> Any:
        """Bytes that have been touched; MemoryError where they would not fit."""

    @abc.abstractmethod
    def _rewrite(self, words: Any) -> None: ...

    def _array(
        self, name: Hashable, stagger: int, shape: Shape, dtype: Any
    ) -> tuple[Hashable, Any]:
        dtype = dtype_of(dtype)
        nbytes = int(math.prod(shape) if isinstance(shape, tuple) else shape) * dtype.itemsize
        key, start = (name, nbytes > _SMALL_BYTES), stagger * _STAGGER_BYTES
        if key not in self._buffers or self._buffers[key].size < start + nbytes:
            self._buffers.pop(key, None)
            self._contents.pop(key, None)
            self._buffers[key] = self._with_room(lambda: self._allocate(start + nbytes))
        return key, self._buffers[key][start : start + nbytes].view(dtype).reshape(shape)

    def _with_room(self, make: Callable[[], T]) -> T:
        try:
            return make()
        except MemoryError:
            for kept in self._buffers, self._contents, self._made:
                kept.clear()
        try:
            return make()
        except MemoryError as error:
            raise Skip(f"too little memory: {error}") from None
