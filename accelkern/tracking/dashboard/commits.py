"""The commits of a branch, and where a browser finds them."""

import re
from dataclasses import dataclass

from ..builds.git import Git


@dataclass(frozen=True)
class Commit:
    hash: str
    position: int  # along the branch's first parents, from 0 at the root
    time: int  # seconds since 1970
    subject: str
    tags: tuple[str, ...]

    @property
    def short(self) -> str:
        return self.hash[:8]


def first_parents(git: Git, branch: str) -> list[Commit]:
    """The commits that a branch's tip has been, oldest first."""
    log = git.bytes_of(
        *("log", "--first-parent", "--reverse", "--no-show-signature", "--decorate=short", "-z"),
        *("--format=%H%n%ct%n%D%n%s", git.commit(branch), "--"),
    )
    if log is None:
        raise git.not_found(branch)
    commits = []
    for position, entry in enumerate(log.decode(errors="replace").split("\0")[:-1]):
        commit, time, names, subject = entry.split("\n", 3)
        tags = tuple(name[5:] for name in names.split(", ") if name.startswith("tag: "))
        commits.append(Commit(commit, position, int(time), subject, tags))
    return commits


@dataclass(frozen=True)
class Links:
    """Addresses of commits; empty where the repository has no known home on the web."""

    prefix: str
    site: str  # where the dashboard is served

    @classmethod
    def of(cls, git: Git, show_commit_url: str, site_url: str = "") -> "Links":
        origin = git.text_of("remote", "get-url", "origin")
        prefix = site = ""
        if found := re.search(
            r"(?:^|[/@])github\.com[:/]([\w.-]+)/([\w.-]+?)(?:\.git)?/?$", origin
        ):
            prefix = f"https://github.com/{found[1]}/{found[2]}/commit/"
            site = f"https://{found[1]}.github.io/{found[2]}/"
        if show_commit_url.startswith(("https://", "http://")):
            prefix = show_commit_url
        return cls(prefix, site_url.rstrip("/") + "/" if site_url else site)

    def commit(self, commit: Commit) -> str:
        return self.prefix and self.prefix + commit.hash

    def between(self, base: Commit, head: Commit) -> str:
        if not self.prefix.endswith("/commit/"):
            return ""
        return f"{self.prefix.removesuffix('commit/')}compare/{base.hash}...{head.hash}"
