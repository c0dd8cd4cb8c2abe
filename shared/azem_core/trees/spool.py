"""Keeps what does not fit in memory in a scratch file.

The file has no name, so nothing else can open it to change it, and it goes with its process.
"""

import hashlib
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple, cast

from azem_core import limits
from azem_core.errors import UnreachableError
from azem_core.system.files import scratch_disk

# A multiple of zlib's window, so that chunks deflate to the same bytes as the whole.
CHUNK_BYTES = limits.MIB
MEMORY_BYTES = 8 * limits.MIB


class ScratchError(UnreachableError):
    """The scratch disk failed. That says nothing about the package, so it may be tried again."""


class _ScratchFile(tempfile.SpooledTemporaryFile[bytes]):
    """Raises ScratchError, since callers take an OSError for a fault of what they copy from."""

    def write(self, data: Any) -> int:
        try:
            count = super().write(data)
            self.flush()
        except OSError as error:
            raise _scratch_error(error) from None
        return count

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    # Seeking and closing try a failed write again.
    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        try:
            return super().seek(offset, whence)
        except OSError as error:
            raise _scratch_error(error) from None

    def close(self) -> None:
        with suppress(OSError):
            super().close()

    def __exit__(self, *_: object) -> None:
        self.close()


def _scratch_error(error: OSError) -> ScratchError:
    # Not gettempdir(), which fails too if no folder takes a write.
    folder = scratch_disk() or tempfile.tempdir or os.environ.get("TMPDIR")
    return ScratchError(
        folder or "the temporary folder",
        f"cannot hold a scratch file: {error.strerror}",
        "Free some space there, or set TMPDIR to a folder that has room.",
    )


def scratch_file() -> BinaryIO:
    """Open a file that has no name, and stays in memory while it is small."""
    return cast("BinaryIO", _ScratchFile(CHUNK_BYTES, dir=scratch_disk()))


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    """Read an open file from its start."""
    file.seek(0)
    return iter(partial(file.read, CHUNK_BYTES), b"")


def chunks_up_to(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Read on in an open file, for at most `size` bytes."""
    while size > 0 and (chunk := file.read(min(size, CHUNK_BYTES))):
        size -= len(chunk)
        yield chunk


def sha256_of(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()


class Spooled(NamedTuple):
    """Where one file's content is in a spool."""

    spool: "Spool"
    offset: int
    size: int
    sha256: str


Content = bytes | Spooled


class Spool:
    """The contents of one package: MEMORY_BYTES of them as bytes, and the rest on disk.

    One thread adds, and any may read. The disk is freed once nothing refers to any content.
    """

    def __init__(self) -> None:
        self._room = MEMORY_BYTES
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def add(self, chunks: Iterable[bytes], size: int) -> Content:
        """Keep content that comes in chunks of at most `size` bytes in all."""
        if size <= self._room:
            self._room -= size
            return b"".join(chunks)
        with self._lock:
            if self._file is None:
                self._file = scratch_file()
                weakref.finalize(self, self._file.close)
            offset, digest = self._file.seek(0, os.SEEK_END), hashlib.sha256()
            for chunk in chunks:
                self._file.write(chunk)
                digest.update(chunk)
            return Spooled(self, offset, self._file.tell() - offset, digest.hexdigest())

    def read(self, offset: int, size: int) -> bytes:
        assert self._file
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)


def spooled(file: IO[bytes]) -> Content:
    """Copy all of an open file."""
    size = file.seek(0, os.SEEK_END)
    return Spool().add(chunks_of(file), size)
