"""What the plugin asks of git beyond what asv does, and advice when a commit is not there."""

import shutil
import subprocess
from pathlib import Path

from asv.util import UserError

# Edits to these cannot change a build's speed.
_NOT_LIBRARY = ("tests", "docs", ".github", "*.md", "*.rst", "asv.conf.json*", "accepted.toml")


class Git:
    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).absolute()

    def bytes_of(self, *arguments: str) -> bytes | None:
        """The command's output, or None if it fails."""
        done = subprocess.run(
            ["git", *arguments], cwd=self.folder, capture_output=True, check=False
        )
        return done.stdout if done.returncode == 0 else None

    def text_of(self, *arguments: str) -> str:
        return (self.bytes_of(*arguments) or b"").decode(errors="replace").strip()

    def commit(self, name: str) -> str:
        found = self.text_of("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if not found:
            raise self.not_found(name)
        return found

    def not_found(self, revisions: str) -> UserError:
        """The error for a name or a range that git does not know, with the likely fix."""
        if not self.text_of("rev-parse", "--git-dir"):
            return UserError(f"{self.folder} is not a git repository.")
        fixes = []
        if self._is_shallow():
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
        if not found and self._is_shallow():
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
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        return [
            f"Uncommitted edits ({files[0]}{more}) are not measured. "
            "`accelkern bench PATTERN --against HEAD` measures them."
        ]

    def relative(self, path: Path) -> str | None:
        path, root = path.resolve(), self.folder.resolve()
        return path.relative_to(root).as_posix() if path.is_relative_to(root) else None

    def export(self, commit: str | None, folder: Path) -> None:
        """A clone that holds a commit, or with None the working tree's files that git would add."""
        copy = Git(folder)
        self.bytes_of("clone", "--shared", "--no-checkout", ".", str(copy.folder))
        if commit is not None:
            copy.bytes_of("checkout", "--force", commit)
            if (folder / ".gitmodules").exists():
                copy.bytes_of(
                    "-c",
                    "protocol.file.allow=always",
                    "submodule",
                    "update",
                    "--init",
                    "--recursive",
                )
            return
        listing = self.text_of("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        for name in filter(None, listing.split("\0")):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if (self.folder / name).is_dir():  # a submodule
                shutil.copytree(self.folder / name, folder / name, ignore=lambda *_: [".git"])
            elif (self.folder / name).exists():
                shutil.copy2(self.folder / name, folder / name)

    def _is_shallow(self) -> bool:
        return self.text_of("rev-parse", "--is-shallow-repository") == "true"
