"""SQL on releases. Only `add`, `decide`, `revoke`, `reinstate` and `drop` set a state."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from azem_core.documents import JsonObject
from azem_core.sealing.lock import Lock
from azem_core.search import Document, Topic, kind_name
from azem_core.versions import VersionRanges
from azem_core.vetting.model import Capability, Finding
from azem_mirror.schemas import ReleaseState
from azem_mirror.store import audit, decisions, publications, revocations
from azem_mirror.store.audit import Actor
from azem_mirror.store.decisions import NewDecision, ReleaseKey
from azem_mirror.store.tables import damaged_blobs, releases, sealed_packages

_MOST_NAMES_IN_A_QUERY = 500
_ID = releases.c.plugin + "@" + releases.c.marketplace
_APPROVED = releases.c.state == "approved"
_PENDING = releases.c.state == "pending"
HAS_PACKAGE = releases.c.dropped_from == ""
WAS_APPROVED = _APPROVED | (
    (releases.c.state == "superseded") & (releases.c.dropped_from == "approved")
)
_DEPENDENCIES = sa.cast(releases.c.dependencies, sa.Text)
_NEWEST_FIRST = (releases.c.marketplace, releases.c.plugin, releases.c.sequence.desc())
_UPDATE_ONE = releases.update().filter_by(
    marketplace=sa.bindparam("of"), plugin=sa.bindparam("name"), sequence=sa.bindparam("number")
)


class Identified:
    """Gives a struct with these three columns a release's id and key."""

    __slots__ = ()
    marketplace: str
    plugin: str
    sequence: int

    @property
    def id(self) -> str:
        return f"{self.plugin}@{self.marketplace}"

    @property
    def key(self) -> ReleaseKey:
        return self.marketplace, self.plugin, self.sequence


class _Package(msgspec.Struct, frozen=True, array_like=True):
    plugin: str
    version: str
    digest: str
    zip_sha256: str
    zip_length: int
    description: str
    license: str
    icon: str
    repository: str
    commit: str
    dependencies: list[str]


class NewRelease(_Package, frozen=True):
    """A package that intake has built and vetted."""

    components: dict[str, list[str]]
    findings: Sequence[Finding]
    capabilities: Sequence[Capability]
    vetted_with: int
    files_digest: str
    license_inherited: bool
    repository_license: str
    entry: JsonObject
    origins: dict[str, str]
    dependency_ranges: VersionRanges
    topics: Sequence[Topic] = ()
    lock: Lock | None = None  # Set if it was packaged under `seal`.


class StoredRelease(_Package, Identified, frozen=True):
    """The small columns. Each subclass adds large ones, so a query reads only what it needs."""

    marketplace: str
    sequence: int
    state: ReleaseState
    first_seen: float
    decided_at: float | None
    decided_by: str
    reason: str
    scanned_with: str
    dropped_from: str

    @property
    def was_approved(self) -> bool:
        """Whether its approval stands, even if retention has dropped its package."""
        return was_approved(self.state, self.dropped_from)


class VettedRelease(StoredRelease, frozen=True):
    components: dict[str, list[str]]
    scan_findings: list[Finding]
    findings: list[Finding]
    vetted_with: int
    vetting_error: str
    files_digest: str
    license_inherited: bool
    compared_with: str | None
    unshown: str
    lock: Lock | None


class FullRelease(VettedRelease, frozen=True):
    capabilities: list[Capability]


class SearchedRelease(StoredRelease, frozen=True):
    components: dict[str, list[str]]
    topics: tuple[Topic, ...] | None

    def document(self) -> Document:
        """Until it has been vetted again, only its components' names are known."""
        named = (
            Topic(kind_name(kind), name)
            for kind, names in self.components.items()
            for name in names
        )
        return Document(self.id, self.description, self.topics or tuple(named))


class _Restorable(StoredRelease, frozen=True):
    before_revocation: dict[str, Any]


class StateChange(NamedTuple):
    plugin: str
    sequence: int
    state: ReleaseState
    reason: str


