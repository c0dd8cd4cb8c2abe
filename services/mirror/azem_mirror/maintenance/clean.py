"""Removes the blobs and the clones that nothing refers to.

A sync stores a blob before the row that names it, and may store one that has lain unused for
years, so no age makes a blob safe to remove. Instead a sync reserves each blob before storing it,
and each batch is checked and removed under the write lock, which a reservation needs too.
"""

import time

import msgspec

from azem_mirror.config import MirrorConfig
from azem_mirror.intake import clones
from azem_mirror.maintenance.references import needed_blobs
from azem_mirror.store import Store, audit, damage
from azem_mirror.store.blobs import StoredBlob
from azem_mirror.store.maintenance import removing_blobs

_BLOBS_PER_LOCK = 100
_CLOCK_SKEW_SECONDS = 3600


class DroppedRelease(msgspec.Struct):
    id: str
    version: str
    digest: str
    sequence: int
    zip_length: int


class Cleaned(msgspec.Struct):
    blobs: int = 0
    bytes: int = 0
    clones: int = 0
    # What made it stop before the end, or "".
    stopped_by: str = ""
    # Their blobs go in a later run, once no catalog in use lists them.
    releases: list[DroppedRelease] = []
    # Why [retention] drops nothing for now, or "".
    retention_paused: str = ""


def clean(store: Store, config: MirrorConfig, *, dry_run: bool = False) -> Cleaned:
    stored = store.blobs.list_all()
    with store.read() as db:
        needed = needed_blobs(db)
        # Older blobs are a lost database's, and may be all that is left of its packages.
        oldest = (audit.first_event_at(db) or time.time()) - _CLOCK_SKEW_SECONDS
    unused = [blob for blob in stored if blob.sha256 not in needed and blob.stored_at >= oldest]
    if dry_run:
        size = sum(blob.size for blob in unused)
        return Cleaned(len(unused), size, len(clones.unused(store, config)))
    store.blobs.remove_partial()
    cleaned = Cleaned(clones=clones.remove_unused(store, config))
    while unused and not cleaned.stopped_by:
        batch, unused = unused[:_BLOBS_PER_LOCK], unused[_BLOBS_PER_LOCK:]
        _remove(store, config, batch, cleaned)
    return cleaned


def _remove(store: Store, config: MirrorConfig, batch: list[StoredBlob], cleaned: Cleaned) -> None:
    with store.write() as db, removing_blobs(db, config) as is_free:
        if not is_free:
            cleaned.stopped_by = "a backup or a check"
            return
        needed = needed_blobs(db)
        sizes = {blob.sha256: blob.size for blob in batch if blob.sha256 not in needed}
        if not sizes:
            return
        store.blobs.remove(sizes)
        damage.forget(db, sizes)
        size = sum(sizes.values())
        audit.record(db, audit.MIRROR, "blob.clean", "blobs", count=len(sizes), bytes=size)
    cleaned.blobs += len(sizes)
    cleaned.bytes += size
