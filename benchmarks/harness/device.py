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
    """The CPU or the GPU, as `prepare` receives it.

    It keeps its memory from case to case, in numbered slots, so that no case pays for allocating
    and filling again. An array lasts until a later case asks for its slot.

    Attributes
    ----------
    name : str
        ``"cpu"`` or ``"cuda"``.
    xp : module
        The library whose arrays it makes.
    cache_bytes : int
        The size of the last-level cache.
    """

    name: str
    xp: Any
    cache_bytes: int
    max_calls_per_sample: int
    peak_bytes_per_second: float | None = None

    def __init__(self) -> None:
        self._buffers: dict[Hashable, Any] = {}
        self._contents: dict[Hashable, tuple[np.dtype, int]] = {}
        self._made: dict[Hashable, Any] = {}

    def input(self, slot: int, shape: Shape, dtype: Any) -> Any:
        """Get an array for the kernel to read. Do not write to it.

        Parameters
        ----------
        slot : int
            0 for a case's first input, 1 for its second, and so on.
        shape : int or tuple of int
            Its shape.
        dtype : str or dtype
            Its type, as `dtype_of` takes it.

        Returns
        -------
        array
            It repeats ``pattern(slot, dtype)`` in C order.

        Raises
        ------
        Skip
            If the device has too little memory.
        """
        key, array = self._array(("input", slot), slot + 1, shape, dtype)
        held_dtype, held_size = self._contents.get(key, (array.dtype, 0))
        if held_dtype != array.dtype or held_size < array.size:
            self.fill(array, pattern(slot, array.dtype))
            self._contents[key] = array.dtype, array.size
        return array

    def output(self, shape: Shape, dtype: Any, slot: int = 0) -> Any:
        """Get an array for the kernel to write.

        Parameters
        ----------
        shape : int or tuple of int
            Its shape.
        dtype : str or dtype
            Its type, as `dtype_of` takes it.
        slot : int, default 0
            Another number for each further output. Inputs have slots of their own.

        Returns
        -------
        array
            It holds whatever an earlier case left there.

        Raises
        ------
        Skip
            If the device has too little memory.
        """
        return self._array(("output", slot), 0, shape, dtype)[1]

    def once(self, key: Hashable, make: Callable[[], T]) -> T:
        """Make something once for all the cases that need it.

        Parameters
        ----------
        key : hashable
            Its name.
        make : callable
            Makes it. It runs again only if the device had to drop what it kept, for lack of memory.

        Returns
        -------
        object
            What `make` returned.
        """
        if key not in self._made:
            self._made[key] = self._with_room(make)
        return self._made[key]

    def fill(self, array: Any, values: np.ndarray) -> None:
        """Repeat some values over an array.

        Parameters
        ----------
        array : array
            A contiguous array on this device.
        values : numpy.ndarray
            A flat array of the same dtype.
        """
        flat, source = as_bits(array.reshape(-1)), self.xp.asarray(as_bits(values))
        whole = flat.size // source.size * source.size
        flat[:whole].reshape(-1, source.size)[...] = source
        flat[whole:] = source[: flat.size - whole]

    def read(self, array: Any, index: Any = ...) -> np.ndarray:
        """Copy an array's values to the host.

        Parameters
        ----------
        array : array
            The array to read.
        index : optional
            The elements wanted, such as `sample_positions`; by default all.

        Returns
        -------
        numpy.ndarray
            A copy of them.
        """
        return self.to_host(as_bits(array)[index]).view(array.dtype)

    def poison(self, array: Any, index: Any = ...) -> None:
        """Spoil an output, so that only a call that writes it can pass a check.

        It sets all bits, which makes a NaN of every float.

        Parameters
        ----------
        array : array
            The array to spoil.
        index : optional
            The elements to spoil; by default all.
        """
        as_bits(array)[index] = (1 << 8 * array.itemsize) - 1

    def needs_flush(self, nbytes: int) -> bool:
        """Whether the cache would help a call that moves this many bytes."""
        return nbytes < _BEYOND_CACHE * self.cache_bytes

    def flush_cache(self) -> None:
        """Push everything out of the caches."""
        # Written, not just read: the timed call then evicts as many dirty lines as it leaves.
        words = self.cache_bytes // 4
        self._rewrite(self.once("flush", lambda: self.xp.zeros(words, np.uint64)))

    def steady_clock(self, call: Call) -> Callable[[int], float]:
        """For short calls: a clock whose figure varies less from one process to the next."""
        return self.clock(call, flushed=False)

    def is_throttled(self) -> bool:
        """Whether power or heat holds the device below its speed."""
        return False

    def kernel_resources(self, call: Call) -> dict[str, dict[str, int]]:
        """What each GPU kernel that the call launches takes of the device, by kernel name."""
        return {}

    @abc.abstractmethod
    def to_host(self, array: Any) -> np.ndarray:
        """Copy a whole array to the host."""

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait until the device has done the work that it was given."""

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
