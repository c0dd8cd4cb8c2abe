"""Reads zips and tarballs, within the limits. No name in one is ever given to the file system."""

import copy
import io
import re
import stat
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, cast

from azem_core import limits
from azem_core.errors import AzemError, InvalidError, LimitError, RefusedError
from azem_core.trees.memory import File, MemoryTree
from azem_core.trees.paths import check_file_path
from azem_core.trees.spool import ScratchError, Spool, chunks_of, chunks_up_to
from azem_core.trees.walk import MOST_STEPS, Budget

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError)
_ZIP_ENTRY_MARK = b"PK\x01\x02"
_ZIP_ENCRYPTED = 0x1
_FINDER_CLUTTER = ("__MACOSX/", ".DS_Store")
_NEVER_WRAPPERS = {"skills", "commands", "agents", "hooks", "themes", "tools", "extensions"}


def read_zip(data: bytes | IO[bytes], subject: str) -> dict[str, File]:
    source = io.BytesIO(data) if isinstance(data, bytes) else data
    # zipfile builds its whole index before anything can be counted.
    if _count_entry_marks(source) > MOST_STEPS:
        raise _too_many_members(subject)
    contents, spool = _ArchiveMembers(), Spool()
    try:
        with zipfile.ZipFile(source) as archive:
            for member in archive.infolist():
                if member.filename.endswith("/"):
                    contents.admit_folder(member.orig_filename)
                    continue
                mode = member.external_attr >> 16
                is_file = stat.S_IFMT(mode) in (0, stat.S_IFREG)
                path = contents.admit(member.orig_filename, member.file_size, is_file)
                content = spool.add(_inflate(archive, member), member.file_size)
                contents.files[path] = File(content, bool(mode & stat.S_IXUSR))
        return contents.finish()
    except ScratchError:
        raise
    except AzemError as error:
        raise _within(subject, error) from None
    except (*_DAMAGE, NotImplementedError) as error:
        raise InvalidError(subject, f"is not a sound zip: {error}", "Build it again.") from None


def read_tarball(
    data: bytes | IO[bytes], subject: str, *, repeats: bool = False
) -> dict[str, File]:
    """Read a gzipped tar, as npm packs them.

    With `repeats`, `a/./b` is `a/b` and the last copy of a file counts, as when npm unpacks one.
    """
    import gzip
    import tarfile

    source = io.BytesIO(data) if isinstance(data, bytes) else data
    contents, spool, bound = _ArchiveMembers(), Spool(), limits.ARCHIVE_BYTES + 1
    try:
        # Inflated here, under a bound: tarfile would believe any size that a header states.
        inflating = cast("IO[bytes]", gzip.GzipFile(fileobj=source, mode="rb"))
        plain = File(Spool().add(chunks_up_to(inflating, bound), bound))
        if plain.size > limits.ARCHIVE_BYTES:
            raise limits.too_large("its content", limits.PACKAGE_BYTES)
        with tarfile.open(fileobj=plain.open(), mode="r:") as archive:
            for count, member in enumerate(archive):
                if count > MOST_STEPS:
                    raise _too_many_members("its index")
                if repeats:
                    member.name = re.sub(r"/(\.?/)+", "/", member.name)
                    contents.files.pop(member.name.removeprefix("./"), None)
                if member.isdir():
                    contents.admit_folder(member.name)
                    continue
                is_file = member.isfile() and not member.issparse() and member.size >= 0
                path = contents.admit(member.name, member.size, is_file)
                body = plain.open()
                body.seek(member.offset_data)
                content = spool.add(chunks_up_to(body, member.size), member.size)
                contents.files[path] = File(content, bool(member.mode & stat.S_IXUSR))
        return contents.finish()
    except ScratchError:
        raise
    except AzemError as error:
        raise _within(subject, error) from None
    except (*_DAMAGE, tarfile.TarError, RecursionError) as error:
        raise InvalidError(subject, f"is not a sound tarball: {error}", "Pack it again.") from None


def without_wrapper(files: dict[str, File]) -> dict[str, File]:
    """Drop the one folder that everything sits in, unless it is part of the plugin itself."""
    files = {path: file for path, file in files.items() if not path.startswith(_FINDER_CLUTTER)}
    tops = {path.partition("/")[0] for path in files}
    if len(tops) != 1:
        return files
    (top,) = tops
    if top in files or top in _NEVER_WRAPPERS or top.startswith("."):
        return files
    return {path.partition("/")[2]: file for path, file in files.items()}


class _ArchiveMembers:
    """Collects an archive's files, and checks each member before it is read."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self._budget = Budget()

    def admit(self, name: str, size: int, is_file: bool) -> str:
        path = name.removeprefix("./")
        check_file_path(path)
        if not is_file or not path:
            raise RefusedError(path, "is a link or special file", "Archive plain files only.")
        if path in self.files:
            raise RefusedError(path, "appears twice", "Archive each file once.")
        self._budget.spend(path, size)
        return path

    def admit_folder(self, name: str) -> None:
        if name not in (".", "./"):
            check_file_path(name.removeprefix("./").removesuffix("/"))

    def finish(self) -> dict[str, File]:
        MemoryTree(self.files)  # Refuses a name that is both a file and a folder.
        return self.files


def _count_entry_marks(source: IO[bytes]) -> int:
    count, tail = 0, b""
    for chunk in chunks_of(source):
        count += (tail + chunk).count(_ZIP_ENTRY_MARK)
        tail = chunk[1 - len(_ZIP_ENTRY_MARK) :]
    return count


def _inflate(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    # zipfile bounds only these two methods while it inflates.
    is_bounded = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if member.flag_bits & _ZIP_ENCRYPTED or not is_bounded:
        raise InvalidError(member.filename, "is encrypted or not deflated", "Use a plain zip.")
    # zipfile stops at the stated size. Asking for one byte more shows a size that is too small.
    probe = copy.copy(member)
    probe.file_size += 1
    false_size = RefusedError(member.filename, "does not match its stated size or checksum")
    size = 0
    with archive.open(probe) as file:
        try:
            for chunk in chunks_up_to(file, probe.file_size):
                size += len(chunk)
                yield chunk
        except zipfile.BadZipFile:
            raise false_size from None
    if size != member.file_size:
        raise false_size


def _within(subject: str, error: AzemError) -> AzemError:
    return type(error)(subject, f"{error.subject} {error.cause}", error.fix)


def _too_many_members(subject: str) -> LimitError:
    return LimitError(subject, f"holds more than {limits.PACKAGE_FILES:,} files", "Trim it.")
