"""What a build has put into its layer."""

import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from .layers import Layer

# Build back ends write these anew for each commit.
_VERSION_FILES = {"_version.py", "version.py", "__version__.py", "_version_meson.py"}


def modules(folder: Path) -> Iterator[str]:
    """The packages and modules in a folder. A namespace package may be shared, so it is entered."""
    for path in sorted(folder.iterdir()):
        name = path.name.partition(".")[0]
        if not name.isidentifier() or name == "__pycache__":
            continue
        if path.suffix in (".py", ".so", ".pyd") or any(path.glob("__init__.*")):
            yield name
        elif path.is_dir() and not path.suffix:
            yield from (f"{name}.{inner}" for inner in modules(path))


def digest(layer: Layer, tracked: Iterable[str]) -> str:
    """A hash of the installed files, but for the version number. Empty if there are none.

    `tracked` names the files of the commit, by which a generated version file is told apart.
    """
    found, prefix = [], layer.prefix
    generated = _VERSION_FILES - {name.rpartition("/")[2] for name in tracked}
    kept = (path for path in prefix.iterdir() if path.name not in ("project", "wheel", "lib64"))
    for file in sorted(file for folder in kept for file in folder.rglob("*") if file.is_file()):
        name = file.relative_to(prefix).as_posix()
        is_record = ".dist-info/" in name and file.name != "entry_points.txt"
        if not (is_record or file.name in generated or file.suffix == ".pyc" or layer.is_own(file)):
            content = file.read_bytes()
            if file.parent == layer.python.parent:  # a script's first line names its Python
                content = content.replace(bytes(layer.python), b"")
            name = file.name if ".dist-info/" in name else name
            found.append((name, hashlib.sha256(content).digest()))
    return hashlib.sha256(repr(found).encode()).hexdigest() if found else ""