class StateCount(NamedTuple):
    releases: int = 0
    plugins: int = 0
    oldest_seen_at: float = 0


_Shape = TypeVar("_Shape", bound=StoredRelease)


def was_approved(state: str, dropped_from: str) -> bool:
    return state == "approved" or (state, dropped_from) == ("superseded", "approved")


def add(db: sa.Connection, marketplace: str, new: Sequence[NewRelease], actor: Actor) -> None:
    """Add each as its plugin's next release: pending, or revoked if its digest is."""
    if not new:
        return
    highest = (
        sa.select(releases.c.plugin, sa.func.max(releases.c.sequence))
        .where(releases.c.marketplace == marketplace)
        .where(releases.c.plugin.in_([release.plugin for release in new]))
        .group_by(releases.c.plugin)
    )
    last = dict(db.execute(highest).all())
    rows = [
        msgspec.structs.asdict(release) | {"sequence": last.get(release.plugin, 0) + 1}
        for release in new
    ]
    shared = {"marketplace": marketplace, "state": "pending", "first_seen": time.time()}
    db.execute(releases.insert().values(shared), rows)
    for row in rows:
        if row["lock"]:
            index_lock(db, (marketplace, row["plugin"], row["sequence"]), row["lock"])
    audited = ("sequence", "version", "digest", "repository", "commit")
    events = (
        (f"{row['plugin']}@{marketplace}", {key: row[key] for key in audited}) for row in rows
    )
    audit.record_each(db, actor, "release.stage", events)
    for digest, line in revocations.in_force(db, [release.digest for release in new]).items():
        details = {"digest": digest, "reason": line.reason}
        found = with_digest(db, StoredRelease, digest)
        arrived = [release for release in found if release.state != "revoked"]
        revoke(db, arrived, audit.MIRROR, line.reason)
        for release in arrived:
            audit.record(db, audit.MIRROR, "release.revoke", release.id, **details)


def decide(
    db: sa.Connection, marketplace: str, changes: Sequence[StateChange], actor: Actor
) -> None:
    """Write approvals and rejections, and what they supersede, in one statement."""
    if not changes:
        return
    rows = [
        {"of": marketplace, "name": plugin, "number": sequence, "state": state, "reason": reason}
        for plugin, sequence, state, reason in changes
    ]
    decided = {"decided_at": time.time(), "decided_by": actor.name, "approved_findings": None}
    db.execute(_UPDATE_ONE.values(decided), rows)
    if any(change.state == "approved" for change in changes):
        publications.mark_changed(db, marketplace)


def revoke(db: sa.Connection, found: Sequence[StoredRelease], actor: Actor, reason: str) -> None:
    """Revoke releases, and keep with each the state and the decision that it had."""
    values = {
        "state": "revoked",
        "decided_at": time.time(),
        "decided_by": actor.name,
        "reason": reason,
    }
    before = [{name: getattr(release, name) for name in values} for release in found]
    _set_states(db, found, [values | {"before_revocation": old} for old in before])
    made = [NewDecision(release.key, release.digest, "revoke", reason) for release in found]
    decisions.append(db, actor, made)


def reinstate(db: sa.Connection, digest: str) -> None:
    """Give a digest's releases back the state and the decision that they had."""
    revoked = with_digest(db, _Restorable, digest)
    restored = [release.before_revocation | {"before_revocation": None} for release in revoked]
    _set_states(db, revoked, restored)
    # Nothing stays pending below an approved release, whichever of them has come back.
    for release in revoked:
        plugin = _matching(marketplace=release.marketplace, plugin=release.plugin)
        highest = db.scalar(sa.select(sa.func.max(releases.c.sequence)).where(*plugin, _APPROVED))
        passed = releases.update().where(*plugin, _PENDING, releases.c.sequence < (highest or 0))
        db.execute(passed.values(state="superseded"))


def drop(db: sa.Connection, found: Sequence[StoredRelease]) -> None:
    """Give up releases' packages. Each keeps its row, as superseded."""
    _set_states(db, found, [{"state": "superseded", "dropped_from": old.state} for old in found])


