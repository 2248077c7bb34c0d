"""The `accelkern` command. Each subcommand imports what it needs, which keeps `--help` quick."""

import contextlib
import enum
import os
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Measure memory-bound kernels, and keep them fast.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Backend(enum.StrEnum):
    cpu = "cpu"
    cuda = "cuda"


PATTERN_HELP = "A case-insensitive regular expression over case names."
BackendOption = Annotated[Backend | None, typer.Option(help="Use this back end alone.")]


@contextlib.contextmanager
def _command(backend: Backend | None = None) -> Iterator[None]:
    """Any error exits 2, since 1 means a slowdown."""
    from asv.util import UserError

    if backend is not None:
        os.environ["ACCELKERN_BACKEND"] = backend
    try:
        yield
    except typer.Exit:
        raise
    except Exception as error:
        is_plain = isinstance(error, UserError | OSError)
        typer.echo(f"Error: {error}" if is_plain else traceback.format_exc(), err=True)
        raise typer.Exit(2) from None


@app.command()
def bench(
    pattern: Annotated[str, typer.Argument(help=PATTERN_HELP, show_default=False)] = "",
    backend: BackendOption = None,
    peers: Annotated[bool, typer.Option("--peers", help="Also time other libraries.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Use the full grid.")] = False,
    against: Annotated[
        str | None, typer.Option(metavar="REV", help="Compare the working tree with this commit.")
    ] = None,
    json: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Also write the results to this file.")
    ] = None,
) -> None:
    """Measure the installed code, or compare the working tree with a commit."""
    if against is not None and peers:
        raise typer.BadParameter("it cannot be combined with --against", param_hint="--peers")
    with _command(backend):
        if against is not None:
            from .terminal.against import against as compare

            raise typer.Exit(compare(pattern, full, against, json))
        from .terminal.bench import bench

        raise typer.Exit(bench(pattern, full, peers, json))


@app.command()
def doctor(backend: BackendOption = None) -> None:
    """Show the back ends, versions, roofline and noise here, and how to mend each fault."""
    with _command(backend):
        from .terminal.doctor import doctor

        raise typer.Exit(doctor())


@app.command()
def loop(
    pattern: Annotated[str, typer.Argument(help=PATTERN_HELP)],
    backend: BackendOption = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to keep calling.")] = 3,
    at: Annotated[
        str | None, typer.Option(metavar="REV", help="Run this commit, not the installed code.")
    ] = None,
) -> None:
    """Call one case over and over, unchecked and untimed, for ncu, nsys or perf."""
    with _command(backend):
        from .terminal.loop import loop

        raise typer.Exit(loop(pattern, seconds, at))
