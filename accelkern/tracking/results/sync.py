"""`accelkern sync`: the results folder and the results branch each get what the other has."""

import os
import random
import time
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from filelock import FileLock

from ..model.errors import UserError
from .branch import Branch
from .files import write_atomically
from .formats import META, PAIR, PEERS, POOL_FILE, damage
from .merge import merged

LISTING = "benchmarks.json"
# Each lost race means that another writer won, so this many writers at once all get through.
ATTEMPTS = 64


@dataclass
class Summary:
    received: set[str] = field(default_factory=set)
    sent: int = 0
    problems: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [f"{path}: {problem}" for path, problem in self.problems.items()]
        return "\n".join([*lines, f"Received {len(self.received)} files and sent {self.sent}."])


def sync(folder: Path, branch: Branch, push: bool = True) -> Summary:
    """Nothing is ever deleted, on either side."""
    folder.mkdir(parents=True, exist_ok=True)
    summary = Summary()
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        tip = branch.fetch()
        for attempt in range(ATTEMPTS):
            outgoing = _receive(folder, branch, tip, summary)
            if not (push and outgoing):
                return summary
            try:
                tip = branch.push(tip, {path: folder / path for path in outgoing})
            except UserError:
                time.sleep(random.uniform(0.1, min(0.3 * 2**attempt, 5)))
                stale, tip = tip, branch.fetch()
                if tip == stale and attempt:  # nobody was faster: the remote refuses
                    raise
            else:
                if LISTING in outgoing:  # so that it never again passes for the newer one
                    os.utime(folder / LISTING, (branch.changed_at(tip, LISTING),) * 2)
                summary.sent = len(outgoing)
                return summary
    raise UserError(f"{branch.name} kept moving; local results are intact. Run this again.")


def _is_stored(path: PurePosixPath) -> bool:
    """Only asv's files and our sidecars travel, and only to places inside the folder."""
    if any(part.startswith(".") or set(part) & set("\\:\n") for part in path.parts):
        return False
    is_known = path.suffix in (".json", META, PAIR, PEERS) or path.name == POOL_FILE
    return str(path) == LISTING or (len(path.parts) == 2 and is_known and not path.is_absolute())


def _receive(folder: Path, branch: Branch, tip: str | None, summary: Summary) -> list[str]:
    """Merges the branch into the folder; returns the paths in which the folder is then ahead."""
    theirs = {p: blob for p, blob in branch.files(tip).items() if _is_stored(PurePosixPath(p))}
    found = (file for file in (*folder.glob("*"), *folder.glob("*/*")) if file.is_file())
    paths = [file.relative_to(folder).as_posix() for file in found]
    paths = [path for path in paths if _is_stored(PurePosixPath(path))]
    ours = dict(zip(paths, branch.blobs_of([folder / path for path in paths]), strict=True))
    differing = sorted(path for path in {*ours, *theirs} if ours.get(path) != theirs.get(path))
    contents = branch.read([theirs[path] for path in differing if path in theirs])

    outgoing = []
    for path in differing:
        file = folder / path
        local = file.read_bytes() if path in ours else None
        shared = next(contents) if path in theirs else None
        if shared is not None and (reason := damage(file, shared)):
            # It may be in the format of a later release, so it is not overwritten.
            summary.problems[path] = f"unreadable on the branch, and left alone ({reason})"
            continue
        if local is not None and (reason := damage(file, local)):
            summary.problems[path] = f"damaged, and not sent ({reason})"
            if shared is None:
                continue
            file.replace(file.with_name(f"{file.name}.damaged"))
            local = None

        # The list of benchmarks cannot be merged, since retiring one removes it: the newer stands.
        listed = branch.changed_at(tip, path) if path == LISTING and tip and shared else None
        if local is None or shared is None:
            content = local or shared or b""
        elif listed:
            content = local if file.stat().st_mtime > listed else shared
        else:
            content = merged(file, local, shared)
        if content != local:
            write_atomically(file, content.decode(), durable=local is not None)
            summary.received.add(path)
            if listed:
                os.utime(file, (listed, listed))
        if content != shared:
            outgoing.append(path)
    return outgoing
