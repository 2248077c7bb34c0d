"""What tells one atomics kernel from another."""

from typing import NamedTuple

DTYPES = ("int32", "uint32", "int64", "uint64", "float32", "float64")
OPERATIONS = ("add", "cas")
PATTERNS = ("seq", "stride")
ACCESSES = ("atomic", "plain")


class Variant(NamedTuple):
    dtype: str
    operation: str
    pattern: str
    access: str
