"""Timers, sampling and verification for benchmark classes.

The harness must not change with the code that it measures. So it imports itself relatively, and
takes nothing from the commit under test but what `kernel` fetches.
"""

from .cases import Bandwidth, Latency, Throughput
from .checks import (
    elementwise_check,
    expect_close,
    expect_equal,
    result_check,
    sample_positions,
)
from .data import PERIOD, dtype_of, pattern
from .device import Device
from .grid import Count, Matrix, Study
from .job import Job, Skip, WrongResult, kernel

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
    "Throughput",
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
