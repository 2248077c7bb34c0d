"""Writing to the terminal, or to a log."""

from rich.console import Console


def console(stderr: bool = False) -> Console:
    """Prints text as it is, and does not fold a table to 80 columns in a log."""
    plain = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not plain.is_terminal:
        plain.width = 200
    return plain


def say(text: str) -> None:
    """A line on what a command is doing."""
    console(stderr=True).print(text, soft_wrap=True)
