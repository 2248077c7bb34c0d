"""The asv plugin. It knows results and workers, and nothing about any kernel."""


def setup() -> None:
    """asv calls this before it runs a command."""
    from . import patches

    patches.apply()
