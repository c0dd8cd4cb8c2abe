"""Writes a consistent backup of a mirror, which may be serving, as one stream."""

import os
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

from azem_core import VERSION
from azem_core.errors import ConflictError, InvalidError, NotFoundError, VerificationError
from azem_core.trees import File
from azem_mirror.config import MirrorConfig
from azem_mirror.disk import atomic_write
from azem_mirror.maintenance import key_files
from azem_mirror.maintenance.archive import BLOBS, KEYS, ROWS, BackupHeader, BackupWriter
from azem_mirror.maintenance.references import KeptRelease, releases_by_blob
from azem_mirror.store import Store, dump, publications, schema, sealing
from azem_mirror.store.database import moment
from azem_mirror.store.maintenance import keeping_blobs


class Saved(NamedTuple):
    packages: int
    key_files: list[str]
    left_out: list[KeptRelease]
    artifacts: int
    lacking_artifacts: list[KeptRelease]


def back_up(
    store: Store, config: MirrorConfig, output: IO[bytes], *, with_keys: bool, skip_damaged: bool
) -> Saved:
    keys = _keys(config.keys) if with_keys else {}
    with keeping_blobs(store, config):
        with store.read() as db:
            header = BackupHeader(
                schema=schema.revisions()[0],
                written_by=VERSION,
                created_at=moment(time.time()),
                fingerprint=publications.fingerprint(db) or "",
            )
            if with_keys and keys != _keys(config.keys):
                cause = "changed as the backup began"
                raise ConflictError(str(config.keys), cause, "Back up again.")
            archive = BackupWriter(output, header)
            for name, content in keys.items():
                archive.add(f"{KEYS}/{name}", File(content))
            for name, chunk in dump.chunks(db):
                archive.add(f"{ROWS}/{name}", File(chunk))
            blobs, artifacts = releases_by_blob(db), sealing.artifact_hashes(db)

        saved: set[str] = set()
        left_out: list[KeptRelease] = []
        lacking: list[KeptRelease] = []
        for sha256, releases in blobs.items():
            if (blob := store.blobs.load(sha256)) is not None:
                archive.add(f"{BLOBS}/{sha256}", blob)
                saved.add(sha256)
            elif skip_damaged:
                (lacking if sha256 in artifacts else left_out).extend(releases)
            else:
                what = "a file of its sealed launch" if sha256 in artifacts else "its zip"
                raise VerificationError(
                    f"{releases[0].id} {releases[0].version}",
                    f"{what} is damaged or missing, so no backup was made",
                    "Run `azem-mirror check`, or go without it: --skip-damaged",
                )
    archive.finish()
    lacking = list(dict.fromkeys(lacking))
    return Saved(len(saved - artifacts), list(keys), left_out, len(saved & artifacts), lacking)


def backup_file(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a private file that replaces `path` once it is complete."""
    if path.exists() and not path.is_file():
        raise InvalidError(str(path), "is not a plain file", "Name a file, or - for stdout.")
    path = path.resolve()
    if not path.parent.is_dir():
        raise NotFoundError(str(path.parent), "is not a folder", "Make it first.")
    return atomic_write(path, path.with_name(f".{path.name}.{os.urandom(4).hex()}.part"))


def _keys(folder: Path) -> dict[str, bytes]:
    if files := key_files.read(folder):
        return files
    fix = "Set AZEM_MIRROR_KEYS as `serve` has it, or go without them: --no-keys"
    raise NotFoundError(str(folder), "holds no keys", fix)
