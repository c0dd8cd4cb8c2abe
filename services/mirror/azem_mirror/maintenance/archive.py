"""The backup file: a tar stream that opens with a header and closes with a hash of all before it.

backup.json, keys/NAME..., rows/TABLE/NUMBER.jsonl..., blobs/SHA256..., backup.sha256
"""

import hashlib
import tarfile
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from typing import IO

import msgspec

from azem_core import limits
from azem_core.errors import InvalidError, RefusedError, VerificationError
from azem_core.trees import File
from azem_core.trees.spool import Spool, chunks_up_to
from azem_mirror.store import schema

FORMAT = 1
KEYS, ROWS, BLOBS = "keys", "rows", "blobs"

_HEADER = "backup.json"
_CHECKSUM = "backup.sha256"
_LARGEST_MEMBER = 1024 * limits.MIB


class BackupHeader(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    schema: str
    written_by: str
    created_at: datetime
    fingerprint: str


class _BackupFormat(msgspec.Struct):
    format: int


class _Checksum:
    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def add(self, name: str, content: File) -> None:
        self._hash.update(f"{content.sha256}  {name!a}\n".encode())

    @property
    def content(self) -> File:
        return File(f"{self._hash.hexdigest()}\n".encode())


class BackupWriter:
    """Writes a backup. It is valid only once `finish` has added the checksum."""

    def __init__(self, output: IO[bytes], header: BackupHeader) -> None:
        self._output = output
        self._checksum = _Checksum()
        self.add(_HEADER, File(msgspec.json.encode(header)))

    def add(self, name: str, content: File) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mode, member.mtime = content.size, 0o600, int(time.time())
        padding = bytes(-content.size % tarfile.BLOCKSIZE)
        self._output.writelines(chain([member.tobuf()], content.chunks(), [padding]))
        self._checksum.add(name, content)

    def finish(self) -> None:
        self.add(_CHECKSUM, self._checksum.content)
        self._output.write(bytes(2 * tarfile.BLOCKSIZE))
        self._output.flush()


class BackupReader:
    def __init__(self, source: IO[bytes], subject: str) -> None:
        """Read the header, and refuse what this release cannot restore."""
        self.subject = subject
        self._checksum = _Checksum()
        self._members = self._unpack(source)
        name, content = next(self._members, ("", File(b"")))
        if name != _HEADER:
            raise self._not_a_backup()
        self._checksum.add(name, content)
        self.header = self._header(content.data)

    def __iter__(self) -> Iterator[tuple[str, str, File]]:
        """Yield each member's folder, name and content. Trust none until the loop has ended."""
        for path, content in self._members:
            if path == _CHECKSUM:
                if content != self._checksum.content or next(self._members, None):
                    raise self.damaged("its content does not match its hash")
                return
            self._checksum.add(path, content)
            folder, _, name = path.partition("/")
            yield folder, name, content
        raise self.damaged("it ends early")

    def damaged(self, how: str) -> VerificationError:
        fix = "Nothing was restored. Copy the backup again, or restore another."
        return VerificationError(self.subject, f"is damaged: {how}", fix)

    def _unpack(self, source: IO[bytes]) -> Iterator[tuple[str, File]]:
        try:
            tar = tarfile.open(fileobj=source, mode="r|")  # noqa: SIM115
        except tarfile.TarError:
            raise self._not_a_backup() from None
        with tar:
            try:
                for member in tar:
                    file = tar.extractfile(member) if member.isreg() else None
                    if file is None or member.size > _LARGEST_MEMBER:
                        raise self.damaged("it holds something that no backup does")
                    content = Spool().add(chunks_up_to(file, member.size), member.size)
                    yield member.name, File(content)
            except tarfile.TarError:
                raise self.damaged("it ends early") from None

    def _header(self, content: bytes) -> BackupHeader:
        try:
            found = msgspec.json.decode(content, type=_BackupFormat).format
            if found > FORMAT:
                raise self._too_new(f"format {found}; this one knows {FORMAT}")
            header = msgspec.json.decode(content, type=BackupHeader)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise self.damaged(f"{_HEADER} cannot be read") from None
        if header.schema not in (known := schema.revisions()):
            raise self._too_new(f"schema {header.schema[:40]}; this one knows {known[0]}")
        return header

    def _too_new(self, versions: str) -> RefusedError:
        cause = f"was written by a newer azem-mirror ({versions})"
        return RefusedError(self.subject, cause, "Upgrade azem-mirror.")

    def _not_a_backup(self) -> InvalidError:
        fix = "Give a file that `azem-mirror backup` wrote, unpacked if you compressed it."
        return InvalidError(self.subject, "is not a backup of a mirror", fix)
