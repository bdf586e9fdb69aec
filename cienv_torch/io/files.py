"""Reading text, and writing so that no half-written file looks finished."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError


def check_file(path: Path, max_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MiB")


def read_text(path: Path, max_bytes: int) -> str:
    """UTF-8, or UTF-16 with its mark, which is what Excel calls Unicode text."""
    check_file(path, max_bytes)
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A hidden name to write to. It becomes ``path`` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f".{os.getpid()}-{hash(path.name) % 10**9}.part")
    try:
        yield part
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
