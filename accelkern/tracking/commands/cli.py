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
    help="Measure code, and keep it fast.",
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
    from ..asv_plugin.project import PLAIN_ERRORS

    if backend is not None:
        os.environ["ACCELKERN_BACKEND"] = backend
    try:
        yield
    except typer.Exit:
        raise
    except Exception as error:
        is_plain = isinstance(error, PLAIN_ERRORS)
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
    """Measure the working tree, or compare it with a commit."""
    if against is not None and peers:
        raise typer.BadParameter("it cannot be combined with --against", param_hint="--peers")
    with _command(backend):
        from . import bench

        json = json and json.absolute()  # the project's folder becomes the working directory
        if against is not None:
            raise typer.Exit(bench.against(pattern, full, against, json))
        raise typer.Exit(bench.bench(pattern, full, peers, json))


@app.command()
def init(
    source: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where CI gets accelkern, such as git+https://..."),
    ] = None,
    pytest: Annotated[
        Path | None,
        typer.Option(metavar="PATH", exists=True, help="Track these pytest-benchmark tests."),
    ] = None,
) -> None:
    """Set this git repository up for tracking: asv.conf.json, an example and workflows."""
    with _command():
        from .init import init

        init(source, pytest and pytest.resolve())


@app.command()
def doctor(backend: BackendOption = None) -> None:
    """Show the back ends, versions, roofline and noise here, and how to mend each fault."""
    with _command(backend):
        from .doctor import doctor

        raise typer.Exit(doctor())


@app.command()
def loop(
    pattern: Annotated[str, typer.Argument(help=PATTERN_HELP)],
    backend: BackendOption = None,
    seconds: Annotated[float, typer.Option(min=0, help="How long to keep calling.")] = 3,
    at: Annotated[
        str | None, typer.Option(metavar="REV", help="Run this commit, not the working tree.")
    ] = None,
    flame_graph: Annotated[
        Path | None, typer.Option(metavar="FILE.svg", help="Profile the calls with py-spy.")
    ] = None,
) -> None:
    """Call one case over and over, unchecked and untimed, for a profiler."""
    with _command(backend):
        from .loop import loop

        raise typer.Exit(loop(pattern, seconds, at, flame_graph and flame_graph.absolute()))


BranchOption = Annotated[str, typer.Option(help="The branch that holds the results.")]


@app.command()
def sync(
    remote: Annotated[str, typer.Option(help="A git remote, by name, URL or path.")] = "origin",
    branch: BranchOption = "results",
    push: Annotated[bool, typer.Option(help="Send local results, besides receiving.")] = True,
) -> None:
    """Merge local results with the results branch, both ways."""
    with _command():
        from . import sharing

        sharing.sync(sharing.require_project(), remote, branch, push)


@app.command()
def history(
    revisions: Annotated[
        str | None,
        typer.Argument(metavar="[RANGE]", help="Commits to backfill; else the branch's new ones."),
    ] = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Part I of RANGE, from 0.")] = "0/1",
    full: Annotated[
        bool, typer.Option("--full", help="Measure the full grid and the peers at the tip.")
    ] = False,
    pool: Annotated[
        str | None, typer.Option(help="A name for machines that take turns on one history.")
    ] = None,
    remote: Annotated[
        str | None, typer.Option(help="Sync with this git remote, first and after each commit.")
    ] = None,
    branch: BranchOption = "results",
    bench: Annotated[
        list[str] | None,
        typer.Option("--bench", "-b", metavar="PATTERN", help="Only these cases, as in asv."),
    ] = None,
    on: Annotated[
        str | None, typer.Option(metavar="BRANCH", help="By default the first of `branches`.")
    ] = None,
) -> None:
    """Measure commits against their parents, so that the dashboard can place each step."""
    if full and revisions is not None:
        raise typer.BadParameter("it measures the tip, and takes no RANGE", param_hint="--full")
    if revisions is None and shard != "0/1":
        raise typer.BadParameter("it needs a RANGE", param_hint="--shard")
    with _command():
        from . import history, sharing

        project = sharing.require_project()

        def sync() -> None:
            if remote:
                sharing.sync(project, remote, branch)

        job = history.HistoryJob(project, pool, sync, bench or [], on)
        raise typer.Exit(job.measure_full() if full else job.measure(revisions, shard))


@app.command()
def comment(
    pull_request: Annotated[int, typer.Argument(min=1, help="The pull request's number.")],
    key: Annotated[str, typer.Option(help="Each key has one comment, which is updated.")] = "",
) -> None:
    """In GitHub Actions: post the last verdict as the job's summary and as a comment."""
    with _command():
        from . import sharing

        sharing.comment(pull_request, key)
