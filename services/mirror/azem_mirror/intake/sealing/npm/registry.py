"""The operator's npm registry: versions under the cooldown, tarballs, and what npm is shown."""

import re
from datetime import datetime
from functools import partial

import msgspec

from azem_core import limits
from azem_core.documents import JsonObject, object_field, text_field
from azem_core.errors import InvalidError, NotFoundError, RefusedError
from azem_core.sources.downloads import verify
from azem_core.sources.entries import NpmSource
from azem_core.sources.npm_metadata import NpmMetadata, decode_metadata
from azem_core.trees import File
from azem_core.versions import is_range, is_within
from azem_mirror.intake.sealing.npm.tree import NAME, Dependency, Node, unbundled_dependencies_of
from azem_mirror.intake.sealing.resolver import Sealing

# Only the full metadata has times and `libc`. It is tens of MiB for the busiest packages.
_METADATA_BYTES = 128 * limits.MIB
# Where a range leaves a choice, a dependency that runs on this Node is preferred.
_OLDEST_NODE = "20.19.0"


class Registry:
    def __init__(self, sealing: Sealing) -> None:
        self._url = sealing.settings.npm_registry
        self._downloads = sealing.downloads
        self._before = sealing.published_before

    def choose(self, package: str, wanted: str) -> str:
        metadata = self._metadata(package)
        newest = metadata.choose(package, wanted)
        try:
            return metadata.choose(package, wanted, partial(self._is_due, metadata))
        except NotFoundError:
            raise _too_new(f"{package}@{newest}") from None

    def describe(self, package: str, version: str) -> Node:
        manifest = _manifest(self._listing(package, version), version)
        node = Node(package, version, unbundled_dependencies_of(manifest), [manifest])
        node.has_shrinkwrap = bool(manifest["_hasShrinkwrap"])
        return node

    def tarball(self, node: Node) -> File:
        """Download a package, and check it against the registry's hash and any lock file's."""
        metadata = self._listing(node.name, node.version)
        # Bytes that an author's lock file names by hash are older than that file.
        if not node.integrity and not self._is_due(metadata, node.version):
            raise _too_new(node.label)
        source = metadata.tarball(node.version, node.label)
        file = self._downloads.get_file(source.url, limits.ARTIFACT_BYTES)
        verify(file, source.integrity, node.label)
        if node.integrity:
            verify(file, node.integrity, f"{node.label}, as its lock file has it")
        return file

    def shown_to_npm(self, package: str, relay_url: str) -> bytes:
        """Write a package's metadata with only what choosing versions takes.

        npm is told of no repository, URL, file, bundle or shrinkwrap, so it opens none. Nor of
        engines and platforms, which would make its choice depend on the mirror's own machine.
        """
        metadata = self._metadata(package)
        versions, times = {}, {}
        for version, listed in metadata.versions.items():
            if self._before:  # To npm, a version without a time is old enough.
                times[version] = "1970-01-01" if self._is_due(metadata, version) else "9999-01-01"
            manifest = _manifest(metadata, version)
            is_avoided = listed.deprecated or _needs_newer_node(manifest)
            versions[version] = _dependency_fields(manifest) | {
                "name": package,
                "version": version,
                "deprecated": "avoided" if is_avoided else "",
                # Never fetched, but npm takes versions with one URL for the same.
                "dist": {"tarball": f"{relay_url}{package}/-/{version}.tgz"},
            }
        shown = {"name": package, "dist-tags": metadata.tags, "versions": versions, "time": times}
        return msgspec.json.encode(shown)

    def _listing(self, package: str, version: str) -> NpmMetadata:
        metadata = self._metadata(package)
        if version not in metadata.versions:
            cause = f"has no version {version[:80]} in the registry"
            raise NotFoundError(package, cause, "Check npm_registry in [seal].")
        return metadata

    def _metadata(self, package: str) -> NpmMetadata:
        if not re.fullmatch(NAME, package):
            raise InvalidError(repr(package[:214]), "is not an npm package's name", "Correct it.")
        url = NpmSource(self._url, package, "").package_url
        try:
            data = self._downloads.get(url, _METADATA_BYTES, "application/json")
        except NotFoundError:
            fix = "Check npm_registry and npm_token_env in [seal], or exclude the plugin."
            raise NotFoundError(package, f"is not in the registry ({url})", fix) from None
        metadata = decode_metadata(data, url)
        times = (_published(metadata, version) for version in metadata.versions)
        if self._before and metadata.versions and not any(times):
            cause = "has no publication times in the registry, so the cooldown cannot be kept"
            raise RefusedError(package, cause, "Use a registry that gives them.")
        return metadata

    def _is_due(self, metadata: NpmMetadata, version: str) -> bool:
        if self._before is None:
            return True
        published = _published(metadata, version)
        return published is not None and published <= self._before


def _published(metadata: NpmMetadata, version: str) -> datetime | None:
    try:
        published = datetime.fromisoformat(metadata.time[version])
    except (KeyError, TypeError, ValueError):
        return None
    return published if published.tzinfo else None


def _too_new(label: str) -> NotFoundError:
    fix = "It is sealed at the first sync after that."
    return NotFoundError(label, "has not passed the cooldown", fix)


def _manifest(metadata: NpmMetadata, version: str) -> JsonObject:
    manifest: JsonObject = msgspec.to_builtins(metadata.versions[version])
    return manifest


def _needs_newer_node(manifest: JsonObject) -> bool:
    wanted = text_field(object_field(manifest, "engines"), "node")
    return is_range(wanted) and not is_within(_OLDEST_NODE, wanted)


def _dependency_fields(manifest: JsonObject) -> JsonObject:
    kinds = {"required": "dependencies", "optional": "optionalDependencies"}
    fields: JsonObject = {key: {} for key in kinds.values()}
    if not manifest["_hasShrinkwrap"]:
        for dependency in unbundled_dependencies_of(manifest):
            if dependency.kind in kinds and dependency.in_registry():
                fields[kinds[dependency.kind]][dependency.name] = dependency.specifier
    fields["peerDependencies"] = {
        name: str(specifier)
        for name, specifier in object_field(manifest, "peerDependencies").items()
        if Dependency(name, str(specifier)).in_registry()
    }
    fields["peerDependenciesMeta"] = object_field(manifest, "peerDependenciesMeta")
    return fields
