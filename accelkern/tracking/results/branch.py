"""The results branch of a remote, read and written without touching the working tree or index."""

import os
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from ..model.errors import UserError

# Marks a branch as one of results, so that no branch of code is ever written to.
MARKER = "ACCELKERN-RESULTS.md"
_ABOUT = b"Raw benchmark results. `accelkern sync` reads and writes this branch.\n"
_BLOBS_IN_MEMORY = 100
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "accelkern"), ("EMAIL", "accelkern@localhost"))
}


class Branch:
    def __init__(self, repository: Path, remote: str, name: str) -> None:
        self.repository, self.remote, self.name = repository, remote, name
        self.ref = f"refs/heads/{name}"

    def fetch(self) -> str | None:
        """The branch's tip; None before the first results have been pushed."""
        listing = self._git("ls-remote", "--", self.remote, self.ref).decode()
        if self.ref not in listing.split():
            return None
        # Runs that share this repository must not share a ref while they fetch.
        own = f"refs/accelkern/{uuid.uuid4().hex}"
        options = "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--refmap="
        self._git("fetch", *options, "--", self.remote, f"{self.ref}:{own}")
        tip = self._git("rev-parse", own).decode().strip()
        self._git("update-ref", "-d", own)
        return tip

    def files(self, tip: str | None) -> dict[str, str]:
        """The blob of each plain file, by path."""
        if tip is None:
            return {}
        listing = self._git("ls-tree", "-r", "-z", "--full-tree", tip).decode(errors="replace")
        entries = (entry.split("\t", 1) for entry in listing.split("\0")[:-1])
        files = {path: about.split()[2] for about, path in entries if about.startswith("100")}
        if MARKER not in files:
            raise UserError(
                f"The branch {self.name} of {self.remote} holds something other than results, "
                "and is left alone. Name another with --branch."
            )
        return files

    def changed_at(self, tip: str, path: str) -> int:
        return int(self._git("log", "-1", "--format=%ct", tip, "--", f":(top){path}"))

    def read(self, blobs: list[str]) -> Iterator[bytes]:
        """Their contents, in order."""
        for first in range(0, len(blobs), _BLOBS_IN_MEMORY):
            batch, end = blobs[first : first + _BLOBS_IN_MEMORY], -1
            output = self._git("cat-file", "--batch", input="\n".join([*batch, ""]).encode())
            for _ in batch:
                start = output.index(b"\n", end + 1) + 1
                end = start + int(output[end + 1 : start].split()[2])
                yield output[start:end]

    def blobs_of(self, files: list[Path], store: bool = False) -> list[str]:
        paths = b"".join(os.fsencode(file.absolute()) + b"\n" for file in files)
        options = "--no-filters", "--stdin-paths", *(["-w"] if store else [])
        return self._git("hash-object", *options, input=paths).decode().split()

    def push(self, tip: str | None, files: dict[str, Path]) -> str:
        """Adds a commit with these files. It is never forced, so it fails if the tip has moved."""
        blobs = dict(zip(files, self.blobs_of(list(files.values()), store=True), strict=True))
        if tip is None:
            blobs[MARKER] = self._git("hash-object", "-w", "--stdin", input=_ABOUT).decode().strip()
        entries = "".join(f"100644 {blob}\t{path}\0" for path, blob in blobs.items()).encode()
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
            self._git("read-tree", tip or "--empty", env=index)
            self._git("update-index", "-z", "--index-info", input=entries, env=index)
            tree = self._git("write-tree", env=index).decode().strip()
        parents = ["-p", tip] if tip else []
        message = f"Store {len(files)} files of results"
        commit = self._git("commit-tree", *parents, "-m", message, tree, env=_IDENTITY)
        new_tip = commit.decode().strip()
        self._git("push", "--no-verify", "--", self.remote, f"{new_tip}:{self.ref}")
        return new_tip

    def _git(self, *arguments: str, input: bytes = b"", env: dict[str, str] | None = None) -> bytes:
        done = subprocess.run(
            ["git", *arguments],
            cwd=self.repository,
            input=input,
            env={**os.environ, **(env or {})},
            capture_output=True,
        )
        if done.returncode:
            complaint = done.stderr.decode(errors="replace").strip()
            raise UserError(f"git {arguments[0]} failed, and local results are intact: {complaint}")
        return done.stdout
