"""Timers, sampling and verification for benchmark classes.

The harness must not change with the code that it measures. So it imports itself relatively, and
takes nothing from the commit under test but what `kernel` fetches.
"""

from .cases import Bandwidth, Latency
from .checks import (
    WrongResult,
    elementwise_check,
    expect_close,
    expect_equal,
    result_check,
    sample_positions,
)
from .data import PERIOD, dtype_of, pattern
from .device import Device
from .grid import Count, Matrix, Study
from .job import Job, Skip, kernel

__all__ = [
    "PERIOD",
    "Bandwidth",
    "Count",
    "Device",
    "Job",
    "Latency",
    "Matrix",
    "Skip",
    "Study",
    "WrongResult",
    "dtype_of",
    "elementwise_check",
    "expect_close",
    "expect_equal",
    "kernel",
    "pattern",
    "result_check",
    "sample_positions",
]
