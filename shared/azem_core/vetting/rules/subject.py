"""What the rules look at: a package's text, and how likely each piece of it is to run."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache, partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from azem_core.catalog import Entry
from azem_core.files import MANIFEST_PATHS
from azem_core.package import Package
from azem_core.plugin import Plugin
from azem_core.sealing.lock import Lock
from azem_core.trees.base import base_name
from azem_core.trees.memory import File
from azem_core.trees.spool import sha256_of
from azem_core.vetting.capabilities import Inspection, RunSite
from azem_core.vetting.rules.instructions import instruction_paths
from azem_core.vetting.rules.pieces import piece_ranges
from azem_core.vetting.text import decoded, wide_encoding

MOST_FINDINGS = 20  # For each rule and severity in one package.
_PIECES_KEPT = 3

_DOCUMENTS = {".md", ".mdx", ".mdc", ".markdown", ".txt", ".rst", ".adoc"}
_DATA = {".json", ".jsonc", ".yaml", ".yml", ".toml", ".html", ".svg", ".xml", ".csv"}
JAVASCRIPT = {".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"}
_SHELL = {".sh", ".bash", ".zsh", ".fish"}
_SCRIPTS = {
    *JAVASCRIPT,
    *_SHELL,
    *(".ps1", ".psm1", ".bat", ".cmd"),
    *(".py", ".rb", ".pl", ".php", ".lua"),
}
_SHELL_SHEBANG = re.compile(rb"#![^\n]{0,80}\b(?:ba|z|k|da)?sh\b")
_ESCAPED_END = re.compile(rb"\\\r?\n")
_OPEN_PIPE = re.compile(rb"\|[ \t\r]*+\n\s*+")


class Use(Enum):
    AUTOMATIC = auto()  # A client runs it without being asked.
    SCRIPT = auto()
    INSTRUCTION = auto()  # A model reads it, and may do what it says.
    DOCUMENT = auto()

    @property
    def is_code(self) -> bool:
        return self in (Use.AUTOMATIC, Use.SCRIPT)


class Piece:
    """Whole lines of a text, with the offset and the number of the first."""

    def __init__(self, data: bytes, offset: int = 0, line: int = 1) -> None:
        self.data = data
        self.offset = offset
        self.line = line

    @cached_property
    def joined(self) -> bytes:
        """The data with continued lines joined, padded so that offsets stay the same."""
        joined = _ESCAPED_END.sub(lambda match: b" " * len(match[0]), self.data)
        return _OPEN_PIPE.sub(lambda match: b"|".ljust(len(match[0])), joined)


class Text:
    """A file, or a command line that a file declares."""

    def __init__(self, path: str, data: bytes, use: Use, line: int | None = None) -> None:
        self.path = path
        self.use = use
        self.line = line  # Where a command line is declared; None for a file.
        self._whole = Piece(data)

    @property
    def data(self) -> bytes:
        return self._whole.data

    def pieces(self, position: int = 0) -> Iterator[Piece]:
        """Yield the text in order, from the piece that holds `position`."""
        yield self._whole

    def lines_at(self, offsets: Iterable[int]) -> Iterator[int]:
        """Give the line to cite for each of these ascending offsets."""
        line, position = 1, 0
        for offset in offsets:
            line += self.data.count(b"\n", position, offset)
            position = offset
            yield line if self.line is None else self.line


class _SpooledText(Text):
    """A file that is read from its spool each time that a rule comes to it."""

    def __init__(self, path: str, file: File, use: Use, read: "_ReadPiece") -> None:
        super().__init__(path, b"", use)
        self._read = partial(read, path)
        self._size = file.size
        self._places: list[_Place] = []
        offset, line = 0, 1
        for start, size in piece_ranges(file):
            self._places.append(place := _Place(start, size, offset, line))
            data = self._read(place).data
            offset, line = offset + len(data), line + data.count(b"\n")

    @property
    def data(self) -> bytes:
        return self._read(_Place(0, self._size)).data

    def pieces(self, position: int = 0) -> Iterator[Piece]:
        first = bisect_right(self._places, position, key=attrgetter("offset")) - 1
        return map(self._read, self._places[first:])


class _Place(NamedTuple):
    start: int  # In the file's bytes.
    size: int
    offset: int = 0  # In its text.
    line: int = 1


_ReadPiece = Callable[[str, _Place], Piece]


def _read_piece(files: Mapping[str, File], path: str, place: _Place) -> Piece:
    data = files[path].read(place.start, place.size)
    # Only its start tells a file's encoding, and a wide one is never cut.
    text = data.replace(b"\0", b"") if place.start else _as_utf8(data)
    return Piece(text, place.offset, place.line)


class Sources:
    """Any files: a plugin's, or those of a package that it launches."""

    entry: Entry | None = None
    plugin: Plugin | None = None

    def __init__(
        self, files: Mapping[str, File], automatic: Container[str], sites: Sequence[RunSite] = ()
    ) -> None:
        self.files = files
        self.sites = sites
        read = lru_cache(_PIECES_KEPT)(partial(_read_piece, files))
        self.contents: dict[str, Text] = {}
        for path, file in files.items():
            text = self.contents[path] = (
                Text(path, _as_utf8(file.content), Use.DOCUMENT)
                if isinstance(file.content, bytes)
                else _SpooledText(path, file, Use.DOCUMENT, read)
            )
            text.use = Use.AUTOMATIC if path in automatic else self._use_of(path)
        self.opaque = {path for path, file in files.items() if _is_opaque(path, file)}
        commands = [command_text(site, site.command) for site in sites if site.command]
        self.texts = [*commands, *self.contents.values()]

    @cached_property
    def acted_on(self) -> list[Text]:
        return [text for text in self.texts if text.use is not Use.DOCUMENT]

    def _use_of(self, path: str) -> Use:
        suffix = suffix_of(path)
        is_script = (
            suffix in _SCRIPTS
            or next(self.contents[path].pieces()).data.startswith(b"#!")
            or (self.files[path].executable and suffix not in _DOCUMENTS | _DATA)
        )
        return Use.SCRIPT if is_script else Use.DOCUMENT


