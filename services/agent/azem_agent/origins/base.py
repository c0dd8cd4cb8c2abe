"""What every origin offers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import msgspec

from azem_core.errors import NotFoundError, VerificationError
from azem_core.names import PluginId
from azem_core.protocol import ScanResult
from azem_core.search import Topic
from azem_core.versions import VersionRanges


class ExpiredError(VerificationError):
    """A catalog's signed metadata has expired. What was installed under it is still good."""


class Provenance(msgspec.Struct, frozen=True):
    """An origin as a receipt or a lock file records it."""

    kind: Literal["mirror", "marketplace", "codex", "local"]
    location: str
    # What stays the same when the origin moves: for a mirror, its root fingerprint.
    identity: str


class Release(msgspec.Struct, frozen=True, omit_defaults=True):
    """Enough to get the same package again."""

    version: str
    digest: str  # "" until the origin has packaged it.
    repository: str = ""
    commit: str = ""
    # For a marketplace added directly: its own commit, which holds the entry.
    catalog_commit: str = ""
    sealed: bool = False  # A mirror's signed catalog says that it wrote the package's lock.


class Offer(NamedTuple):
    id: PluginId
    release: Release
    origin: "Source"
    description: str = ""
    dependencies: tuple[str, ...] = ()
    scan_results: tuple[ScanResult, ...] = ()
    dependency_ranges: VersionRanges = ()
    # In place of a release: asks a marketplace for the highest that is tagged in these ranges.
    within: tuple[str, ...] = ()


class Source(ABC):
    """What installing needs of an origin."""

    provenance: Provenance

    def resolve(self, offer: Offer) -> Offer:
        """Fill in the digest, and all else that only the package tells. This may fetch.

        An offer that has a digest is returned as it is. Several threads may call this at once.
        """
        return offer

    def resolve_offline(self, offer: Offer) -> Offer:
        """Like `resolve`, as far as that goes without the network. The digest may stay unknown."""
        return self.resolve(offer)

    @abstractmethod
    def download(self, offer: Offer) -> bytes:
        """Return a resolved offer's zip. Several threads may call this at once."""

    def download_to(self, offer: Offer, file: BinaryIO, older: Path | None = None) -> None:
        """Write the same zip into an empty, seekable file.

        `older` is the zip of another release, which may save fetching what the two share.
        """
        file.write(self.download(offer))

    def download_artifact(
        self, offer: Offer, name: str, sha256: str, length: int, file: BinaryIO
    ) -> None:
        """Write a sealed release's verified file into `file`. Several threads may call this."""
        raise NotFoundError(str(offer.id), "is not from a mirror", "Install it again.")


class Origin(Source):
    """A source with catalogs: the mirror, or one marketplace added directly."""

    @property
    @abstractmethod
    def marketplaces(self) -> set[str]:
        """The names that it owns in this home."""

    @property
    @abstractmethod
    def checked_at(self) -> datetime:
        """When the catalogs were last known to be current."""

    @property
    @abstractmethod
    def is_due(self) -> bool:
        """Whether a command that only reads the catalogs should refresh them first."""

    @abstractmethod
    def refresh(self) -> list[str]:
        """Bring the catalogs up to date and name those that changed. A failure changes nothing."""

    @abstractmethod
    def offers(self) -> list[Offer]:
        """List each plugin's current release from the catalogs at hand, without the network."""

    def topics(self) -> Mapping[PluginId, tuple[Topic, ...]]:
        """Say what else a search finds each plugin by, without the network."""
        return {}

    @abstractmethod
    def renames(self, marketplace: str) -> Mapping[str, str | None]:
        """Map former names to the next ones, or to None for a plugin that was withdrawn."""

    def check_entry(self, plugin: PluginId) -> None:
        """Raise what keeps an entry of the catalog from being offered. A mirror lists none."""

    def history(self, current: Offer) -> list[Offer]:
        """List the releases of a plugin that are on offer, the newest first. No I/O."""
        return [current]

    @abstractmethod
    def recall(self, plugin: PluginId, release: Release) -> Offer:
        """Offer a recorded release again, without I/O; `download` does any fetching.

        Raises NotFoundError where the origin knows already that it no longer vouches for it.
        """

    @abstractmethod
    def close(self) -> None: ...
