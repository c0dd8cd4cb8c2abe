"""All of a home's origins as one index: refreshing them, and what they offer together."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from azem_agent.origins.base import ExpiredError, Offer, Origin, Provenance, Release, Source
from azem_agent.parallel import in_parallel
from azem_core.errors import AzemError, ConflictError, NotFoundError, UnreachableError
from azem_core.names import PluginId
from azem_core.search import Topic

_NO_ORIGIN = (
    "Run `azem-agent connect URL`, as the mirror's Set up page shows, "
    "or `azem-agent marketplace add SOURCE`."
)


class Stale(NamedTuple):
    """Catalogs that could not be refreshed, and are used as they were last verified."""

    checked_at: datetime | None  # None when there is no catalog to go on with.
    error: AzemError


class Refreshed(NamedTuple):
    location: str
    changed: list[str]
    stale: Stale | None = None
    is_mirror: bool = False


class Offered:
    """What the origins offered when their catalogs were read. Its methods do no I/O."""

    def __init__(self, origins: Sequence[Origin] = ()) -> None:
        self.origins = origins
        # A name that a mirror starts to use stays with the marketplace that the user added.
        by_claim = sorted(origins, key=lambda origin: not is_mirror(origin))
        self.owners = {name: origin for origin in by_claim for name in origin.marketplaces}
        self.current: dict[PluginId, Offer] = {}
        self.renames: dict[str, Mapping[str, str | None]] = {}

    def latest_id(self, plugin: PluginId) -> PluginId | None:
        """Follow renames, once the new name is on offer. None if the plugin was withdrawn."""
        name = _last_name(plugin.name, self.renames.get(plugin.marketplace, {}))
        if name is None:
            return None
        renamed = plugin._replace(name=name)
        return renamed if renamed in self.current else plugin

    def successor(self, plugin: PluginId, origin: Provenance) -> Offer | None:
        """Return the current release of a plugin, by whatever name, if `origin` offers it."""
        offer = self.current.get(self.latest_id(plugin) or plugin)
        return offer if offer and offer.origin.provenance.identity == origin.identity else None

    def history(self, current: Offer) -> list[Offer]:
        owner = self.owners.get(current.id.marketplace)
        return owner.history(current) if owner else [current]

    def origin_of(self, plugin: PluginId, recorded: Provenance | None) -> Origin:
        """Find the origin that a receipt records. An upgrade never changes origin."""
        owner = self.owners.get(plugin.marketplace)
        if recorded is None:
            if owner and not is_mirror(owner):
                return owner
            cause = "is from a marketplace that this home lacks"
            raise NotFoundError(str(plugin), cause, _NO_ORIGIN)
        for origin in filter(None, (owner, *filter(is_mirror, self.origins))):
            if origin.provenance.identity == recorded.identity:
                return origin
        cause = f"is from {recorded.location}, which this home no longer uses"
        raise NotFoundError(str(plugin), cause, "Add that again, or uninstall the plugin.")

    def recorded(self, plugin: PluginId, release: Release, origin: Provenance) -> Offer:
        """Offer a release that a receipt names. While it is cached, its origin is not needed."""
        if origin.kind == "mirror" and not release.sealed:
            with suppress(AzemError):  # Release 0.1.0 left the mark out of its receipts.
                listed = self.origin_of(plugin, origin).recall(plugin, release).release
                release = replace(release, sealed=listed.sealed)
        return Offer(plugin, release, _RecordedSource(self, origin))


class Index:
    def __init__(self, origins: list[Origin], unreadable: AzemError | None = None) -> None:
        """`unreadable` says why some of the home's origins could not even be listed."""
        self.origins = origins
        self.refreshed: list[Refreshed] = []
        self._unreadable = unreadable
        self._stale: dict[Origin, Stale] = {}
        self._offered: Offered | None = None

    @property
    def offered(self) -> Offered:
        """What `read_catalogs` found. Until that is called, the origins with no offers."""
        return self._offered or Offered(self.origins)

    @property
    def stale(self) -> list[Stale]:
        lost = [Stale(None, self._unreadable)] if self._unreadable else []
        return [*lost, *self._stale.values()]

    def is_stale(self, origin: Source) -> bool:
        return origin in self._stale

    def refresh(self, chosen: Callable[[Origin], bool] = lambda origin: origin.is_due) -> None:
        self.refreshed += in_parallel(self._refresh, [*filter(chosen, self.origins)])

    def read_catalogs(self) -> Offered:
        """Read the stored catalogs. One that cannot be read goes stale, and offers nothing."""
        offered = self._offered = Offered(self.origins)
        for origin in self.origins:
            try:
                listed = origin.offers()
                own = [offer for offer in listed if offered.owners[offer.id.marketplace] is origin]
                marketplaces = {offer.id.marketplace for offer in own}
                offered.renames |= {name: origin.renames(name) for name in marketplaces}
            except AzemError as error:
                self._stale.setdefault(origin, Stale(origin.checked_at, error))
            else:
                offered.current |= {offer.id: offer for offer in own}
        offered.current = dict(sorted(offered.current.items()))
        return offered

    def read_topics(self) -> dict[PluginId, tuple[Topic, ...]]:
        """Index the stored catalogs for a search. `read_catalogs` reports an unreadable one."""
        owners = self.offered.owners
        topics: dict[PluginId, tuple[Topic, ...]] = {}
        for origin in self.origins:
            with suppress(AzemError):
                found = origin.topics().items()
                topics |= {key: value for key, value in found if owners[key.marketplace] is origin}
        return topics

    def require_an_origin(self) -> None:
        if not self.origins:
            raise self._unreadable or NotFoundError(
                "this home", "is not connected to a mirror or marketplace", _NO_ORIGIN
            )

    def warnings(self) -> list[AzemError]:
        owners = self.offered.owners
        return [*filter(None, [self._unreadable])] + [
            ConflictError(
                name,
                f"is also a marketplace of {origin.provenance.location}, which is ignored",
                f"To use that one, run `azem-agent marketplace remove {name}`.",
            )
            for origin in self.origins
            for name in sorted(origin.marketplaces)
            if owners[name] is not origin
        ]

    def close(self) -> None:
        for origin in self.origins:
            origin.close()

    def _refresh(self, origin: Origin) -> Refreshed:
        """An origin that is away goes stale. A mirror that fails verification stops the command."""
        location = origin.provenance.location
        try:
            return Refreshed(location, origin.refresh(), None, is_mirror(origin))
        except AzemError as error:
            if is_mirror(origin) and not isinstance(error, UnreachableError | ExpiredError):
                raise
            self._stale[origin] = Stale(origin.checked_at, error)
            return Refreshed(location, [], self._stale[origin], is_mirror(origin))