class Subject(Sources):
    """A plugin's package. It has a `lock` if it was made under `seal`."""

    def __init__(
        self, package: Package, entry: Entry | None, inspection: Inspection, lock: Lock | None
    ) -> None:
        modules = (*package.plugin.tools, *package.plugin.extensions)
        automatic = {module.path for module in modules} | inspection.run_by_clients()
        super().__init__(package.files, automatic, inspection.run_sites())
        self.package = package
        self.plugin = package.plugin
        self.entry = entry
        self.inspection = inspection
        self.lock = lock
        # A descriptor is vetted by the commands that it declares.
        descriptors = {site.path for site in self.sites if suffix_of(site.path) == ".json"}
        passive = self.opaque | descriptors | set(MANIFEST_PATHS)
        documents = {
            text.path: text
            for text in self.texts
            if text.use is Use.DOCUMENT and text.path not in passive
        }
        commands = (text for text in self.texts if text.use is Use.AUTOMATIC)
        instructions = instruction_paths(package.plugin, documents, commands)
        for text in self.texts:
            if text.use is Use.DOCUMENT and text.path in instructions:
                text.use = Use.INSTRUCTION


def command_text(site: RunSite, command: str) -> Text:
    data = command.replace("\0", "").encode(errors="replace")
    return Text(site.path, data, Use.AUTOMATIC, site.line)


def file_evidence(file: File) -> str:
    """The same as `evidence(file.data)`, without holding the file."""
    return sha256_of(chain([b"%d:" % file.size], file.chunks()))


def is_shell(text: Text) -> bool:
    """Whether a POSIX shell reads this code, as it does any file with no other language's mark."""
    if text.line is not None:
        return True
    if text.data.startswith(b"#!"):
        return bool(_SHELL_SHEBANG.match(text.data))
    return suffix_of(text.path) not in _SCRIPTS - _SHELL


def suffix_of(path: str) -> str:
    stem, _, extension = base_name(path).rpartition(".")
    return f".{extension.lower()}" if stem and extension else ""


def _as_utf8(data: bytes) -> bytes:
    """Recode UTF-16, and drop NUL, which shells skip: neither may hide a command."""
    return (decoded(data).encode() if wide_encoding(data) else data).replace(b"\0", b"")


def _is_opaque(path: str, file: File) -> bool:
    """Tell a binary from text. A few stray bytes, or any number under a text's name, is text."""
    if suffix_of(path) in _DOCUMENTS | _DATA | _SCRIPTS or file.head.startswith(b"#!"):
        return False
    chunks, size = file.chunks(), file.size
    if wide_encoding(file.head):
        data = decoded(file.data).replace("\ufffd", "\0").encode()
        chunks, size = iter([data]), len(data)
    texts = codecs.iterdecode(chunks, "utf-8", errors="ignore")
    sound = sum(len(text.encode()) - text.count("\0") for text in texts)
    return size - sound > max(4, size // 20)
