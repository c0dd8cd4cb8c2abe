"""SQL that selects releases for a list."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeVar

import msgspec
import sqlalchemy as sa

from azem_mirror.schemas import ReleaseState
from azem_mirror.store.decisions import ReleaseKey
from azem_mirror.store.releases import FullRelease, Identified, StoredRelease, newest, read_as
from azem_mirror.store.tables import releases

_KEY = (releases.c.marketplace, releases.c.plugin, releases.c.sequence)
_BY_NAME = (releases.c.plugin, releases.c.marketplace, releases.c.sequence.desc())

_Shape = TypeVar("_Shape", bound=StoredRelease)


class Selection(NamedTuple):
    state: ReleaseState | None = None
    within: Collection[str] = ()  # With no marketplace named, every release is.
    seen_by: float | None = None
    seen_after: float | None = None
    only_newest: bool = False  # Of each plugin's releases that meet the rest.


class Row(msgspec.Struct, Identified, frozen=True):
    """The few columns that are read of every selected release."""

    marketplace: str
    plugin: str
    sequence: int
    digest: str
    first_seen: float


def rows(db: sa.Connection, selection: Selection) -> list[Row]:
    """List them by name, each plugin's newest first."""
    query = _select(selection).with_only_columns(*releases.c[Row.__struct_fields__])
    return [Row(*row) for row in db.execute(query)]


def read(db: sa.Connection, shape: type[_Shape], selection: Selection) -> dict[ReleaseKey, _Shape]:
    return {release.key: release for release in read_as(db, shape, _select(selection))}


def with_keys(db: sa.Connection, keys: Sequence[ReleaseKey]) -> list[FullRelease]:
    """Return these releases, in this order."""
    if not keys:
        return []
    # SQLite uses no index for a list of tuples.
    by_column = (
        column.in_(set(values))
        for column, values in zip(_KEY, zip(*keys, strict=True), strict=True)
    )
    query = releases.select().where(*by_column, sa.tuple_(*_KEY).in_(keys))
    found = {release.key: release for release in read_as(db, FullRelease, query)}
    return [found[key] for key in keys if key in found]


def count(db: sa.Connection, selection: Selection) -> int:
    query = _select(selection).with_only_columns(sa.func.count(), maintain_column_froms=True)
    return db.execute(query.order_by(None)).scalar_one()


def _select(selection: Selection) -> sa.Select[Any]:
    conditions = []
    if selection.state:
        conditions.append(releases.c.state == selection.state)
    if selection.within:
        conditions.append(releases.c.marketplace.in_(selection.within))
    if selection.seen_by is not None:
        conditions.append(releases.c.first_seen <= selection.seen_by)
    if selection.seen_after is not None:
        conditions.append(releases.c.first_seen > selection.seen_after)
    query = newest(*conditions) if selection.only_newest else releases.select().where(*conditions)
    return query.order_by(*_BY_NAME)
