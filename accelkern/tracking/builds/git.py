"""What the tracker asks of git, and advice when a commit is not there."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from ..model import accepted
from ..model.errors import UserError
from .layers import run

# Edits to these cannot change a build's speed.
_NOT_LIBRARY = ("tests", "docs", ".github", "*.md", "*.rst", "*asv.conf.json*", "accepted.toml")


class Git:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()

    def bytes_of(self, *arguments: str) -> bytes | None:
        """The command's output, or None if it fails."""
        done = subprocess.run(
            ["git", *arguments], cwd=self.folder, capture_output=True, check=False
        )
        return done.stdout if done.returncode == 0 else None

    def text_of(self, *arguments: str) -> str:
        return (self.bytes_of(*arguments) or b"").decode(errors="replace").strip()

    def commit(self, name: str) -> str:
        """A branch that was never checked out, as is usual in CI, is taken from `origin`."""
        for each in name, f"origin/{name}":
            if found := self.text_of(
                "rev-parse", "--verify", "--end-of-options", f"{each}^{{commit}}"
            ):
                return found
        raise self.not_found(name)

    def commits_in(self, revisions: str) -> list[str]:
        """A range's first parents, newest first. It may hold options of git rev-list, as in asv."""
        listing = self.bytes_of("rev-list", "--first-parent", *shlex.split(revisions), "--")
        if listing is None:
            raise self.not_found(revisions)
        return listing.decode().split()

    def newest_first(self, commits: Iterable[str]) -> list[str]:
        """Each before its ancestors."""
        wanted = set(commits)
        listing = self.text_of("rev-list", "--topo-order", *wanted) if wanted else ""
        return [commit for commit in listing.split() if commit in wanted]

    def parent(self, commit: str) -> str | None:
        return self.text_of("rev-parse", "--verify", "--quiet", f"{commit}^") or None

    def first_parents(self) -> dict[str, str]:
        lines = map(str.split, self.text_of("rev-list", "--all", "--parents").splitlines())
        return {commits[0]: commits[1] for commits in lines if len(commits) > 1}

    def descends(self, commit: str, ancestor: str) -> bool:
        return self.bytes_of("merge-base", "--is-ancestor", ancestor, commit) is not None

    def not_found(self, revisions: str) -> UserError:
        """The error for a name or a range that git does not know, with the likely fix."""
        if not self.text_of("rev-parse", "--git-dir"):
            return UserError(f"{self.folder} is not a git repository.")
        fixes = []
        if self.is_shallow():
            fixes.append("This clone is shallow: run `git fetch --unshallow`.")
        for end in revisions.replace("...", "..").split(".."):
            branch = end.partition("~")[0].partition("^")[0]
            if not branch or self.bytes_of("rev-parse", "--verify", "--end-of-options", branch):
                continue
            remote = self.text_of(
                "for-each-ref", "--count=1", "--format=%(refname:short)", f"refs/remotes/*/{branch}"
            )
            fix = (
                f"git branch {branch} {remote}" if remote else f"git fetch origin {branch}:{branch}"
            )
            fixes.append(f"There is no local branch {branch}; if it is one, run `{fix}`.")
        return UserError(" ".join([f"Cannot find {revisions} in this repository.", *fixes]))

    def fork_point(self, base: str, head: str) -> str | None:
        """The merge base of two commits that have diverged; None if one descends from the other."""
        found = self.text_of("merge-base", base, head)
        if not found and self.is_shallow():
            raise self.not_found(f"{base[:8]}...{head[:8]}")
        return None if found in ("", base, head) else found

    def describe(self, commit: str) -> str:
        return self.text_of("log", "-1", "--abbrev=8", "--format=%h %s", commit)

    def unmeasured_edits(self, suite: Path) -> list[str]:
        """A warning, if the library has edits that no commit holds."""
        ignored = [*_NOT_LIBRARY, *filter(None, [self.relative(suite)])]
        listing = self.text_of("status", "--porcelain", "--", *(f":!{path}" for path in ignored))
        files = [line.split(maxsplit=1)[1] for line in listing.splitlines()]
        if not files:
            return []
        more = f" and {len(files) - 1} more" if len(files) > 1 else ""
        return [
            f"Uncommitted edits ({files[0]}{more}) are not measured. "
            "`accelkern bench PATTERN --against HEAD` measures them."
        ]

    def relative(self, path: Path) -> str | None:
        path, root = path.resolve(), self.folder.resolve()
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else None

    def changed_files(self, folder: Path, old: str | None, new: str | None) -> list[str]:
        """Those in the folder that differ between two commits; None is the working tree."""
        if (path := self.relative(folder)) is None:
            return []
        listing = self.text_of("diff", "-z", "--name-only", *filter(None, [old, new]), "--", path)
        if new is None:
            listing += self.text_of("ls-files", "-z", "--others", "--exclude-standard", path)
        return listing.split("\0")[:-1]

    def content(self, name: str, commit: str | None) -> bytes | None:
        """A file in a commit, or with None in the working tree; None if it is not there."""
        if commit is not None:
            return self.bytes_of("show", f"{commit}:{name}")
        return (self.folder / name).read_bytes() if (self.folder / name).exists() else None

    def accepted_between(self, base: str, head: str | None) -> list[accepted.Entry]:
        """The entries that head adds: each holds for its own change, and for no later one."""
        try:
            before = accepted.parse(self.content(accepted.FILE, base))
        except UserError:  # a broken base must not block the change that mends it
            before = []
        after = accepted.parse(self.content(accepted.FILE, head))
        return [entry for entry in after if entry not in before]

    def state_of_working_tree(self, without: Path) -> str:
        """A name that changes whenever one of its files does."""
        states = [(str(f), f.lstat().st_size, f.lstat().st_mtime_ns) for f in self._files(without)]
        return hashlib.sha256(repr([self.commit("HEAD"), states]).encode()).hexdigest()

    def export(self, commit: str | None, folder: Path, without: Path | None = None) -> None:
        """A clone that holds a commit, or with None the working tree's files that git would add."""
        copy = Git(folder)
        self.bytes_of("clone", "--shared", "--no-checkout", ".", str(copy.folder))
        if self.is_shallow():  # then git does not share objects, and copies only local branches
            copy.bytes_of("fetch", "--update-shallow", "origin", commit or "HEAD")
        if commit is None:
            copy.bytes_of("reset", self.commit("HEAD"))  # for builds that ask git for the files
            for file in self._files(without):
                target = folder / file.relative_to(self.folder)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, target, follow_symlinks=False)
        elif copy.bytes_of("checkout", "--force", commit) is None:
            raise UserError(f"git cannot check {commit[:8]} out into {folder}.")

    def export_submodules(self, commit: str, folder: Path) -> None:
        """Into an export: from this checkout where it has their commits, and else from remotes."""
        copy = Git(folder)
        if not (folder / ".gitmodules").exists():
            return
        for entry in self.text_of("ls-tree", "-rz", commit).split("\0"):
            if found := re.fullmatch(r"160000 commit (\w+)\t(.*)", entry):
                wanted, local = found[1], Git(self.folder / found[2])
                if (local.folder / ".git").exists() and local.text_of("cat-file", "-t", wanted):
                    local.export(wanted, folder / found[2])
                    local.export_submodules(wanted, folder / found[2])
        origin = self.text_of("remote", "get-url", "origin") or str(self.folder)
        copy.bytes_of("remote", "set-url", "origin", origin)  # submodules may be relative to it
        update = "submodule", "update", "--init", "--recursive"
        run(["git", "-c", "protocol.file.allow=always", *update], os.environ, copy.folder)

    def _files(self, without: Path | None) -> list[Path]:
        listing = self.text_of("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        found = []
        for path in (self.folder / name for name in listing.split("\0")[:-1]):
            if without and path.is_relative_to(without):
                continue
            if path.is_symlink() or path.is_file():
                found.append(path)
            elif (path / ".git").exists():  # a submodule
                found += Git(path)._files(None)
        return found

    def is_shallow(self) -> bool:
        return self.text_of("rev-parse", "--is-shallow-repository") == "true"
