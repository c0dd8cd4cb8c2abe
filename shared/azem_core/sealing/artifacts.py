"""Reads the tarballs and wheels of a closure, so that review and the agent see the same files."""

import re

from azem_core.sealing.lock import Ecosystem
from azem_core.trees import File, MemoryTree
from azem_core.trees.archives import read_tarball, read_zip
from azem_core.trees.paths import check_file_path

_SITE = r"(?:[^/]+\.data/(?:purelib|platlib)/)?"
_PATH_FILE = re.compile(rf"{_SITE}[^/]+\.pth")
_START_MODULE = re.compile(rf"{_SITE}(?:(?:site|user)customize[./].*|[^/]+\.start)")
_IMPORT_LINE = re.compile(rb"(?:^|\r|\xef\xbb\xbf)import[ \t]", re.MULTILINE)


def read_artifact(ecosystem: Ecosystem, archive: File, subject: str) -> dict[str, File]:
    """Return an archive's files, within a package's limits. Links and escaping paths are refused.

    A tarball loses its first folder, whatever that is called, as it does when npm unpacks it.
    """
    if ecosystem == "pypi":
        return read_zip(archive.open(), subject)
    members = read_tarball(archive.open(), subject, repeats=True)
    files = {path.partition("/")[2]: file for path, file in members.items() if "/" in path}
    for path in files:
        check_file_path(path)  # `package/C:/x` is absolute only now.
    MemoryTree(files)  # Refuses a name that is both a file and a folder.
    return files


def runs_at_start(path: str, file: File) -> bool:
    """Whether Python runs this file of a wheel before any program, imported or not."""
    if _PATH_FILE.fullmatch(path):
        return bool(_IMPORT_LINE.search(file.data))  # Its other lines only name folders.
    return bool(_START_MODULE.fullmatch(path))
