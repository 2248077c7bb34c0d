"""Writes files so that no crash damages them."""

import os
from pathlib import Path

from ..model.errors import UserError


def write_atomically(file: Path, text: str, durable: bool = True) -> None:
    draft = file.with_name(f".{os.getpid()}.draft")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8") as stream:
            stream.write(text)
            stream.flush()
            if durable:
                os.fsync(stream.fileno())
        draft.replace(file)
    except OSError as error:
        raise UserError(
            f"Cannot write {file}: {error.strerror}. Earlier results are intact."
        ) from None
    finally:
        if draft.exists():
            draft.unlink()


def report_folder(results_folder: Path | str) -> Path:
    """Where `asv continuous` leaves its last verdict."""
    return Path(results_folder).parent / "reports"
