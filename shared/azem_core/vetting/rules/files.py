"""Rules about a package's files: their kinds and their names."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache

from pathvalidate import FileNameValidator

from azem_core.vetting.model import Finding, evidence
from azem_core.vetting.rules.subject import Sources, suffix_of

# The validator is slow, and most plugins use the same few names.
_suits_windows = lru_cache(1024)(FileNameValidator(platform="windows").is_valid)

BINARY = "binary"
ARCHIVE = "nested-archive"

_ARCHIVE = re.compile(
    rb"PK\x03\x04|\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd"
    rb"|.{257}ustar[\0 ]",
    re.DOTALL,
)
_PROGRAM = re.compile(rb"\x7fELF|MZ.\0|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|\0asm", re.DOTALL)
_IMAGE_OR_FONT = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF.{4}WEBP|BM|II\*\0|MM\0\*|\0\0[\x01\x02]\0|icns"
    rb"|.{4}ftyp(?:avif|heic)|wOF[F2]|OTTO|\0\x01\0\0|true|ttcf|.{34}LP",
    re.DOTALL,
)
_IMAGE_OR_FONT_NAMES = {
    *(".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".ico", ".icns"),
    *(".avif", ".heic", ".woff", ".woff2", ".otf", ".ttf", ".ttc", ".eot"),
}


def check_binaries(subject: Sources) -> Iterator[Finding]:
    """Report binary files and nested archives, which cannot be reviewed."""
    for path, file in subject.files.items():
        if _ARCHIVE.match(file.head):
            cause = "is an archive, whose contents are not checked"
            yield Finding(ARCHIVE, "warning", path, cause, "Ship its files unpacked.")
        elif _PROGRAM.match(file.head):
            cause = "is a compiled program, which cannot be reviewed"
            yield Finding(BINARY, "warning", path, cause, "Ship its source in its place.")
        elif path in subject.opaque and not _is_image_or_font(path, file.head):
            cause = "is a binary file, which cannot be reviewed"
            yield Finding(BINARY, "warning", path, cause, "Remove it, or ship it as text.")


def _is_image_or_font(path: str, data: bytes) -> bool:
    return suffix_of(path) in _IMAGE_OR_FONT_NAMES and bool(_IMAGE_OR_FONT.match(data))


def check_names(subject: Sources) -> Iterator[Finding]:
    """Report names that Windows or macOS would refuse, or take for one file."""
    first_spelling: dict[tuple[str, str], str] = {}
    for path in _with_folders(subject.files):
        folder, _, name = path.rpartition("/")
        if not _suits_windows(name):
            fix = 'Avoid <>:"\\|?*, a final dot or space, and device names such as CON and NUL.'
            cause = "has a name that Windows refuses"
            # With a backslash, Windows would write it to another folder.
            is_lint = "\\" not in name
            yield Finding("file-name", "warning", path, cause, fix, 0, evidence(path), is_lint)
        folded = unicodedata.normalize("NFD", name).casefold()
        other = first_spelling.setdefault((folder, folded), path)
        if other != path:
            cause = f"has the same name as {other} where case or Unicode form is ignored"
            yield Finding("file-name", "warning", path, cause, "Rename one of them.")


def _with_folders(files: Iterable[str]) -> list[str]:
    paths: set[str] = set()
    for path in files:
        while path and path not in paths:
            paths.add(path)
            path = path.rpartition("/")[0]
    return sorted(paths)
