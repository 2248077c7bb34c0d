"""The checked path of the random fills."""

import functools
from types import ModuleType

import numpy as np

from ..runtime import arguments, dispatch
from ..runtime.arguments import Array
from ..runtime.foreign import Parameters
from .formulas import BLOCK_BYTES

_SEEDS = _BLOCKS = 1 << 64


class Fill(dispatch.Dispatcher):
    """One distribution, for all back ends. `call` takes `out`, the seed and the offset."""

    def __init__(self, distribution: str, dtypes: tuple[str, ...]) -> None:
        super().__init__(self._run_checked, Parameters(("out", "seed", "offset"), written=0))
        self._distribution, self._dtypes = distribution, dtypes
        self._compiled = functools.cache(self._compile)

    def _run_checked(self, out: Array, seed: int, offset: int) -> Array:
        arguments.check_array("out", out)
        compiled = self._compiled(dispatch.backend(__package__, out), out.dtype)
        start = start_in_stream(out, seed, offset)
        arguments.check_writable("out", out)
        self.open(compiled, (out, seed, offset), cpu_keys=1)
        if out.size:
            compiled.run(out, *start)
        return out

    def _compile(self, backend: ModuleType, dtype: np.dtype) -> dispatch.Compiled:
        arguments.check_dtype("out", dtype, self._dtypes)
        return backend.compiled(self._distribution, np.dtype(dtype.type))


def start_in_stream(out: Array, seed: int, offset: int) -> tuple[int, int, int]:
    """The seed, the block of the first value, and how many of that block's values to skip."""
    per_block = BLOCK_BYTES // out.itemsize
    if not (type(seed) is int is type(offset) and 0 <= seed < _SEEDS and 0 <= offset < _BLOCKS):
        seed, offset = arguments.integer("seed", seed), arguments.integer("offset", offset)
        if not 0 <= seed < _SEEDS:
            raise ValueError(f"seed is {seed}, but must be at least 0 and below 2**64")
        if not 0 <= offset <= _BLOCKS * per_block - out.size:
            raise ValueError(
                f"offset is {offset}, but must be at least 0 and leave room for {out.size} values "
                f"in a stream of {per_block} * 2**64"
            )
    return seed, offset // per_block, offset % per_block
