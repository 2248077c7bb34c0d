"""Writes the whole site beside the old one, then swaps them."""

import contextlib
import math
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2

from ..builds.git import Git
from ..model import accepted
from ..model.errors import UserError
from ..results.formats import Run, Store, read_store
from ..statistics.steps import Change
from . import overview
from .commits import Commit, Links, first_parents
from .export import date, export, slug, sources
from .findings import Finding, Rules, find
from .series import History, arrange

PAGES = {
    "index.html": "Overview",
    "history.html": "History",
    "studies.html": "Studies",
    "peers.html": "Peers",
    "compare.html": "Compare",
    "data.html": "Data",
}
# Files that tell this dashboard, and stock asv's site, from a larger site that only contains one.
SITES = (("asv/asv.js", "site.css", "data/changes.json"), ("asv.js", "asv_ui.js"))


class Settings(NamedTuple):
    project: str
    results: Path
    target: Path
    branches: Sequence[str]
    commit_url: str
    # asv's `regressions_thresholds` and `regressions_first_commits`.
    thresholds: Mapping[str, float]
    first_commits: Mapping[str, str | None]


class Stray(NamedTuple):
    """A measured commit that is on none of the branches: rebased away, or never merged."""

    hash: str
    subject: str
    files: list[str]


def publish(
    git: Git,
    settings: Settings,
    wanted: set[str] | None,
    write_explorer: Callable[[Links, dict[History, list[Finding]], Path], None],
    say: Callable[[str], None],
) -> None:
    """The site of the `wanted` commits, or with None of all."""
    results, target, names = settings.results, settings.target, settings.branches
    _require_replaceable(target, results)
    store = read_store(results)
    if not store.runs:
        raise UserError(f"No results in {results}: `asv run` measures, `accelkern sync` fetches.")
    for name, reason in store.damaged.items():
        say(f"Left out {results / name}: {reason}")

    commits = {name: first_parents(git, name) for name in names}
    histories = [arrange(store, name, commits[name], wanted) for name in names]
    branches = {h: find(h, _rules(settings, git, h)) for h in histories if h.pools}
    if not branches:
        raise UserError(
            f"No result in {results} is of a commit on {' or '.join(names)}"
            f"{' in that range' if wanted is not None else ''}. "
            'The branches to publish are named by "branches" in asv.conf.json.'
        )

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".publish-") as scratch:
        site = Path(scratch, "new")
        links = Links.of(git, settings.commit_url)
        shutil.copytree(str(files(__package__) / "static"), site, copy_function=shutil.copyfile)
        site.chmod(0o755)
        shutil.copyfile(str(files("plotly") / "package_data/plotly.min.js"), site / "plotly.min.js")
        strays = _keep_strays(store, commits, git, site / "data/off-branch", say)
        _write_branches(settings.project, store, branches, strays, links, site)
        write_explorer(links, branches, site / "asv")
        if (target / "CNAME").is_file():  # the custom domain of GitHub Pages
            shutil.copyfile(target / "CNAME", site / "CNAME")
        if target.exists():
            target.rename(Path(scratch, "old"))
        site.rename(target)
    say(f"Wrote the dashboard to {target}; `asv preview` serves it")


def _require_replaceable(target: Path, results: Path) -> None:
    """The folder is replaced as a whole, so it must hold an earlier site or nothing."""
    is_site = any(all((target / name).exists() for name in site) for site in SITES)
    is_site &= not (target / ".git").exists()
    occupied = target.exists() and (not target.is_dir() or any(target.iterdir()))
    if results.resolve().is_relative_to(target) or (occupied and not is_site):
        raise UserError(
            f"{target} holds other things than a published site; choose another html_dir."
        )


def _rules(settings: Settings, git: Git, history: History) -> Rules:
    positions = {commit.hash: commit.position for commit in history.commits}
    first_positions: dict[str, float] = {}
    for pattern, name in settings.first_commits.items():
        if name is None:
            first_positions[pattern] = math.inf
        else:
            first_positions[pattern] = positions.get(git.commit(name), -1)
    thresholds = {pattern: float(value) for pattern, value in settings.thresholds.items()}
    entries = {}
    edits = "log", "--first-parent", "--format=%H", history.commits[-1].hash, "--", accepted.FILE
    for commit in git.text_of(*edits).split():
        with contextlib.suppress(UserError):  # a malformed file accepts nothing
            entries[positions[commit]] = git.accepted_between(f"{commit}^", commit)

    def acceptance(name: str, change: Change) -> str | None:
        inside = (own for at, own in entries.items() if change.start < at <= change.end)
        return next((entry.reason for own in inside for entry in own if entry.covers(name)), None)

    return Rules(thresholds, first_positions, acceptance)


def _keep_strays(
    store: Store,
    commits: dict[str, list[Commit]],
    git: Git,
    folder: Path,
    say: Callable[[str], None],
) -> list[Stray]:
    known = {commit.hash for branch in commits.values() for commit in branch}
    by_commit: dict[str, list[Run]] = defaultdict(list)
    for run in store.runs:
        if run.commit not in known:
            by_commit[run.commit].append(run)
    strays = []
    for commit, runs in by_commit.items():
        copies = [f"{slug(run.machine)}/{slug(run.path.stem)}.json" for run in runs]
        for run, copy in zip(runs, copies, strict=True):
            (folder / copy).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(run.path, folder / copy)
        show = ("log", "-1", "--format=%s", "--end-of-options", commit, "--")
        strays.append(Stray(commit, git.text_of(*show), copies))
    if strays:
        listed = ", ".join(stray.hash[:8] for stray in strays[:10])
        say(
            f"Results of {overview.counted(len(strays), 'commit')} on no published branch "
            f"are kept, and listed on the Data page: {listed}{', …' if len(strays) > 10 else ''}"
        )
    return strays


def _write_branches(
    project: str,
    store: Store,
    branches: dict[History, list[Finding]],
    strays: list[Stray],
    links: Links,
    site: Path,
) -> None:
    templates = _templates()
    # The first branch is the site; each other one gets the same pages in a folder.
    folders = {h.branch: f"branch-{slug(h.branch)}/" if n else "" for n, h in enumerate(branches)}
    for history, findings in branches.items():
        folder = site / folders[history.branch]
        export(history, findings, links, folder / "data")
        context: dict[str, Any] = {
            "project": project,
            "root": "../" if folders[history.branch] else "",
            "folders": folders,
            "history": history,
            "sources": sources(history),
            "overview": overview.Overview(history, findings),
            "links": links,
            "store": store,
            "strays": strays,
            "published": time.time(),
        }
        for page in (*PAGES, "badge.svg"):
            own = page if page in ("index.html", "data.html", "badge.svg") else "view.html"
            text = templates.get_template(own).render(context, page=page)
            (folder / page).write_text(text, "utf-8", "replace")


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        amount=overview.amount,
        counted=overview.counted,
        figure=overview.figure,
        date=date,
        query=urlencode,
    )
    templates.globals.update(
        pages=PAGES, graph_url=overview.graph_url, source_of=overview.source_of
    )
    return templates
