"""Writes the whole site beside the old one, then swaps them."""

import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2

from ..builds.git import Git
from ..model.errors import UserError
from ..model.units import format_figure
from ..results.formats import Run, Store, read_store
from . import overview, words
from .commits import Commit, Links, first_parents
from .export import export, slug
from .findings import Analysis, analyse
from .history import arrange
from .settings import Settings

PAGES = {
    "index.html": "Overview",
    "history.html": "History",
    "studies.html": "Studies",
    "peers.html": "Peers",
    "compare.html": "Compare",
    "data.html": "Data",
}
FEED = "asv/regressions.xml"  # where asv's explorer links to it
# Files that tell this dashboard, and stock asv's site, from a larger site that only contains one.
SITES = (("asv/asv.js", "site.css", "data/changes.json"), ("asv.js", "asv_ui.js"))


class Stray(NamedTuple):
    """A measured commit that is on none of the branches: rebased away, or never merged."""

    hash: str
    subject: str
    files: list[str]


def publish(
    git: Git,
    settings: Settings,
    wanted: set[str] | None,
    write_explorer: Callable[[Links, list[Analysis], Path], None],
    say: Callable[[str], None],
) -> None:
    """The site of the `wanted` commits, or with None of all."""
    results, target, names = settings.results, settings.target, settings.branches
    _require_replaceable(target, results)
    store = read_store(results)
    for name, reason in store.damaged.items():
        say(f"Left out {results / name}: {reason}")

    commits = {name: first_parents(git, name) for name in names}
    histories = [arrange(store, name, commits[name], wanted) for name in names]
    measured = [history for history in histories if history.pools]
    branches = [analyse(git, settings, history) for history in measured or histories[:1]]
    if not measured:
        say(
            f"No result in {results} is of a commit on {' or '.join(names)}"
            f"{' in that range' if wanted is not None else ''}, so the site is empty. "
            "`asv run` measures, and `accelkern sync` fetches."
        )

    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".publish-") as scratch:
        site = Path(scratch, "new")
        links = Links.of(git, settings.commit_url, settings.site_url)
        shutil.copytree(str(files(__package__) / "static"), site, copy_function=shutil.copyfile)
        site.chmod(0o755)
        shutil.copyfile(str(files("plotly") / "package_data/plotly.min.js"), site / "plotly.min.js")
        strays = _keep_strays(store, commits, git, site / "data/off-branch", say)
        write_explorer(links, branches, site / "asv")
        _write_branches(settings.project, store, branches, strays, links, site)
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
            f"Results of {words.counted(len(strays), 'commit')} on no published branch "
            f"are kept, and listed on the Data page: {listed}{', …' if len(strays) > 10 else ''}"
        )
    return strays


def _write_branches(
    project: str,
    store: Store,
    branches: list[Analysis],
    strays: list[Stray],
    links: Links,
    site: Path,
) -> None:
    templates = _templates()
    # The first branch is the site; each other one gets the same pages in a folder.
    names = [analysis.history.branch for analysis in branches]
    folders = {name: f"branch-{slug(name)}/" if n else "" for n, name in enumerate(names)}
    for analysis in branches:
        history = analysis.history
        folder = site / folders[history.branch]
        export(analysis, links, folder / "data")
        context: dict[str, Any] = {
            "project": project,
            "root": "../" if folders[history.branch] else "",
            "folders": folders,
            "history": history,
            "overview": overview.Overview(analysis),
            "links": links,
            "store": store,
            "strays": strays,
            "published": time.time(),
        }
        for page in (*PAGES, "badge.svg", FEED):
            own = page if page in ("index.html", "data.html", "badge.svg", FEED) else "view.html"
            text = templates.get_template(Path(own).name).render(context, page=page)
            (folder / page).parent.mkdir(exist_ok=True)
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
        amount=words.amount,
        counted=words.counted,
        figure=format_figure,
        date=words.date,
        query=urlencode,
    )
    templates.globals.update(
        pages=PAGES, graph_url=overview.graph_url, spark=overview.spark, slug=slug
    )
    return templates