class _RecordedSource(Source):
    def __init__(self, offered: Offered, provenance: Provenance) -> None:
        self._offered = offered
        self.provenance = provenance

    def download(self, offer: Offer) -> bytes:
        recalled = self._recall(offer)
        return recalled.origin.download(recalled)

    def download_to(self, offer: Offer, file: BinaryIO, older: Path | None = None) -> None:
        recalled = self._recall(offer)
        recalled.origin.download_to(recalled, file, older)

    def _recall(self, offer: Offer) -> Offer:
        if self.provenance.kind in ("local", "codex"):
            cause = f"{offer.release.version} is no longer in the download cache"
            raise NotFoundError(str(offer.id), cause, "Install or import the plugin again.")
        return self._offered.origin_of(offer.id, self.provenance).recall(offer.id, offer.release)

    def download_artifact(
        self, offer: Offer, name: str, sha256: str, length: int, file: BinaryIO
    ) -> None:
        origin = self._offered.origin_of(offer.id, self.provenance)
        origin.download_artifact(offer, name, sha256, length, file)


def is_mirror(origin: Source) -> bool:
    return origin.provenance.kind == "mirror"


def _last_name(name: str, renames: Mapping[str, str | None]) -> str | None:
    """Follow a chain of renames to its end: None for a withdrawal, `name` itself for a circle."""
    seen: set[str | None] = {name}
    latest: str | None = name
    while latest is not None and latest in renames:
        latest = renames[latest]
        if latest in seen:
            return name
        seen.add(latest)
    return latest
