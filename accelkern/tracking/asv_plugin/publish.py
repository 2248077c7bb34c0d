"""`asv publish`: the dashboard, with asv's own explorer inside it."""

import functools
from pathlib import Path

from ..dashboard import site
from ..dashboard.settings import Settings
from ..reports.terminal import say
from .explorer import write_explorer
from .project import Project


def settings_of(project: Project) -> Settings:
    conf = project.conf
    return Settings(
        conf.project,
        project.results,
        Path(conf.html_dir).resolve(),
        project.branches,
        conf.show_commit_url,
        getattr(conf, "site_url", None) or "",
        conf.regressions_thresholds,
        conf.regressions_first_commits,
    )


def publish(project: Project, revisions: str | None = None) -> None:
    conf, settings = project.conf, settings_of(project)
    wanted = None if revisions is None else set(project.git.commits_in(revisions))
    about = {"project": conf.project, "project_url": conf.project_url}
    site.publish(project.git, settings, wanted, functools.partial(write_explorer, about), say)
