import re

import numpy as np
import pytest

from accelkern.random import cuda
from tests.nvrtc import OLDEST, TUNED, compile_source
from tests.random.streams import each_stream

VARIANTS = [
    (cuda.DENSE_LONG, TUNED),
    (cuda.DENSE, OLDEST),
    (cuda.STAGED._replace(counter="uint32"), TUNED),
    (cuda.STAGED._replace(rank=3, aligned=False), OLDEST),
    (cuda.ACROSS._replace(rank=2, counter="uint32"), TUNED),
    (cuda.INTERLEAVED._replace(rank=3, rows=3, counter="uint32"), OLDEST),
    (cuda.ACROSS._replace(rank=3, aligned=False), OLDEST),
]


@each_stream
@pytest.mark.parametrize(("variant", "architecture"), VARIANTS)
def test_every_instantiation_compiles(distribution, dtype, variant, architecture):
    ptx = compile_source(cuda.source(distribution, np.dtype(dtype), variant), architecture)
    assert ".local" not in ptx
    assert not re.search(r"\b(add|sub|mul)(\.ftz)?\.f(32|64)", ptx), "these may be contracted"
    if variant.kind == "dense":
        assert re.search(r"st\.global\S*\.(v4\.[usfb]32|v2\.[usfb]64)", ptx), "no 16-byte stores"
