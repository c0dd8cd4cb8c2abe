"""A tree over files that are at hand: a package, or what an archive contained."""

import hashlib
import io
from collections.abc import Iterator, Mapping
from typing import IO, Any, cast

from azem_core import limits
from azem_core.errors import InvalidError, LimitError
from azem_core.trees.base import FOLDER, Kind, Node, Tree
from azem_core.trees.spool import CHUNK_BYTES, Content, Spool
from azem_core.trees.walk import MOST_STEPS

_HEAD_BYTES = 8192


class File:
    """A file's content, in memory or in a spool, and its mode. It never changes."""

    __slots__ = ("content", "executable")

    def __init__(self, data: Content, executable: bool = False) -> None:
        self.content = data
        self.executable = executable

    @property
    def data(self) -> bytes:
        """All of the content. If it may be large, prefer `head`, `chunks` or `open`."""
        return self.content if isinstance(self.content, bytes) else self.read(0, self.size)

    @property
    def head(self) -> bytes:
        """Enough of the start to tell what kind of file this is."""
        return self.read(0, _HEAD_BYTES)

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.size

    @property
    def sha256(self) -> str:
        if isinstance(self.content, bytes):
            return hashlib.sha256(self.content).hexdigest()
        return self.content.sha256

    def read(self, start: int, size: int) -> bytes:
        if isinstance(self.content, bytes):
            return self.content[start : start + size]
        spool, offset, whole, _ = self.content
        return spool.read(offset + start, max(0, min(size, whole - start)))

    def chunks(self) -> Iterator[bytes]:
        return (self.read(start, CHUNK_BYTES) for start in range(0, self.size, CHUNK_BYTES))

    def open(self) -> IO[bytes]:
        """Return a seekable stream of the content, which need not be closed."""
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return cast("IO[bytes]", _Reader(self))

    def has_content_of(self, other: "File") -> bool:
        if isinstance(self.content, bytes) and isinstance(other.content, bytes):
            return self.content == other.content
        return self.size == other.size and self.sha256 == other.sha256

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, File):
            return NotImplemented
        return self.executable == other.executable and self.has_content_of(other)

    def __hash__(self) -> int:
        return hash((self.size, self.executable))

    def __repr__(self) -> str:
        return f"File({self.content!r}, {self.executable})"


class _Reader(io.RawIOBase):
    """Like BytesIO, it takes any size or offset that an archive states, and reads what is there."""

    def __init__(self, file: File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and offset < 0:
            raise ValueError(f"negative seek value {offset}")
        self._position = max(0, (0, self._position, self._file.size)[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        whole = self._file.size
        data = self._file.read(min(self._position, whole), whole if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class MemoryTree(Tree):
    def __init__(self, files: Mapping[str, File]) -> None:
        self.files = files
        self._folders: dict[str, set[str]] = {"": set()}
        for path in files:
            self._add_parents(path)
            # One path can name 500 folders.
            if len(self._folders) > MOST_STEPS:
                cause = f"takes the plugin past {MOST_STEPS:,} folders"
                raise LimitError(path[:80], cause, "Flatten it.")
        if clashes := self._folders.keys() & files.keys():
            raise InvalidError(min(clashes), "is both a file and a folder", "Rename one of them.")

    def _add_parents(self, path: str) -> None:
        known = False
        while not known:
            path, _, name = path.rpartition("/")
            known = path in self._folders
            self._folders.setdefault(path, set()).add(name)

    def node(self, path: str) -> Node | None:
        if file := self.files.get(path):
            return Node(Kind.FILE, file.size, file.executable)
        return FOLDER if path in self._folders else None

    def names(self, folder: str) -> list[str]:
        return sorted(self._folders[folder])

    def read(self, path: str, limit: int) -> bytes:
        if self.files[path].size > limit:
            raise limits.too_large(path, limit)
        return self.files[path].data

    def load(self, path: str, size: int, spool: Spool) -> Content:
        return self.files[path].content
