"""A folder of layers of one kind, of which only the latest are kept."""

import dataclasses
import hashlib
import json
import os
import shutil
import weakref
from pathlib import Path
from typing import Any

from .layers import Layer

# A layer is whole once it has this file. It holds JSON, and its time is that of the last use.
_FINISHED = "finished"
_in_use: weakref.WeakSet[Layer] = weakref.WeakSet()


@dataclasses.dataclass(frozen=True)
class Cache:
    folder: Path
    kept: int

    def place_for(self, *facts: object, prefix: str = "") -> Path:
        """The folder of the layer that these facts decide."""
        return self.folder / (prefix + hashlib.sha256(repr(facts).encode()).hexdigest()[:10])

    def record(self, place: Path) -> dict[str, Any] | None:
        """What was noted when the layer was finished; None if it was not."""
        file = place / _FINISHED
        return json.loads(file.read_bytes()) if file.exists() else None

    def latest_record(self) -> dict[str, Any] | None:
        return next(map(self.record, self._latest_first()), None)

    def make_room(self) -> None:
        """Before a layer is added: delete unfinished and old ones, unless they are in use."""
        kept = {*self._latest_first()[: self.kept - 1], *(layer.prefix for layer in _in_use)}
        for place in set(self.folder.glob("*")) - kept:
            (place / _FINISHED).unlink(missing_ok=True)  # first, in case of an interruption
            shutil.rmtree(place, ignore_errors=True)

    def finish(self, place: Path, record: dict[str, Any]) -> None:
        (draft := place / f"{_FINISHED}.draft").write_text(json.dumps(record))
        draft.replace(place / _FINISHED)

    def use(self, layer: Layer) -> None:
        """The layer stays for as long as this object of it lives."""
        (layer.prefix / _FINISHED).touch()
        _in_use.add(layer)

    def _latest_first(self) -> list[Path]:
        marks = sorted(self.folder.glob(f"*/{_FINISHED}"), key=os.path.getmtime, reverse=True)
        return [mark.parent for mark in marks]
