"""Fills an empty store from a backup. No row and no key is written until all of it is verified."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import sqlalchemy as sa
from filelock import FileLock, Timeout

from azem_core.errors import ConflictError
from azem_mirror.config import DataFolder, MirrorConfig
from azem_mirror.disk import write_private
from azem_mirror.maintenance import key_files
from azem_mirror.maintenance.access import database_errors
from azem_mirror.maintenance.archive import BLOBS, KEYS, ROWS, BackupHeader, BackupReader
from azem_mirror.maintenance.references import KeptRelease, releases_by_blob
from azem_mirror.store import (
    Store,
    audit,
    bucket_owner,
    damage,
    dump,
    fleet,
    publications,
    rewinds,
    schema,
    sealing,
    syncs,
    tokens,
)
from azem_mirror.store.blobs import S3Blobs

# Versions follow the clock, but a burst of publications or a fast clock puts them ahead of it.
_VERSION_LEAD_SECONDS = 3600
_USE_AN_EMPTY_ONE = (
    "Stop the mirror, point AZEM_MIRROR_DATA or AZEM_MIRROR_DATABASE_URL at a new, empty place, "
    "and restore before `serve` starts there."
)


class Restored(NamedTuple):
    header: BackupHeader
    packages: int
    added_keys: list[str]
    has_keys: bool
    made_admin_token: bool
    missing_zips: list[KeptRelease]
    artifacts: int
    lacking_artifacts: list[KeptRelease]


@dataclass
class _Staged:
    """What was read so far. Rows wait on disk, and blobs are harmless until a row names them."""

    spool: IO[bytes]
    chunk_sizes: list[tuple[str, int]] = field(default_factory=list)
    keys: dict[str, bytes] = field(default_factory=dict)
    blobs: set[str] = field(default_factory=set)

    def chunks(self) -> Iterator[tuple[str, bytes]]:
        self.spool.seek(0)
        return ((name, self.spool.read(size)) for name, size in self.chunk_sizes)


def restore(config: MirrorConfig, archive: BackupReader) -> Restored:
    header = archive.header
    if config.blobs_url:
        bucket_owner.require_claimable(S3Blobs(config.blobs_url), header.fingerprint)
    with (
        _serve_lock(config.data),
        closing(Store.unmigrated(config)) as store,
        database_errors(config),
        tempfile.TemporaryFile(dir=config.data.root) as spool,
    ):
        with store.read() as db:
            _require_empty(db, config, header)
        staged = _stage(archive, store, spool)
        keys = key_files.to_add(config.keys, staged.keys, header.fingerprint)
        with key_files.adding(config.keys, keys), store.write() as db:
            _require_empty(db, config, header)
            dump.load(db, header.schema, staged.chunks())
            # The first start has to sign above what agents saw. Their polls mend a wrong guess.
            newest = max(int(time.time()), publications.live_version(db))
            publications.outdate(db, newest + _VERSION_LEAD_SECONDS)
            syncs.requeue_running(db)
            fleet.outdate_all(db)
            rewinds.note_restore(db)
            missing, artifacts = _mark_missing_blobs(db, staged.blobs), sealing.artifact_hashes(db)
            made_token = _ensure_admin_token(db, config)
            taken_at = header.created_at.isoformat()
            audit.record(db, audit.MIRROR, "backup.restore", header.fingerprint, taken_at=taken_at)
    bucket_owner.claim(store.blobs, header.fingerprint)
    has_keys = bool(key_files.read(config.keys))
    return Restored(
        header,
        len(staged.blobs - artifacts),
        list(keys),
        has_keys,
        made_token,
        _releases_lacking(missing, missing.keys() - artifacts),
        len(staged.blobs & artifacts),
        _releases_lacking(missing, artifacts),
    )


@contextmanager
def _serve_lock(data: DataFolder) -> Iterator[None]:
    data.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        held = FileLock(data.serve_lock).acquire(blocking=False)
    except Timeout:
        cause = "is being served or restored"
        raise ConflictError(str(data.root), cause, _USE_AN_EMPTY_ONE) from None
    with held:
        yield


def _require_empty(db: sa.Connection, config: MirrorConfig, header: BackupHeader) -> None:
    if not dump.is_empty(db):
        raise ConflictError(config.store_name, "already holds a mirror", _USE_AN_EMPTY_ONE)
    if schema.revision_of(db) not in (None, header.schema):
        cause = "already has the tables of another release than the backup's"
        raise ConflictError(config.store_name, cause, _USE_AN_EMPTY_ONE)


def _stage(archive: BackupReader, store: Store, spool: IO[bytes]) -> _Staged:
    staged = _Staged(spool)
    for folder, name, content in archive:
        if folder == BLOBS:
            staged.blobs.update(store.blobs.put_all([content]))
        elif folder == ROWS:
            staged.chunk_sizes.append((name, spool.write(content.data)))
        elif folder == KEYS and key_files.is_key_name(name):
            staged.keys[name] = content.data
        else:
            raise archive.damaged("it holds something that no backup does")
    return staged


def _mark_missing_blobs(db: sa.Connection, restored: set[str]) -> dict[str, list[KeptRelease]]:
    missing = {blob: kept for blob, kept in releases_by_blob(db).items() if blob not in restored}
    damage.note(db, missing)
    return missing


def _releases_lacking(missing: dict[str, list[KeptRelease]], among: set[str]) -> list[KeptRelease]:
    return list(dict.fromkeys(one for blob in missing if blob in among for one in missing[blob]))


def _ensure_admin_token(db: sa.Connection, config: MirrorConfig) -> bool:
    """Make an admin token unless one is at hand: a backup has only their hashes."""
    if config.admin_token:
        return False
    file = config.data.admin_token
    secret = file.read_text(errors="replace").strip() if file.exists() else ""
    if (token := tokens.live(db).get(tokens.hash_of(secret))) and token.role == "admin":
        return False
    secret = tokens.new_secret()
    tokens.create_admin(db, secret)
    write_private(file, f"{secret}\n".encode())
    return True