def replace_zip(db: sa.Connection, old_sha256: str, sha256: str, length: int) -> None:
    update = releases.update().filter_by(zip_sha256=old_sha256)
    update = update.values(zip_sha256=sha256, zip_length=length).returning(releases.c.marketplace)
    publications.mark_changed(db, *db.scalars(update))


def find(
    db: sa.Connection,
    shape: type[_Shape],
    *,
    marketplace: str | None = None,
    plugin: str | None = None,
    state: ReleaseState | None = None,
) -> list[_Shape]:
    """Return the releases that fit every filter, by marketplace and plugin, the newest first."""
    conditions = _matching(marketplace=marketplace, plugin=plugin, state=state)
    return read_as(db, shape, releases.select().where(*conditions).order_by(*_NEWEST_FIRST))


def with_digest(db: sa.Connection, shape: type[_Shape], digest: str) -> list[_Shape]:
    """Return a digest's releases. Those whose package is stored come first."""
    rows = db.execute(_select_by_digest(shape.__struct_fields__), {"digest": digest})
    return [msgspec.convert(tuple(row), shape) for row in rows]


def histories(
    db: sa.Connection, marketplace: str, plugins: Collection[str] | None
) -> list[VettedRelease]:
    """Return every release of at least these plugins, or by default of those with one pending."""
    ours = releases.c.marketplace == marketplace
    query = releases.select().where(ours).order_by(*_NEWEST_FIRST)
    if plugins is None:
        query = query.where(
            releases.c.plugin.in_(sa.select(releases.c.plugin).where(ours, _PENDING))
        )
    elif len(plugins) <= _MOST_NAMES_IN_A_QUERY:
        query = query.where(releases.c.plugin.in_(plugins))
    return read_as(db, VettedRelease, query)


def capabilities(db: sa.Connection, marketplace: str, plugin: str, number: int) -> list[Capability]:
    key = _matching(marketplace=marketplace, plugin=plugin, sequence=number)
    stored = db.execute(sa.select(releases.c.capabilities).where(*key)).scalar_one()
    return msgspec.convert(stored, list[Capability])


def current(db: sa.Connection, plugins: Collection[str]) -> list[FullRelease]:
    """Return the newest approved release of each plugin with one of these names."""
    return read_as(db, FullRelease, newest(_APPROVED, releases.c.plugin.in_(plugins)))


def with_damaged_zip(db: sa.Connection, marketplace: str) -> list[StoredRelease]:
    """Return one release for each zip that was found damaged or missing."""
    is_damaged = releases.c.zip_sha256.in_(sa.select(damaged_blobs.c.sha256))
    query = releases.select().filter_by(marketplace=marketplace).where(is_damaged, HAS_PACKAGE)
    found = read_as(db, StoredRelease, query.order_by(*releases.primary_key))
    return list({release.zip_sha256: release for release in found}.values())


def latest_digests(db: sa.Connection, marketplace: str) -> dict[str, str]:
    query = sa.select(releases.c.plugin, releases.c.digest).filter_by(marketplace=marketplace)
    return dict(db.execute(query.order_by(releases.c.sequence)).all())


def revoked_plugins(db: sa.Connection) -> dict[str, frozenset[str]]:
    """Name each marketplace's plugins that were published, and have lost every approved release."""
    other = releases.alias()
    has_approved = sa.exists().where(
        other.c.marketplace == releases.c.marketplace,
        other.c.plugin == releases.c.plugin,
        other.c.state == "approved",
    )
    query = sa.select(releases.c.marketplace, releases.c.plugin, releases.c.before_revocation)
    found = defaultdict(set)
    for name, plugin, before in db.execute(query.filter_by(state="revoked").where(~has_approved)):
        if before["state"] == "approved":
            found[name].add(plugin)
    return {name: frozenset(plugins) for name, plugins in found.items()}


def zip_hashes(db: sa.Connection) -> set[str]:
    return set(db.scalars(sa.select(releases.c.zip_sha256).where(HAS_PACKAGE)))


