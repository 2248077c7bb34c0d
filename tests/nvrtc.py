"""Compiles CUDA without a GPU, so that CI sees every instantiation build."""

import pytest

from accelkern.runtime import cuda

# The oldest GPU that CUDA 13 supports, and the one that the kernels are tuned on.
OLDEST, TUNED = 75, 90


def compile_source(source, architecture=TUNED):
    """The PTX, after it has also been assembled."""
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    _, program = nvrtc.nvrtcCreateProgram(source.text.encode(), b"kernel.cu", 0, [], [])
    options = [*cuda.OPTIONS, "-ftz=true", f"-arch=sm_{architecture}"]
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode().rstrip("\0")
    ptx = b" " * nvrtc.nvrtcGetPTXSize(program)[1]
    nvrtc.nvrtcGetPTX(program, ptx)
    nvrtc.nvrtcDestroyProgram(program)
    assert f".entry {source.name}(" in ptx.decode()
    return ptx.decode()
