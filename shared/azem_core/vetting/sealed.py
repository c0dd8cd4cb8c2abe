"""What a package's sealed launches add to its files and its capabilities.

A launched package's file goes by a path such as `npm:@scope/server//dist/index.js`. No path of a
plugin has `//`, and with no version in it, a file can be compared from one release to the next.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from azem_core import limits
from azem_core.errors import LimitError
from azem_core.sealing.artifacts import read_artifact
from azem_core.sealing.lock import LOCK_PATH, Artifact, Closure, Lock, LockedPackage
from azem_core.terminal import counted
from azem_core.trees.memory import File
from azem_core.vetting.hidden import visible
from azem_core.vetting.model import Capability, evidence

_SEPARATOR = "//"
_LARGEST_VIEW = 2 * limits.PACKAGE_BYTES


class SealedContents(NamedTuple):
    """The lock of a package that was made under `seal`, and the files that it lists."""

    lock: Lock
    read: Callable[[Artifact], File]


class LaunchedArchive(NamedTuple):
    """A launched package's tarball, or one of its wheels."""

    prefix: str
    closure: Closure
    artifact: Artifact
    is_first: bool  # Of a further wheel, only the files that differ from the first are listed.


def without_lock(files: Mapping[str, File], lock: Lock | None) -> Mapping[str, File]:
    """Leave out the mirror's own lock. Outside `seal`, a file at its path is the author's."""
    if lock is None:
        return files
    return {path: file for path, file in files.items() if path != LOCK_PATH}


def is_launched_path(path: str) -> bool:
    return _SEPARATOR in path


def launched_package(closure: Closure) -> LockedPackage | None:
    launched = (closure.name, closure.version)
    named = (one for one in closure.packages if (one.name, one.version) == launched)
    return next((package for package in named if package.artifacts), None)


def launched_archives(lock: Lock | None) -> list[LaunchedArchive]:
    """List each archive once. A version or a wheel's tags are named only to tell two apart."""
    closures = lock.closures if lock else ()
    packages = [(one, package) for one in closures if (package := launched_package(one))]
    released = {(closure.ecosystem, package.name, package.version) for closure, package in packages}
    versions = Counter(release[:2] for release in released)
    archives: dict[str, LaunchedArchive] = {}
    seen: set[str] = set()
    for closure, package in packages:
        name = f"{closure.ecosystem}:{package.name}"
        if versions[closure.ecosystem, package.name] > 1:
            name += f"@{package.version}"
        unseen = [artifact for artifact in package.artifacts if artifact.sha256 not in seen]
        seen.update(artifact.sha256 for artifact in unseen)
        for position, artifact in enumerate(unseen):
            tags = artifact.filename.removesuffix(".whl").split("-", 2)[-1]
            choices = (name, f"{name}[{tags}]", f"{name}[{artifact.sha256}]")
            label = next(label for label in choices if label not in archives)
            archives[label] = LaunchedArchive(label + _SEPARATOR, closure, artifact, not position)
    return list(archives.values())


def unpacked(sealed: SealedContents) -> Iterator[tuple[LaunchedArchive, dict[str, File]]]:
    """Read the launched packages one archive at a time. The paths are those within it."""
    first: dict[str, File] = {}
    for archive in launched_archives(sealed.lock):
        artifact = archive.artifact
        files = read_artifact(archive.closure.ecosystem, sealed.read(artifact), artifact.filename)
        if archive.is_first:
            first = files
        else:
            files = {path: file for path, file in files.items() if first.get(path) != file}
        yield archive, files


def launched_files(sealed: SealedContents | None) -> dict[str, File]:
    """Return the files of all the launched packages, by their prefixed paths."""
    found: dict[str, File] = {}
    size = 0
    for archive, files in unpacked(sealed) if sealed else ():
        size += sum(file.size for file in files.values())
        if size > _LARGEST_VIEW:
            cause = f"unpack to more than {limits.in_words(_LARGEST_VIEW)}, so they are not shown"
            raise LimitError("the launched packages", cause, "Seal for fewer platforms.")
        found |= {archive.prefix + path: file for path, file in files.items()}
    return found


def closure_capabilities(lock: Lock) -> Iterator[Capability]:
    """Give each closure a capability that changes with it. Its kind is one that 0.1.0 knows."""
    for index, closure in enumerate(lock.closures):
        launches = [launch for launch in lock.launches if launch.closure == index]
        programs = sorted({launch.program for launch in launches})
        count = len(closure.packages) - bool(closure.name)
        detail = counted(count, "dependency", "dependencies")
        if closure.name:
            name, detail = f"sealed {closure.name}", f"{closure.version}, with {detail}"
        else:
            name = f"sealed {closure.own_lock}"
        path = launches[0].place.path if launches else ""
        fingerprint = evidence(closure.key, *programs)
        yield Capability("module", visible(name), visible(detail), fingerprint, path)
