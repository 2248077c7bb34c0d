"""The tracker: `measure` and `compare` for any callable, and the entry point of the asv plugin."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import Comparison, Measurement, compare, measure

__all__ = ["Comparison", "Measurement", "compare", "measure"]


def __getattr__(name: str) -> Any:
    """Imports the API on first use, so that the commands start without SciPy and the harness."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api

    return getattr(api, name)


def setup() -> None:
    """asv calls this before it runs a command."""
    from .asv_plugin import patches

    patches.apply()
