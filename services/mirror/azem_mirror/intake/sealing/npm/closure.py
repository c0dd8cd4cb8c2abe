"""Downloads what the operator's platforms need of a tree, and describes it as a closure."""

import contextvars
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from azem_core import npm_ranges
from azem_core.documents import JsonObject, decode_object, text_field
from azem_core.errors import VerificationError
from azem_core.sealing.artifacts import read_artifact
from azem_core.sealing.lock import Artifact, Closure, LockedPackage
from azem_core.sealing.model import UnsealableError
from azem_core.trees.base import join
from azem_mirror.intake.sealing.npm import tree
from azem_mirror.intake.sealing.npm.contents import Contents, read_bundles, read_contents
from azem_mirror.intake.sealing.npm.registry import Registry
from azem_mirror.intake.sealing.npm.tree import Dependency, Node, Nodes
from azem_mirror.intake.sealing.resolver import ClosureBudget, Sealing, check_closure_size

_DOWNLOADS_AT_ONCE = 4  # Each may hold an unpacked tarball in scratch space.
_SHRINKWRAP = "npm-shrinkwrap.json"


class _Tarball(NamedTuple):
    artifact: Artifact
    contents: Contents
    bundles: dict[str, Contents]
    shrinkwrap: JsonObject


class ClosureBuilder:
    """Completes `nodes` as it goes: a tarball may bring bundles, a shrinkwrap or platforms."""

    def __init__(self, sealing: Sealing, subject: str, nodes: Nodes) -> None:
        self._registry = Registry(sealing)
        self._platforms = sorted(set(sealing.settings.platforms))
        self._budget = ClosureBudget(sealing, subject, 0)
        self._subject, self._nodes = subject, nodes
        self._tarballs: dict[tuple[str, str], _Tarball] = {}
        self._artifacts: dict[str, Artifact] = {}
        self.contents: dict[str, Contents] = {}  # By path.

    def build(self) -> Closure:
        while True:
            needed = {name: tree.needed_on(self._nodes, name) for name in self._platforms}
            paths = sorted(set().union(*needed.values()))
            check_closure_size(self._subject, len(paths) - 1)
            unread = [path for path in paths if path and path not in self.contents]
            if not unread:
                break
            for path in paths:
                self._check_sources(path)
            self._download([self._nodes[path] for path in unread])
            for path in unread:
                if path not in self.contents:  # Else its parent has just turned out to bundle it.
                    self._unpack(path)
        platforms = tuple(name for name in self._platforms if needed[name])
        if not platforms:
            cause = f"runs on none of the listed platforms ({', '.join(self._platforms)})"
            raise UnsealableError(self._subject, cause, "Add its own to platforms in [seal].")
        for path in paths:
            self._check_sources(path)
            self._check_dependencies(path)
        for path in sorted(tree.required(self._nodes) - {""}):
            if not self._nodes[path].is_bundled:
                check_scripts(self._nodes[path].label, self.contents[path])
        packages = self._packages(paths[1:], {name: needed[name] for name in platforms})
        return Closure(ecosystem="npm", packages=packages, platforms=platforms)

    def _download(self, nodes: list[Node]) -> None:
        wanted = {_key(node): node for node in nodes if _key(node) not in self._tarballs}
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        try:
            futures = {
                key: pool.submit(contextvars.copy_context().run, self._read, node)
                for key, node in wanted.items()
            }
            self._tarballs |= {key: future.result() for key, future in futures.items()}
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, node: Node) -> _Tarball:
        archive = self._registry.tarball(node)
        files = read_artifact("npm", archive, node.label)
        contents = read_contents(files, node.label)
        name, version = (text_field(contents.manifest, key) for key in ("name", "version"))
        if name != node.name or _plain(version) != _plain(node.version):
            cause = f"has the tarball of {name[:214]!r} {version[:80]!r}"
            raise VerificationError(node.label, cause, "Tell whoever runs the registry.")
        shrinkwrap = {}
        if _SHRINKWRAP in files:
            shrinkwrap = decode_object(files[_SHRINKWRAP].data, f"{node.label}: {_SHRINKWRAP}")
        bundles = read_bundles(files, node.label)
        filename = f"{node.name.lstrip('@').replace('/', '-')}-{node.version}.tgz"
        return _Tarball(self._budget.store(filename, archive), contents, bundles, shrinkwrap)

    def _unpack(self, path: str) -> None:
        node = self._nodes[path]
        tarball = self._tarballs[_key(node)]
        self.contents[path], self._artifacts[path] = tarball.contents, tarball.artifact
        node.manifests.append(tarball.contents.manifest)
        if node.has_shrinkwrap:
            self._nodes |= tree.read_lock(tarball.shrinkwrap, f"{node.label}: {_SHRINKWRAP}", path)
        for below, contents in tarball.bundles.items():
            name, version = (text_field(contents.manifest, key) for key in ("name", "version"))
            self._nodes[join(path, below)] = Node(name, version, is_bundled=True)
            self.contents[join(path, below)] = contents
            node.bundles.append(join(path, below))

    def _check_sources(self, path: str) -> None:
        node = self._nodes[path]
        for dependency in node.dependencies:
            if not dependency.in_registry():
                raise tree.from_elsewhere(self._label(path), *dependency[:2])
        if node.elsewhere:
            raise tree.from_elsewhere(self._subject, node.name, node.elsewhere)

    def _check_dependencies(self, path: str) -> None:
        """Check what npm did not choose: the work of a lock file, a shrinkwrap or a bundle."""
        node = self._nodes[path]
        for dependency in node.dependencies:
            target = tree.find(self._nodes, path, dependency.name)
            if target is None:
                is_met = dependency.kind != "required"
            else:
                # Deeper in a lock file, its author's `overrides` may overrule a range.
                is_checked = not path or node.has_shrinkwrap or self._nodes[target].is_bundled
                is_met = not is_checked or _satisfies(self._nodes[target], dependency)
            if not is_met:
                wanted = f"{dependency.name}@{dependency.specifier[:80]}"
                cause = f"needs {wanted}, which its lock file or bundle does not give it"
                fix = "Ask its author to run `npm install` and publish the result."
                raise UnsealableError(self._label(path), cause, fix)

    def _label(self, path: str) -> str:
        return self._nodes[path].label if path else self._subject

    def _packages(self, paths: list[str], needed: dict[str, set[str]]) -> tuple[LockedPackage, ...]:
        """Join the folders that hold the same bytes on the same platforms."""
        folders = defaultdict(list)
        for path in paths:
            node, contents = self._nodes[path], self.contents[path]
            platforms = tuple(name for name in needed if path in needed[name])
            package = LockedPackage(
                name=node.name,
                version=node.version,
                artifacts=() if node.is_bundled else (self._artifacts[path],),
                license=contents.license,
                has_install_script=contents.has_install_script,
                has_native_code=contents.has_native_code,
                platforms=platforms if len(platforms) < len(needed) else (),
            )
            folders[package].append(path)
        packages = (replace(package, paths=tuple(own)) for package, own in folders.items())
        return tuple(sorted(packages, key=lambda one: (one.name, one.version, one.paths)))


def check_scripts(subject: str, contents: Contents) -> None:
    if contents.needed_script:
        cause = f"needs its install script ({contents.needed_script[:120]}), and sealing runs none"
        raise UnsealableError(subject, cause, "Ask its author to publish it ready to run.")


def _key(node: Node) -> tuple[str, str]:
    return node.label, node.integrity


def _plain(version: str) -> str:
    """Drop what npm drops from a version when it publishes one."""
    return version.lstrip("=v").partition("+")[0].replace("-", "")


def _satisfies(node: Node, dependency: Dependency) -> bool:
    package, wanted = dependency.in_registry() or ("", "")
    is_open = wanted == "*" or not npm_ranges.is_valid(wanted)  # A tag may be any version.
    return node.name == package and (is_open or bool(npm_ranges.satisfying([node.version], wanted)))
