"""Checks a fill, and hands it to the back end that its array chooses."""

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..runtime import arguments
from ..runtime.arguments import Array
from .formulas import BLOCK_BYTES

_SEEDS = _BLOCKS = 1 << 64


class Fill:
    """One distribution, for both back ends.

    A back end's `run_plain` declines with False unless `out` is plainly fit to be written; that
    keeps small calls short. Its `run` takes anything that has passed the checks. Both are given
    the first value as a block, and the number of that block's values to skip.
    """

    def __init__(self, distribution: str, dtypes: tuple[str, ...]) -> None:
        self.distribution, self.dtypes = distribution, dtypes
        self._compiled: dict[tuple[type, np.dtype], Any] = {}
        self._cpu_plans: dict[np.dtype, tuple] = {}
        # Takes `out`, the seed and the offset. The CPU's entry will stand in front of it.
        self.run: Callable[..., Array] = self._run

    def _run(self, out: Array, seed: int, offset: int) -> Array:
        try:
            compiled = self._compiled[type(out), out.dtype]
        except (AttributeError, KeyError, TypeError):
            compiled = None
        if compiled is None:
            compiled = self._compile(out)
        per_block = BLOCK_BYTES // out.itemsize
        if not (type(seed) is int is type(offset) and 0 <= seed < _SEEDS and 0 <= offset < _BLOCKS):
            seed, offset = _checked(seed, offset, out.size, per_block)
        block, skip = offset // per_block, offset % per_block
        if not compiled.run_plain(out, seed, block, skip):
            arguments.check_writable("out", out)
            if out.size:
                compiled.run(out, seed, block, skip)
        return out

    def _compile(self, out: Array) -> Any:
        arguments.check_array("out", out)
        arguments.check_dtype("out", out.dtype, self.dtypes)
        backend = importlib.import_module(
            ".cuda" if arguments.is_cuda(out) else ".cpu", __package__
        )
        compiled = backend.Compiled(self.distribution, np.dtype(out.dtype.type))
        if not arguments.is_cuda(out):
            self._cpu_plans.setdefault(out.dtype, compiled.plan)
            self.run = backend.in_front_of(self._run, self._cpu_plans)
        self._compiled[type(out), out.dtype] = compiled
        return compiled


def _checked(seed: int, offset: int, count: int, per_block: int) -> tuple[int, int]:
    seed, offset = arguments.integer("seed", seed), arguments.integer("offset", offset)
    if not 0 <= seed < _SEEDS:
        raise ValueError(f"seed is {seed}, but must be at least 0 and below 2**64")
    if not 0 <= offset <= _BLOCKS * per_block - count:
        raise ValueError(
            f"offset is {offset}, but must be at least 0 and leave room for {count} values "
            f"in a stream of {per_block} * 2**64"
        )
    return seed, offset
