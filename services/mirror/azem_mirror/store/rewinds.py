"""What the database is known to have lost by going back: publications, and their revocations."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from azem_core.protocol import Revocation
from azem_mirror.schemas.rewinds import HIGHEST_VERSION, Losses, LostDecision
from azem_mirror.store import audit, revocations
from azem_mirror.store.database import moment
from azem_mirror.store.tables import lost_revocations, releases, rewinds
from azem_mirror.store.tables import revocations as lines

ACTION, SUBJECT = "database.rewind", "database"
_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
# The key of the row for a restore, which may have lost nothing. No publication has version 0.
_RESTORE = {"version": 0, "last_line": 0}


def last_line(db: sa.Connection) -> int:
    """Name the last line of the revocations by its time. Ids are used again after a rewind."""
    at = db.scalar(sa.select(lines.c.at).order_by(lines.c.id.desc()).limit(1))
    return _name(at) if at else 0


def has_line(db: sa.Connection, name: int) -> bool:
    """Say whether the line that `last_line` named is among the revocations, or the lost ones."""
    near = ((name - 2) / 1e6, (name + 2) / 1e6)
    times = (table.c.at for table in (lines, lost_revocations))
    return not name or any(
        db.scalar(sa.select(sa.exists().where(at.between(*near)))) for at in times
    )


def is_noted(db: sa.Connection, line: int) -> bool:
    return bool(db.scalar(sa.select(sa.exists().where(rewinds.c.last_line == line))))


def note_publication(db: sa.Connection, version: int, line: int, witness: str) -> None:
    """Put a lost publication on record, once."""
    if db.execute(rewinds.select().filter_by(version=version, last_line=line)).first():
        return
    row = {"version": version, "last_line": line, "noticed_at": time.time(), "is_settled": False}
    db.execute(rewinds.insert(), row)
    audit.record(db, audit.MIRROR, ACTION, SUBJECT, lost_version=version, witness=witness)


def note_restore(db: sa.Connection) -> None:
    db.execute(rewinds.delete().filter_by(**_RESTORE))
    db.execute(rewinds.insert(), {**_RESTORE, "noticed_at": time.time(), "is_settled": False})


def lacking(db: sa.Connection, signed: Sequence[Revocation]) -> list[Revocation]:
    """Return those of a publication's lines that would add to what is on record."""
    known = {(line.digest, line.at) for line in revocations.published(db)}
    noted = {(row.digest, _time(row.at)): row for row in db.execute(lost_revocations.select())}

    def is_new(line: Revocation) -> bool:
        # A digest's next line is dated after this one, and could then never be published.
        if line.at.timestamp() > HIGHEST_VERSION:
            return False
        row = noted.get((line.digest, line.at))
        # A team's view leaves out the names of the plugins outside it.
        return row is None or bool(line.id and not row.plugin_id)

    return [line for line in signed if (line.digest, line.at) not in known and is_new(line)]


def note_lines(db: sa.Connection, signed: Sequence[Revocation], version: int, witness: str) -> None:
    """Put on record the lines of a publication that the database lacks."""
    lost = lacking(db, signed)
    for line in lost:
        key = {"digest": line.digest, "at": line.at.timestamp()}
        named = {"plugin_id": line.id, "version": line.version, "reason": line.reason}
        if not db.execute(lost_revocations.update().filter_by(**key).values(named)).rowcount:
            row = key | named | {"reinstated": line.reinstated, "is_settled": False}
            db.execute(lost_revocations.insert(), row)
    if lost:
        note_publication(db, version, _name(signed[-1].at.timestamp()), witness)
        db.execute(rewinds.update().filter_by(version=version).values(is_settled=False))
    # A revocation made since the rewind is the later decision, whatever the clock said then.
    seen = {(line.digest, line.at) for line in signed}
    overruled = revocations.overruled(db) & {line.digest for line in lost}
    for digest, own in revocations.in_force(db, overruled).items():
        if (digest, _time(own.at)) not in seen:
            revocations.append(db, digest, own.plugin_id, own.version, own.reason, reinstated=False)


def losses(db: sa.Connection) -> Losses:
    """Return what an operator has yet to recover from. With nothing, this is one small read."""
    noted = db.execute(rewinds.select().filter_by(is_settled=False)).all()
    restored_at = next((moment(row.noticed_at) for row in noted if not row.version), None)
    unsettled = [row for row in noted if row.version]
    if not unsettled:
        return Losses(restored_at=restored_at)
    own = {line.digest: line for line in revocations.published(db)}
    found = db.execute(lost_revocations.select().order_by(lost_revocations.c.at))
    revoked: list[LostDecision] = []
    reinstated: list[LostDecision] = []
    for row in {row.digest: row for row in found}.values():
        last = own.get(row.digest)
        is_allowed = last is None or last.reinstated
        if row.is_settled or is_allowed == row.reinstated or (last and last.at > _time(row.at)):
            continue
        decision = _described(db, row, is_reinstated_here=bool(last and last.reinstated))
        (reinstated if row.reinstated else revoked).append(decision)
    unnamed = {row.last_line for row in unsettled if not has_line(db, row.last_line)}
    noticed_at = moment(min(row.noticed_at for row in unsettled))
    times = [moment(at / 1e6) for at in sorted(unnamed)]
    return Losses(noticed_at, revoked, reinstated, times, restored_at)


def _described(db: sa.Connection, line: sa.Row[Any], is_reinstated_here: bool) -> LostDecision:
    columns = releases.c["plugin", "marketplace", "version"]
    query = sa.select(*columns).filter_by(digest=line.digest)
    versions = {f"{row.plugin}@{row.marketplace}": row.version for row in db.execute(query)}
    plugin_id, version = line.plugin_id, line.version
    if versions and not plugin_id:
        plugin_id, version = min(versions.items())
    return LostDecision(
        *(plugin_id, version, line.digest, line.reason, moment(line.at)),
        is_reinstated_here=is_reinstated_here,
        has_release=plugin_id in versions,
    )


def settle(db: sa.Connection) -> None:
    for table in (rewinds, lost_revocations):
        db.execute(table.update().values(is_settled=True))


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _name(seconds: float) -> int:
    return (_time(seconds) - _EPOCH) // _MICROSECOND
