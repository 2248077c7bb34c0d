"""Scatter over NumPy arrays. Checks and planning are compiled too, to keep small calls short."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import cpython, dispatch, entries, jit, structs
from ..runtime.intrinsics import address_of, stack_words
from . import cpu_blocks as blocks
from . import cpu_parts as parts
from . import cpu_routes as routes
from .cpu_memory import held_dtype
from .kinds import MOST_BINS, Kind

# Up to this size, copying a view takes less time than looking for a stride that walks through it.
_SMALL_VIEW = 1 << 14


def adder(kind: Kind) -> dispatch.Compiled:
    return entries.compiled(_add_entry(), _settings(kind), otherwise=lambda *given: None)


def counter(kind: Kind) -> dispatch.Compiled:
    state = _settings(kind), kind.out
    return entries.compiled(_count_entry(), state, otherwise=lambda *given: None)


def _bits(dtype: np.dtype) -> np.dtype:
    """Signed and unsigned integers add alike, and so share their compiled loops."""
    return np.dtype(f"u{dtype.itemsize}") if dtype.kind in "iu" else np.dtype(dtype.type)


def _settings(kind: Kind) -> np.ndarray:
    out = _bits(kind.out)
    total = held_dtype(out)
    value = out if kind.values is None or kind.values == kind.out else kind.values
    word = np.dtype(f"u{total.itemsize}")
    settings = routes.Settings(
        read_indices=blocks.read_indices(kind.indices),
        read_values=blocks.read_values(value, total),
        stages_values=value != total,
        add_near=blocks.add_near(total),
        add_far=blocks.add_far(total) if total == out else blocks.add_narrow(out),
        read_int64=blocks.read_indices(np.dtype(np.int64)),
        survey=parts.survey(),
        clear=parts.clear(),
        touch=parts.touch(),
        # Adding -0.0 changes no float, not even -0.0.
        accumulate=parts.accumulate(word, int(np.array(-0.0).astype(total).view(word))),
        merge=parts.merge(out),
        total_size=total.itemsize,
        is_float=kind.is_float,
    )
    return np.array(settings, np.int64)


@jit.entry
def _add_entry() -> Callable:
    """Takes `out`, the indices and the values. It declines an index that is out of range."""

    def body(state: int, arguments: Any, _: int) -> int:
        out, indices, values = arguments[0], _flat(arguments[1]), _flat(arguments[2])
        settings = cpython.words_of(state)
        is_done = indices != 0 and values != 0 and _add(settings, out, indices, values)
        cpython.release(indices)
        cpython.release(values)
        if not is_done:
            return entries.DECLINED
        cpython.retain(out)
        return out

    return body


@jit.helper
def _flat(value: int) -> int:
    """A new reference to `value`, or to a contiguous copy if it is a small view of several axes."""
    if cpython.dtype_of(value) and not _is_one_run(value) and cpython.size_of(value) <= _SMALL_VIEW:
        return cpython.new_copy(value, cpython.C_ORDER)
    cpython.retain(value)
    return value


@jit.helper
def _add(settings: Any, out: int, indices: int, values: int) -> bool:
    dtype, words, scalar = cpython.dtype_of(out), stack_words(), stack_words()
    target = cpython.as_array(out)
    if target.rank != 1 or target.flags & structs.WRITEABLE == 0:
        return False
    bins, stride, size = target.extents[0], target.strides[0], cpython.itemsize(dtype)
    if cpython.dtype_of(values):
        is_plain = cpython.has_dtype(values, dtype)
    else:
        is_float = settings[routes.IS_FLOAT] != 0
        is_plain = cpython.store_scalar(values, dtype, is_float, address_of(scalar))
    if not (is_plain and _describe(words, indices, values, address_of(scalar))):
        return False
    if bins == 0 or (bins > 1 and abs(stride) < size):
        return False
    if words[parts.COUNT] == 0:
        return True
    low, high = _span(target.data, stride, bins, size)
    index_size = cpython.itemsize(cpython.dtype_of(indices))
    for word, its_size in (parts.INDICES, index_size), (parts.VALUES, size):
        its_low, its_high = _span(words[word], words[word + 1], words[parts.COUNT], its_size)
        if low < its_high and its_low < high:
            return False
    routes.prepare(settings, words)
    return routes.add(settings, words, out, bins)


@jit.entry
def _count_entry() -> Callable:
    """Takes the indices, the weights and `minlength`. It declines an index that can have no bin."""

    def body(state: int, arguments: Any, _: int) -> int:
        indices, weights = arguments[0], arguments[1]
        minlength, is_length = cpython.as_unsigned(arguments[2])
        if not (is_length and 0 <= minlength < MOST_BINS):
            return entries.DECLINED
        items, words, one = cpython.as_tuple(state).items, stack_words(), stack_words()
        settings, one[0] = cpython.words_of(items[0]), 1
        is_flat = cpython.as_array(indices).rank == 1
        if not (is_flat and _describe(words, indices, weights, address_of(one))):
            return entries.DECLINED
        if words[parts.COUNT] == 0:
            return cpython.new_vector(minlength, items[1], True)
        routes.prepare(settings, words)
        least, largest = routes.survey(settings, words)
        if least < 0 or largest >= MOST_BINS - 1:
            return entries.DECLINED
        out = routes.new_zeros(settings, words, items[1], max(largest + 1, minlength), largest + 1)
        if out == 0:
            return 0
        if routes.add(settings, words, out, largest + 1):
            return out
        cpython.release(out)
        return entries.DECLINED

    return body


@jit.helper
def _describe(words: Any, indices: int, values: int, scalar: int) -> bool:
    """Write where the updates are, if one stride walks through them.

    Unless `values` is an array, each has the value at `scalar`.
    """
    words[parts.VALUES], words[parts.VALUE_STRIDE] = scalar, 0
    if cpython.dtype_of(values) and not (
        cpython.have_one_shape(indices, values) and _describe_run(words, parts.VALUES, values)
    ):
        return False
    words[parts.COUNT] = cpython.size_of(indices)
    return _describe_run(words, parts.INDICES, indices)


@jit.helper
def _describe_run(words: Any, word: int, array: int) -> bool:
    fields = cpython.as_array(array)
    words[word] = fields.data
    words[word + 1] = fields.strides[0] if fields.rank == 1 else cpython.itemsize(fields.dtype)
    return _is_one_run(array)


@jit.helper
def _is_one_run(array: int) -> bool:
    fields = cpython.as_array(array)
    return fields.rank == 1 or fields.flags & structs.C_CONTIGUOUS != 0


@jit.helper
def _span(first: int, stride: int, count: int, itemsize: int) -> tuple[int, int]:
    last = first + (count - 1) * stride
    return min(first, last), max(first, last) + itemsize
