"""The connected mirror, behind the `Origin` interface."""

import hashlib
import io
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from azem_agent.home.paths import Home
from azem_agent.origins.base import Offer, Origin, Provenance, Release
from azem_agent.origins.mirror import delta, update
from azem_agent.origins.mirror.client import MirrorClient
from azem_agent.origins.mirror.errors import MissingFileError, TokenError
from azem_agent.origins.mirror.last_report import load_last_report, mark_report_lost
from azem_agent.origins.mirror.lost_policies import send_lost
from azem_agent.origins.mirror.signed import SignedFile
from azem_agent.origins.mirror.state import MirrorConnection, marketplace_of, read_catalogs
from azem_agent.origins.policy import load_policy
from azem_core import protocol
from azem_core.errors import AzemError, ConflictError, NotFoundError, UnreachableError
from azem_core.names import PluginId
from azem_core.protocol import PublishedRelease
from azem_core.search import Topic


class MirrorOrigin(Origin):
    def __init__(self, home: Home, connection: MirrorConnection, token: str = "") -> None:
        """A `token` given here is used instead of the stored one, and is not stored."""
        self._home = home
        self._connection = connection
        self._token = token or connection.token
        self._failure: AzemError | None = None
        # Called once a refresh has stored new revocations, before it asks for any catalog.
        self.on_removals: Callable[[], None] = lambda: None
        self.provenance = Provenance("mirror", connection.state.url, connection.state.fingerprint)

    @property
    def account(self) -> str:
        """An id for this mirror and token that does not reveal the token."""
        return hashlib.sha256(f"{self.provenance.identity} {self._token}".encode()).hexdigest()[:16]

    @property
    def marketplaces(self) -> set[str]:
        return set(map(marketplace_of, self._connection.state.trusted.hashes)) - {""}

    @property
    def checked_at(self) -> datetime:
        return self._connection.state.checked_at

    @property
    def lapse_warning(self) -> str:
        """What to say if the last refresh found that the token's person has to sign in soon."""
        return self._client.lapse_warning

    @property
    def is_due(self) -> bool:
        return True  # It costs one small request, or two without ETags.

    def refresh(self) -> list[str]:
        def step(old: MirrorConnection | None) -> MirrorConnection:
            if old is None or old.state.url != self._client.url:
                cause = "was disconnected while this command ran"
                raise ConflictError(self._client.url, cause, "Run the command again.")
            return update.follow(self._home, self._client, old, self.on_removals)

        before = self._connection.state.trusted.hashes
        last = load_last_report(self._home)
        if last and last.sha256 and last.account == self.account:
            self._client.last_report = f"{last.agent}.{last.sha256}"
        try:
            self._connection = update.advance(self._home, self._connection, step)
        except TokenError as refusal:
            self._failure = self._explained(refusal)
            raise self._failure from None
        except AzemError as error:
            self._failure = error
            raise
        self._failure = None
        if self._client.is_report_wanted:
            mark_report_lost(self._home)
        send_lost(self._home, self._client, self._connection)
        for parsed in ("_catalogs", "_releases"):
            vars(self).pop(parsed, None)
        changed = before.items() ^ self._connection.state.trusted.hashes.items()
        return sorted({marketplace_of(target) for target, _ in changed} - {""})

    def take_revocations(self, watch: update.Watch) -> None:
        try:
            update.take_revocations(self._home, self._client, self._connection, watch)
        except TokenError as refusal:
            raise self._explained(refusal) from None

    def _explained(self, refusal: TokenError) -> AzemError:
        # Only a refusal needs the code for connecting and enrolling.
        from azem_agent.origins.mirror.enrolment import explain_refusal

        return explain_refusal(self._home, self._token, refusal)

    def offers(self) -> list[Offer]:
        # A mirror restored from a backup may list again a release that this home saw revoked.
        revoked = load_policy(self._home).revoked()
        offers = []
        for plugin, listed in self._releases.items():
            allowed = (release for release in listed if release.digest not in revoked)
            offers.append(self._offer(plugin, next(allowed, listed[0])))
        return offers

    def topics(self) -> Mapping[PluginId, tuple[Topic, ...]]:
        return {
            PluginId(plugin.name, marketplace): plugin.topics
            for marketplace, catalog in self._catalogs.items()
            for plugin in catalog.plugins
        }

    def renames(self, marketplace: str) -> Mapping[str, str | None]:
        return self._catalogs[marketplace].renames if marketplace in self._catalogs else {}

    def history(self, current: Offer) -> list[Offer]:
        return [self._offer(current.id, release) for release in self._releases[current.id]]

    def recall(self, plugin: PluginId, release: Release) -> Offer:
        return self._offer(plugin, self._published(plugin, release.digest))

    def download(self, offer: Offer) -> bytes:
        buffer = io.BytesIO()
        self.download_to(offer, buffer)
        return buffer.getvalue()

    def download_to(self, offer: Offer, file: BinaryIO, older: Path | None = None) -> None:
        """Write a release's verified zip into an empty, seekable file.

        `older` is the zip of another release of the plugin, whose unchanged files are then not
        downloaded. It need not exist or be intact.
        """
        listed = self._vouched_for(offer).zip
        path = protocol.package_path(listed.sha256)
        signed = SignedFile(path, listed.sha256, listed.length, f"the zip of {offer.id}")
        with self._expecting(signed.subject):
            if older is None or not delta.assemble(self._client, signed, older, file):
                self._client.save(signed, file)

    def download_artifact(
        self, offer: Offer, name: str, sha256: str, length: int, file: BinaryIO
    ) -> None:
        self._vouched_for(offer)
        subject = f"the sealed file {name} of {offer.id}"
        signed = SignedFile(protocol.artifact_path(sha256), sha256, length, subject)
        with self._expecting(subject):
            self._client.save(signed, file)

    def _vouched_for(self, offer: Offer) -> PublishedRelease:
        # A stale catalog vouches only for what was downloaded while it was current.
        if failure := self._failure:
            cause = f"is not in the download cache, and {failure.subject} {failure.cause}"
            raise UnreachableError(str(offer.id), cause, failure.fix)
        if datetime.now(UTC) >= self._connection.state.trusted.expires_at:
            cause = "is not in the download cache, and the mirror's catalogs have expired"
            raise UnreachableError(str(offer.id), cause, "Run `azem-agent sync`.")
        return self._published(offer.id, offer.release.digest)

    @contextmanager
    def _expecting(self, subject: str) -> Iterator[None]:
        """Explain the absence of a file that the catalog lists."""
        try:
            yield
        except MissingFileError:
            raise NotFoundError(
                subject,
                f"is in the catalog, but {self._client.url} does not serve it",
                "Try again, then tell the mirror's operator.",
            ) from None

    def report(self, inventory: bytes) -> bool:
        """Returns False for a static copy, which takes no report."""
        return self._client.post(protocol.INVENTORY_PATH, inventory)

    def close(self) -> None:
        if "_client" in vars(self):
            self._client.close()

    def _offer(self, plugin: PluginId, published: PublishedRelease) -> Offer:
        source = (published.repository, published.commit)
        release = Release(published.version, published.digest, *source, sealed=published.sealed)
        details = (published.description, published.dependencies, published.scan_results)
        return Offer(plugin, release, self, *details, dependency_ranges=published.dependency_ranges)

    def _published(self, plugin: PluginId, digest: str) -> PublishedRelease:
        for release in self._releases.get(plugin, ()):
            if release.digest == digest:
                return release
        raise NotFoundError(
            str(plugin),
            f"has no approved release {digest} at {self.provenance.location}",
            "Ask the mirror's operator, or install the current release.",
        )

    @cached_property
    def _catalogs(self) -> dict[str, protocol.PublishedCatalog]:
        return read_catalogs(self._connection.targets, self._connection.state.url)

    @cached_property
    def _releases(self) -> dict[PluginId, tuple[PublishedRelease, ...]]:
        return {
            PluginId(plugin.name, marketplace): plugin.releases
            for marketplace, catalog in self._catalogs.items()
            for plugin in catalog.plugins
        }

    @cached_property
    def _client(self) -> MirrorClient:
        on_demand = not self._connection.token
        return MirrorClient(self._connection.state.url, self._token, on_demand)
