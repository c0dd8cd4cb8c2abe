"""The file operations that change a home. A test can stop the process at each primitive."""

import os
from collections.abc import Iterable
from pathlib import Path

from azem_core.system import files

PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600

PRIMITIVES = ("make_folder", "create_file", "copy_file", "rename", "exchange", "remove")


def make_folder(path: Path) -> None:
    """Make a folder and any missing parents, all private."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(PRIVATE_FOLDER, exist_ok=True)


def create_file(
    path: Path, data: bytes | Iterable[bytes], mode: int = PRIVATE_FILE, flush: bool = False
) -> None:
    """Write a new file. Where names fold case, a clash is an error and not a silent overwrite."""
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.writelines([data] if isinstance(data, bytes) else data)
        if flush:
            file.flush()
            os.fsync(file.fileno())


def copy_file(source: Path, target: Path) -> None:
    """Copy a file with its mode, or a link as a link."""
    import shutil

    shutil.copy(files.verbatim(source), files.verbatim(target), follow_symlinks=False)


def rename(source: Path, target: Path) -> None:
    files.replace(source, target)


def exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step. False means that nothing moved, and renames have to do."""
    return files.exchange(first, second)


def remove(path: Path, only_if_empty: bool = False) -> None:
    """Remove a file, link or folder, if it is there. No link is followed."""
    path = files.verbatim(path)
    if not os.path.lexists(path):
        return
    if not files.is_real_folder(path.lstat()):
        files.unlink(path)
    elif only_if_empty:
        path.rmdir()
    else:
        # A plugin's own tools may have left read-only folders behind.
        if not os.access(path, os.R_OK | os.W_OK | os.X_OK):
            path.chmod(PRIVATE_FOLDER)
        for child in list(path.iterdir()):
            remove(child)
        files.remove_emptied(path)


def write_private(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Atomically replace a private file that is no part of the journalled state."""
    make_folder(path.parent)
    staged = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        create_file(staged, data)
        rename(staged, path)
    finally:
        remove(staged)
