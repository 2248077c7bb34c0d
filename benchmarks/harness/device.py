"""What a benchmark needs from a back end: arrays in memory that outlives its case."""

import abc
import contextlib
import copy
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np

from . import arrays
from .data import dtype_of, pattern
from .job import Call, Skip
from .libraries import LIBRARIES, Library
from .limits import Limits

T = TypeVar("T")
Shape = int | tuple[int, ...]

# Small cases get buffers of their own, so that they do not spoil a large one's contents.
SMALL_BYTES = 16 << 20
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
    cache_bytes : int
        The size of the last-level cache.
    """

    name: str
    cache_bytes: int
    limits: Limits

    def __init__(self) -> None:
        self._library_name: str | None = "cupy"
        self._siblings: dict[str | None, Device] = {"cupy": self}
        self._buffers: dict[Hashable, Any] = {}
        self._contents: dict[Hashable, tuple[np.dtype, int]] = {}
        self._made: dict[Hashable, Any] = {}

    @property
    def xp(self) -> Any:
        """The module whose arrays it makes: `numpy` or `cupy`, `torch`, or `jax.numpy`."""
        return self._library.xp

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
        return self._library.adopt(array)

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
        return self._library.adopt(self._array(("output", slot), 0, shape, dtype)[1])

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
        key = self._library_name, key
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
        arrays.fill(array, values)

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
        return arrays.read(array, index)

    def write(self, array: Any, index: Any, values: np.ndarray) -> None:
        """Copy values from the host into an array. A check that changes an input must restore it.

        Parameters
        ----------
        array : array
            The array to write.
        index
            The elements to write, or ``...`` for all.
        values : numpy.ndarray
            Their values, in the array's dtype.
        """
        arrays.write(array, index, values)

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
        dtype = arrays.dtype(array)
        arrays.write(array, index, np.full(dtype.itemsize, 0xFF, np.uint8).view(dtype).reshape(()))

    def to_host(self, array: Any) -> np.ndarray:
        """Copy a whole array to the host, as `read` does."""
        return arrays.read(array)

    @abc.abstractmethod
    def synchronize(self) -> None:
        """Wait until the device has done all the work that it was given."""

    @abc.abstractmethod
    def copy(self, source: Any, out: Any) -> None:
        """The fastest copy of an `input` to an `output` of whole cache lines, for the roofline."""

    def with_arrays(self, library: str | None) -> "Device":
        """The same device and memory, making another library's arrays; a skip if it has none."""
        if library not in self._siblings:
            sibling = self._siblings[library] = copy.copy(self)
            sibling._library_name = library
            vars(sibling).pop("_library", None)
        device = self._siblings[library]
        device._library  # noqa: B018  (imports it now, so that its absence skips before `prepare`)
        return device

    def needs_flush(self, nbytes: int) -> bool:
        """Whether the cache would help a call that moves this many bytes."""
        return nbytes < _BEYOND_CACHE * self.cache_bytes

    @abc.abstractmethod
    def flush_cache(self) -> None:
        """Push everything out of the caches.

        It writes, and does not just read: the timed call then evicts as many dirty lines as it
        leaves behind.
        """

    def can_trace(self) -> bool:
        """Whether its work can be timed by CUPTI's trace."""
        return False

    def is_throttled(self) -> bool:
        """Whether power or heat holds the device below its speed."""
        return False

    def wake(self, call: Call) -> None:  # noqa: B027  (a CPU wakes within a sample's warm-up)
        """Repeat the call until a device that has idled is back at its speed."""

    @abc.abstractmethod
    def _allocate(self, nbytes: int, place: Hashable = None) -> Any:
        """Bytes that have been touched; MemoryError where they would not fit.

        `place` names the slot, for a buffer of small arrays.
        """

    @functools.cached_property
    def _library(self) -> Library:
        return LIBRARIES[self._library_name](self.name)

    def _flush_buffer(self) -> Any:
        if "flush" not in self._buffers:
            self._buffers["flush"] = self._with_room(lambda: self._allocate(2 * self.cache_bytes))
        return self._buffers["flush"]

    def _array(
        self, name: Hashable, stagger: int, shape: Shape, dtype: Any
    ) -> tuple[Hashable, Any]:
        dtype = dtype_of(dtype)
        shape = tuple(map(int, shape if isinstance(shape, tuple) else (shape,)))
        nbytes = math.prod(shape) * dtype.itemsize
        is_small = nbytes <= SMALL_BYTES
        key, start = (name, is_small), stagger * _STAGGER_BYTES
        if key not in self._buffers or self._buffers[key].size < start + nbytes:
            self._buffers.pop(key, None)
            self._contents.pop(key, None)
            place = name if is_small else None
            self._buffers[key] = self._with_room(lambda: self._allocate(start + nbytes, place))
        return key, self._buffers[key][start : start + nbytes].view(dtype).reshape(shape)

    def _with_room(self, make: Callable[[], T]) -> T:
        with contextlib.suppress(MemoryError):
            return make()
        for kept in self._buffers, self._contents, self._made:
            kept.clear()
        for sibling in self._siblings.values():
            if "_library" in vars(sibling):
                sibling._library.release_unused()
        try:
            return make()
        except MemoryError as error:
            raise Skip(f"too little memory: {error}") from None
