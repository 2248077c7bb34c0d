"""Writing to the terminal, or to a log."""

import io
import math
import re
import time

from rich.console import Console

# How often a log gets a line of progress.
_LOG_SECONDS = 20
_BAR_WIDTH = 24


def console(stderr: bool = False) -> Console:
    """Prints text as it is, and does not fold a table to 80 columns in a log."""
    plain = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if isinstance(plain.file, io.TextIOWrapper):  # a pipe's encoding may lack a character
        plain.file.reconfigure(errors="replace")
    if not plain.is_terminal:
        plain.width = 200
    return plain


def printable(text: str) -> str:
    """Other people's text, with control characters spelled out so that no terminal obeys them."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


def say(text: str) -> None:
    """A line on what a command is doing."""
    clear_progress()
    console(stderr=True).print(printable(text), soft_wrap=True)


def clear_progress() -> None:
    if (status := console(stderr=True)).is_terminal:
        status.file.write("\r\x1b[K")


class Progress:
    """A bar in a terminal, and a line now and then in a log.

    It is drawn between cases only: a thread of its own would take a core from the benchmark.
    """

    def __init__(self) -> None:
        self._status, self._phase, self._logged = console(stderr=True), "", 0.0

    def __call__(self, phase: str, done: int, total: int, seconds_left: float) -> None:
        text = f"{phase}: {done} of {total} done"
        if seconds_left < math.inf:
            text += f", about {seconds_left:.0f} s left"
        if self._status.is_terminal:
            bar = ("#" * (_BAR_WIDTH * done // total)).ljust(_BAR_WIDTH, ".")
            self._status.file.write(f"\r\x1b[K[{bar}] {text}"[: self._status.width + 3])
            self._status.file.flush()
        elif phase != self._phase or time.monotonic() > self._logged + _LOG_SECONDS:
            say(text)
            self._phase, self._logged = phase, time.monotonic()
