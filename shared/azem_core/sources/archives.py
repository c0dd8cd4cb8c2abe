"""Plugins that come as one download: an archive, or an npm package's tarball."""

from azem_core import limits
from azem_core.errors import InvalidError
from azem_core.sources.addresses import parse_address
from azem_core.sources.downloads import Downloads, verify
from azem_core.sources.entries import ArchiveSource, NpmSource
from azem_core.sources.npm_metadata import decode_metadata
from azem_core.trees import File, MemoryTree, Tree
from azem_core.trees.archives import read_tarball, read_zip, without_wrapper

_METADATA_BYTES = 64 * limits.MIB
_ABBREVIATED = "application/vnd.npm.install-v1+json, application/json;q=0.8"


class Archives:
    def __init__(self, downloads: Downloads) -> None:
        self.downloads = downloads

    def identify(self, source: NpmSource | ArchiveSource) -> str:
        """Identify an archive's bytes, downloading them only when no hash is stated."""
        archive = self._archive(source)
        return archive.integrity or self._download(archive).sha256

    def unpack(self, source: NpmSource | ArchiveSource) -> Tree:
        archive = self._archive(source)
        subject = str(parse_address(archive.url))
        file = self._download(archive)
        if archive.integrity:
            verify(file, archive.integrity, subject)
        if file.head.startswith(b"PK"):
            files = read_zip(file.open(), subject)
        elif file.head.startswith(b"\x1f\x8b"):
            files = read_tarball(file.open(), subject)
        else:
            raise InvalidError(subject, "is not a zip or a gzipped tar", "Link to the file itself.")
        return MemoryTree(without_wrapper(files))

    def _archive(self, source: NpmSource | ArchiveSource) -> ArchiveSource:
        return _find_tarball(source, self.downloads) if isinstance(source, NpmSource) else source

    def _download(self, archive: ArchiveSource) -> File:
        return self.downloads.get_file(archive.url, limits.ARCHIVE_BYTES)


def _find_tarball(source: NpmSource, downloads: Downloads) -> ArchiveSource:
    url = source.package_url
    metadata = decode_metadata(downloads.get(url, _METADATA_BYTES, _ABBREVIATED), url)
    return metadata.tarball(metadata.choose(source.package, source.version), url)
