"""Writes a file so that a failure leaves the old one whole."""

import contextlib
import uuid
from pathlib import Path

from tunery.primitives.errors import Error


def replace_text(path: Path, text: str) -> None:
    real = path.resolve()
    draft = real.parent / f".tunery-{uuid.uuid4().hex}"
    try:
        if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
            path.write_bytes(text.encode())
        else:
            draft.write_bytes(text.encode())
            draft.replace(real)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise Error(f"cannot write {path}: {error.strerror}") from None