def names(db: sa.Connection, *, with_marketplace: bool) -> Sequence[str]:
    return db.scalars(sa.select(_ID if with_marketplace else releases.c.plugin).distinct()).all()


def counts(db: sa.Connection, state: ReleaseState) -> dict[str, StateCount]:
    """Count the releases in a state, for each marketplace that has any."""
    plugins, oldest = releases.c.plugin.distinct(), sa.func.min(releases.c.first_seen)
    query = sa.select(releases.c.marketplace, sa.func.count(), sa.func.count(plugins), oldest)
    rows = db.execute(query.where(releases.c.state == state).group_by(releases.c.marketplace))
    return {name: StateCount(*figures) for name, *figures in rows}


def cooled_marker(db: sa.Connection, cooled_by: float) -> object:
    """Return a value that changes whenever a pending release leaves its cooldown."""
    query = sa.select(sa.func.count(), sa.func.max(releases.c.first_seen))
    return tuple(db.execute(query.where(_PENDING, releases.c.first_seen <= cooled_by)).one())


def marketplaces_with_unscanned(db: sa.Connection, scanners: str) -> list[str]:
    return _marketplaces_with(db, _PENDING, releases.c.scanned_with != scanners)


def mark_dependants(db: sa.Connection, marketplaces: Collection[str]) -> None:
    """Have the catalogs rebuilt whose plugins depend on one from these marketplaces."""
    mentions = (_DEPENDENCIES.contains(f'@{name}"', autoescape=True) for name in marketplaces)
    publications.mark_changed(db, *_marketplaces_with(db, _APPROVED, sa.or_(*mentions)))


def approved_with_qualified_dependencies(db: sa.Connection) -> list[StoredRelease]:
    return read_as(
        db, StoredRelease, releases.select().where(_APPROVED, _DEPENDENCIES.contains("@"))
    )


def index_lock(db: sa.Connection, key: ReleaseKey, lock: Lock) -> None:
    files = {
        (closure.ecosystem, package.name, package.version, sha256)
        for closure in lock.closures
        for package in closure.packages
        for sha256 in [artifact.sha256 for artifact in package.artifacts] or [""]
    }
    columns = sealed_packages.columns.keys()
    if rows := [dict(zip(columns, (*key, *file), strict=True)) for file in files]:
        db.execute(sealed_packages.insert(), rows)


def newest(*conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    """Select each plugin's newest release among those that meet the conditions."""
    plugin = (releases.c.marketplace, releases.c.plugin)
    highest = sa.select(*plugin, sa.func.max(releases.c.sequence)).where(*conditions)
    key = sa.tuple_(*plugin, releases.c.sequence)
    return releases.select().where(key.in_(highest.group_by(*plugin).correlate(None)))


def read_as(db: sa.Connection, shape: type[_Shape], query: sa.Select[Any]) -> list[_Shape]:
    rows = db.execute(query.with_only_columns(*releases.c[shape.__struct_fields__]))
    return [msgspec.convert(tuple(row), shape) for row in rows]


def _set_states(
    db: sa.Connection, found: Sequence[StoredRelease], values: Sequence[dict[str, Any]]
) -> None:
    rows, changed = [], set()
    for release, new in zip(found, values, strict=True):
        key = {"of": release.marketplace, "name": release.plugin, "number": release.sequence}
        rows.append(key | new)
        if "approved" in (release.state, new["state"]):
            changed.add(release.marketplace)
    if rows:
        db.execute(_UPDATE_ONE, rows)
        publications.mark_changed(db, *changed)


@cache  # Deciding on many releases runs it for each.
def _select_by_digest(columns: tuple[str, ...]) -> sa.Select[Any]:
    query = sa.select(*releases.c[columns]).where(releases.c.digest == sa.bindparam("digest"))
    return query.order_by(~HAS_PACKAGE, *releases.primary_key)


def _matching(**values: object) -> list[sa.ColumnElement[bool]]:
    return [releases.c[name] == value for name, value in values.items() if value is not None]


def _marketplaces_with(db: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[str]:
    return sorted(db.scalars(sa.select(releases.c.marketplace).where(*conditions).distinct()))
