"""Applies retention and cleans, for `clean` and on a schedule.

No request leads here, so there is no principal: the mirror acts on its own policy. The publish job
of a running mirror finds the changed catalogs.
"""

import time

import msgspec

from azem_mirror.config import MirrorConfig
from azem_mirror.log import log
from azem_mirror.maintenance import clean as unused
from azem_mirror.maintenance import retention
from azem_mirror.maintenance.clean import Cleaned, DroppedRelease
from azem_mirror.publish.rewinds import HighWaterMark
from azem_mirror.store import Store, audit, policy, releases
from azem_mirror.store.retention import RetainedRelease

_DAY_SECONDS = 86400
_HOUR_SECONDS = 3600
_FIRST_WAIT_SECONDS = 600


def clean(store: Store, config: MirrorConfig, *, dry_run: bool = False) -> Cleaned:
    """Drop the releases that are due, then remove the blobs and clones that nothing refers to."""
    # A rewind pauses retention, and a mirror that is stopped has not noticed one yet.
    HighWaterMark(store, config.data.high_water_mark).compare()
    with store.read() as db:
        due, why_paused = retention.due(db), retention.why_paused(db)
    if due and not dry_run:
        due = _drop_due(store)
    cleaned = unused.clean(store, config, dry_run=dry_run)
    cleaned.releases = msgspec.convert(due, list[DroppedRelease], from_attributes=True)
    cleaned.retention_paused = why_paused
    return cleaned


class DailyCleaning:
    """Cleans soon after a start, since a server may never live a day, and then once a day.

    Under retention it cleans once an hour.
    """

    def __init__(self, store: Store, config: MirrorConfig) -> None:
        self._store = store
        self._config = config
        self._due_at = self._first_at = time.time() + _FIRST_WAIT_SECONDS

    def tick(self) -> None:
        with self._store.read() as db:
            sooner = _DAY_SECONDS - _HOUR_SECONDS if policy.current(db).retention else 0
        wait = max(self._due_at - sooner, self._first_at) - time.time()
        if 0 < wait <= _DAY_SECONDS:  # Further off, the clock went back.
            return
        cleaned = clean(self._store, self._config)
        if not cleaned.stopped_by:
            self._due_at, self._first_at = time.time() + _DAY_SECONDS, 0
        if cleaned.retention_paused:
            log.warning("retention is paused", cause=cleaned.retention_paused)
        if cleaned.releases:
            log.info("dropped releases under retention", releases=len(cleaned.releases))
        if cleaned.blobs or cleaned.clones:
            log.info("cleaned", blobs=cleaned.blobs, bytes=cleaned.bytes, clones=cleaned.clones)


def _drop_due(store: Store) -> list[RetainedRelease]:
    """What is due is decided again under the write lock, which a machine's report needs too."""
    audited = ("sequence", "version", "digest", "state")
    with store.write() as db:
        due = retention.due(db)
        releases.drop(db, due)
        events = [(old.id, {key: getattr(old, key) for key in audited}) for old in due]
        audit.record_each(db, audit.MIRROR, "release.drop", events)
    return due
