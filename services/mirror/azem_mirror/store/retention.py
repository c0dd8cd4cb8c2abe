"""The queries that retention decides by."""

from collections import defaultdict

import sqlalchemy as sa

from azem_core.versions import VersionRanges
from azem_mirror.store import releases
from azem_mirror.store.releases import StoredRelease
from azem_mirror.store.tables import audit as events
from azem_mirror.store.tables import holdings


class RetainedRelease(StoredRelease, frozen=True):
    files_digest: str
    dependency_ranges: VersionRanges | None


def histories(db: sa.Connection) -> list[list[RetainedRelease]]:
    """Return the releases of each plugin, newest first."""
    by_id = defaultdict(list)
    for release in releases.find(db, RetainedRelease):
        by_id[release.id].append(release)
    return list(by_id.values())


def held_digests(db: sa.Connection) -> set[str]:
    """Return what machines hold, going by their last reports, however old."""
    return set(filter(None, db.scalars(sa.select(holdings.c.digest).distinct())))


def held_versions(db: sa.Connection) -> set[tuple[str, str]]:
    """Return the name and version of each copy that was reported without a digest."""
    query = sa.select(holdings.c.plugin_id, holdings.c.version).where(holdings.c.digest.is_(None))
    found = db.execute(query.distinct())
    return {(plugin_id.partition("@")[0].lower(), version) for plugin_id, version in found}


def inventory_changed_at(db: sa.Connection) -> float:
    mentions = sa.cast(events.c.details, sa.Text).contains('"fleet.inventory"')
    query = sa.select(sa.func.max(events.c.at)).where(events.c.action == "policy.change", mentions)
    return db.scalar(query) or 0
