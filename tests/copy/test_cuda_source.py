import itertools
import re

import pytest

from accelkern.copy import cuda
from accelkern.copy.geometry import rows_of
from tests.nvrtc import OLDEST, compile_source


def variants(word):
    """What the planner picks for short and long rows, shifted or not, and for a transpose."""
    for row, shift in itertools.product([word, 3 * word, 129 * word], [0, word]):
        yield cuda.plan(rows_of((99, row), (4096, 1), (8192, 1), 1), 0, shift).variant
    yield cuda.plan(rows_of((99, 99), (99 * word, word), (word, 99 * word), word), 0, 0).variant


@pytest.mark.parametrize("word", [1, 2, 4, 8, 16])
def test_every_instantiation_compiles(word):
    for variant in set(variants(word)):
        ptx = compile_source(cuda.source(variant))
        assert ".local" not in ptx
        if 16 in (variant.word, variant.slot):
            for access in "ld", "st":
                assert re.search(access + r"\.global\S*\.(v4\.[ub]32|v2\.[ub]64)", ptx)
        compile_source(cuda.source(variant._replace(rank=3, index_bytes=8, offset_bytes=8)), OLDEST)
