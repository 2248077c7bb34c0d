"""Timers, sampling and verification for benchmark classes.

This is the ruler: it imports itself relatively and takes nothing from the commit under test.
"""

from .cases import Bandwidth, Latency
from .checks import WrongResult, elementwise_check, expect_close, expect_equal, sample_positions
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
    "sample_positions",
]
