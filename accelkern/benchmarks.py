"""Makes a checkout's benchmarks/ importable as `accelkern.benchmarks`, as it is from a wheel.

A wheel holds that folder as a package of this name, which Python prefers to this module.
"""

from pathlib import Path

__path__ = [str(Path(__file__).parents[1] / "benchmarks")]
