"""Unpacks an npm closure where its lock says, as `npm ci --ignore-scripts` would."""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from azem_agent.home import disk
from azem_agent.home.paths import Home
from azem_agent.install.sealing import artifacts, startup
from azem_agent.installed.sealed import FOLDER, NODE
from azem_core.documents import decode_object, object_field, text_field
from azem_core.errors import AzemError, InvalidError, RefusedError
from azem_core.sealing.artifacts import read_artifact
from azem_core.sealing.lock import Closure, LockedPackage
from azem_core.system.packages import link_program
from azem_core.trees import File
from azem_core.trees.paths import check_file_path

_SCRIPTS = (".js", ".mjs", ".cjs")


def packages_for(closure: Closure, platform: str) -> list[LockedPackage]:
    return [
        package
        for package in closure.packages
        if package.artifacts and (not package.platforms or platform in package.platforms)
    ]


def unpack(home: Home, closure: Closure, platform: str, folder: Path) -> None:
    """`folder` is where the outermost `node_modules` goes."""
    places = []
    for package in packages_for(closure, platform):
        for path in package.paths:
            check_file_path(path)
            if "node_modules" not in path.split("/")[:-1]:
                cause = f"would be unpacked at {path}, outside node_modules"
                raise RefusedError(package.name, cause, "Tell the mirror's operator.")
        places += [(path, package) for path in package.paths]
    # Outer packages first: the lock has the last word on a folder that one of them bundles.
    for path, package in sorted(places, key=lambda place: place[0]):
        artifact = package.artifacts[0]
        files = read_artifact("npm", artifacts.read(home, artifact), artifact.filename)
        disk.remove(folder / path)
        write_files(folder / path, files)


def write_files(folder: Path, files: Mapping[str, File]) -> None:
    for parent in sorted({posixpath.dirname(path) for path in files}):
        disk.make_folder(folder / parent)
    for path, file in files.items():
        disk.create_file(folder / path, file.chunks(), 0o755 if file.executable else 0o644)


def make_executable(folder: Path, program: str) -> None:
    """npm does this for every bin, so a tarball need not have the bit."""
    _program(folder, program).chmod(0o755)


def link_programs(folder: Path) -> None:
    """Link the outermost packages' programs from `.bin`. Of two with one name, the first stays."""
    modules = folder / "node_modules"
    for manifest in sorted([*modules.glob("*/package.json"), *modules.glob("@*/*/package.json")]):
        package = manifest.parent.relative_to(modules).as_posix()
        for name, path in _programs_of(manifest).items():
            with suppress(AzemError, FileExistsError):  # npm too passes over what it cannot link.
                check_file_path(name)
                make_executable(manifest.parent, path)
                disk.make_folder(modules / ".bin")
                interpreter = NODE if command(manifest.parent, path)[0] == NODE else ""
                link_program(modules / ".bin" / name, f"../{package}/{path}", interpreter)


def _programs_of(manifest: Path) -> dict[str, str]:
    try:
        fields = decode_object(manifest.read_bytes(), manifest.name) if manifest.is_file() else {}
    except AzemError:
        return {}
    only = text_field(fields, "bin")
    listed = {text_field(fields, "name"): only} if only else object_field(fields, "bin")
    paths = {posixpath.basename(name): text_field(listed, name) for name in listed}
    return {name: posixpath.normpath(path) for name, path in paths.items() if name and path}


def command(folder: Path, program: str) -> tuple[str, ...]:
    """Start a script with node and its first line's options, and any other program as it is."""
    with _program(folder, program).open("rb") as file:
        first = file.readline(256).decode("utf-8-sig", errors="replace")
    words = first.removeprefix("#!").split() if first.startswith("#!") else []
    names = [posixpath.basename(word) for word in words]
    if NODE in names or (not words and program.endswith(_SCRIPTS)):
        options = words[names.index(NODE) + 1 :] if words else []
        return NODE, *node_options(""), *options, f"{FOLDER}/{program}"
    return (f"{FOLDER}/{program}",)


def node_options(below: str) -> tuple[str, ...]:
    return "--require", posixpath.join(FOLDER, below, startup.NODE_FILE)


def _program(folder: Path, program: str) -> Path:
    check_file_path(program)
    if not (folder / program).is_file():
        raise InvalidError(program, "is not in its sealed package", "Tell the mirror's operator.")
    return folder / program
