"""Writes a catalog as a bare repository. One publication always gives the same commit."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from pathlib import Path

from azem_core.dialects.render import ServedMarketplace, ServedPlugin, render_marketplace
from azem_core.errors import AzemError, LimitError, RefusedError, UnreachableError
from azem_core.package import open_package
from azem_core.protocol import PublishedCatalog, PublishedPlugin, PublishedRelease
from azem_core.sources.git.environment import FRUGAL_SETTINGS, isolated, with_settings
from azem_core.sources.git.local import open_repository
from azem_core.system import names
from azem_core.trees.memory import File
from azem_core.versions import is_within
from azem_mirror.log import log
from azem_mirror.store import Store, damage

_LEFT_OUT = "left-out.txt"
# Git for Windows would check text out with CRLF: not what was approved, and unfit for a shell.
_ATTRIBUTES = (".gitattributes", File(b"* -text\n"))
# A client's clone is in a folder like C:\Users\NAME\.claude\plugins\marketplaces\MARKETPLACE, with
# a user's name of up to 20 characters. While it is being made, it has a longer name than most.
_ABOVE_A_CLONE = 59
_TEMPORARY_NAME = 20

# HFS+ ignores these characters, and NTFS a stream name, and dots and spaces at the end.
_INVISIBLE = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT_FOLDER = re.compile(r"\.git|git~1")
# The rest are the short names that NTFS gives these files.
_GIT_SETTINGS = re.compile(
    r"\.(gitattributes|gitmodules|lfsconfig)|(gitatt|gitmod|lfscon|gi7d29|gi7eba)~\d"
)

_BRANCH = b"refs/heads/main"
# Fixed, so that every replica makes the same commit.
_COMMITTER = b"azem-mirror <azem-mirror@invalid> 946684800 +0000"
# With no history there is little to gain from deltas, so a clone only copies the pack.
_CONFIG = """\
[core]
repositoryformatversion = 0
bare = true
[fastimport]
unpackLimit = 0
[pack]
window = 0
threads = 1
"""


def repository_files(
    store: Store, catalog: PublishedCatalog, mirrored: Set[str], revoked: Set[str] = frozenset()
) -> Iterator[tuple[str, File]]:
    """Render a published catalog, and list in a file the plugins that git cannot serve."""
    releases = {plugin.name: plugin.current for plugin in catalog.plugins}
    plugins = [_served(plugin, catalog.name, releases) for plugin in catalog.plugins]
    # Claude Code switches off a plugin that is renamed to nothing. Its forceRemoveDeletedPlugins
    # would also uninstall, with its data, one that awaits review or that a restored backup lacks.
    withdrawn = {name: None for name in revoked if catalog.renames.get(name) not in releases}
    renames = catalog.renames | withdrawn
    marketplace = ServedMarketplace(
        catalog.name, "azem-mirror", catalog.description, plugins, renames, mirrored
    )
    left_out = []

    def load(plugin: ServedPlugin) -> dict[str, File]:
        files = _load(store, releases[plugin.name], f"{plugin.name}@{catalog.name}")
        kept = (path for path in files if not _steers_checkout(path))
        _check_portable([f"plugins/{plugin.name}/{path}" for path in kept], catalog.name)
        return files

    def leave_out(plugin: ServedPlugin, error: AzemError) -> None:
        log.warning("left out of the git remote", id=f"{plugin.name}@{catalog.name}", why=error)
        left_out.append(f"{plugin.name}: {error}\n")

    yield from render_marketplace(marketplace, load, leave_out, omit=_steers_checkout)
    yield _ATTRIBUTES
    if left_out:
        yield _LEFT_OUT, File("".join(left_out).encode())


def _served(
    plugin: PublishedPlugin, marketplace: str, releases: Mapping[str, PublishedRelease]
) -> ServedPlugin:
    release = plugin.current
    description = " ".join([*_range_notes(release, marketplace, releases), release.description])
    details = (release.version, release.digest, description, release.dependencies)
    return ServedPlugin(plugin.name, *details, plugin.default_enabled)


def _range_notes(
    release: PublishedRelease, marketplace: str, releases: Mapping[str, PublishedRelease]
) -> Iterator[str]:
    """Word each range that may be unmet, since a stock client gets only current releases."""
    for needed, text in release.dependency_ranges:
        served = releases.get(needed.removesuffix(f"@{marketplace}"))
        if served is None:
            yield f"Needs {needed} {text[:80]}, which is not checked."
        elif not is_within(served.version, text):
            yield f"Needs {needed} {text[:80]}, but {served.version} is served."


def _load(store: Store, release: PublishedRelease, plugin_id: str) -> dict[str, File]:
    archive = store.blobs.load(release.zip.sha256)
    if archive is None:
        # Leaving it out would give this replica a commit of its own.
        missing = damage.report(store, release.zip.sha256)
        raise UnreachableError(plugin_id, missing.cause, missing.fix)
    files = open_package(archive.open(), release.digest, plugin_id)
    if refused := next(filter(_is_refused_by_git, files), None):
        raise RefusedError(ascii(refused), "is a path that git does not check out", "Rename it.")
    return files


def _check_portable(paths: Sequence[str], marketplace: str) -> None:
    """On Windows one bad path fails the whole checkout. Of two that clash, either may win."""
    room = names.WINDOWS_PATH - _ABOVE_A_CLONE - max(len(marketplace), _TEMPORARY_NAME) - 1
    for path in paths:
        if flaw := names.windows_flaw(path):
            raise RefusedError(ascii(path), flaw, "Rename it.")
        if names.windows_length(path) > room:
            cause = f"is past the {room} characters that a clone on Windows has room for"
            raise LimitError(ascii(path), cause, "Shorten it.")
    if clash := names.first_clash(paths):
        cause = f"and {clash[0]!a} have one name on Windows or macOS"
        raise RefusedError(ascii(clash[1]), cause, "Rename one of them.")


def _is_refused_by_git(path: str) -> bool:
    """Whether a path enters `.git`, which would fail the checkout of the whole repository."""
    return any(map(_GIT_FOLDER.fullmatch, _names(path)))


def _steers_checkout(path: str) -> bool:
    """Whether a path is a git settings file, which could rewrite approved bytes or fetch others."""
    return any(map(_GIT_SETTINGS.fullmatch, _names(path)))


def _names(path: str) -> list[str]:
    """Split a path into names as the laxest file system would read them."""
    parts = re.split(r"[/\\]", _INVISIBLE.sub("", path).casefold())
    return [name.partition(":")[0].rstrip(". ") for name in parts]


def write_repository(folder: Path, files: Iterable[tuple[str, File]], message: str) -> str:
    """Write a new repository, and return its commit."""
    # `git init` would probe the file system, and fold the case of paths on some.
    for name in ("objects", "refs"):
        (folder / name).mkdir(parents=True)
    (folder / "HEAD").write_bytes(b"ref: %s\n" % _BRANCH)
    (folder / "config").write_bytes(_CONFIG.encode())
    git = open_repository(folder, environment_for(folder))
    process = git.fast_import("--quiet", "--done", "--depth=0", istream=subprocess.PIPE)
    try:
        with suppress(BrokenPipeError), process.stdin as commands:
            commands.writelines(_commands(files, message))
    finally:
        status = process.proc.wait()  # Without `done`, git gives up at the end of its input.
    if status:
        log.error("git fast-import failed", output=git.finish())
        fix = "The mirror's log has the details."
        raise UnreachableError("the repository", "could not be built", fix)
    return (folder / _BRANCH.decode()).read_text().strip()


def environment_for(folder: Path) -> dict[str, str]:
    """Return an environment for git without the machine's settings or the mirror's secrets."""
    environment = {
        name: value
        for name, value in isolated(folder).items()
        if name.startswith("GIT_") or name in ("PATH", "LC_ALL", "SYSTEMROOT")
    } | {"HOME": os.devnull}
    return with_settings(environment, FRUGAL_SETTINGS)


def _commands(files: Iterable[tuple[str, File]], message: str) -> Iterator[bytes]:
    yield b"commit %s\ncommitter %s\n" % (_BRANCH, _COMMITTER)
    yield from _data(File(message.encode()))
    for path, file in files:
        quoted = path.encode().replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        yield b'M %d inline "%s"\n' % (100755 if file.executable else 100644, quoted)
        yield from _data(file)
    yield b"done\n"


def _data(file: File) -> Iterator[bytes]:
    yield b"data %d\n" % file.size
    yield from file.chunks()
    yield b"\n"
