"""The audit log's events, filters and verification."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from azem_core.errors import InvalidError
from azem_mirror.schemas.settings import parse_duration

AFTER_A_BREAK = (
    "Back up the database, and find out who wrote to it. Then put the events back, "
    "or accept the log as it is: azem-mirror audit acknowledge --reason TEXT"
)


class AuditEvent(Struct, frozen=True):
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    details: dict[str, Any]
    actor_id: str = ""  # Unlike the name, it is never reused. Empty in events of 0.1.0.
    actor_name_repeats: bool = False  # The log has another actor of this name.


class Break(Struct, frozen=True):
    """A place where the audit log is not as it was written."""

    kind: Literal["changed", "removed", "inserted", "rewritten", "unsigned"]
    event_id: int | None  # None if nothing is left that names it.
    subject: str
    cause: str


class Verification(Struct, frozen=True):
    events: int
    unsigned: int  # How many of the newest events no signature covers yet.
    head: str  # The signed head as NUMBER:HASH, or "".
    signed_since: datetime | None  # Since when each signed head has extended the one before.
    fingerprint: str  # Of the root that the signature was checked against.
    acknowledged: int  # How often an admin has accepted a broken log.
    breaks: list[Break]  # The first ones, in the log's order.
    total_breaks: int
    # Publications that the database is known to have lost by going back, and their events too.
    rewinds: int = 0


class Acknowledgement(Struct, frozen=True, forbid_unknown_fields=True):
    reason: Annotated[str, Meta(max_length=2000)]


def parse_time(text: str, zone: tzinfo | None = UTC, is_end: bool = False) -> datetime:
    """Read a duration ago, or an ISO date or time, by default in `zone` (None is the local one).

    As the end of a period, a date includes its day.
    """
    text = text.strip()
    with suppress(ValueError):
        return datetime.now(UTC) - timedelta(seconds=parse_duration(text))
    with suppress(ValueError, OverflowError, OSError):
        found = datetime.fromisoformat(text)
        if is_end and re.fullmatch(r"[\d-]{8,10}", text):
            found += timedelta(days=1)
        return found.replace(tzinfo=found.tzinfo or zone).astimezone(UTC)
    raise ValueError("is not a duration, a date or a time, such as 7d or 2026-03-31T14:00")


def parse_period(since: str, until: str) -> tuple[float | None, float | None]:
    """Return both ends in Unix seconds, or None for one that is empty."""

    def parse(name: str, text: str) -> float | None:
        try:
            return parse_time(text, is_end=name == "until").timestamp() if text.strip() else None
        except ValueError as error:
            raise InvalidError(name, str(error), "Correct it, or leave it out.") from None

    start, end = parse("since", since), parse("until", until)
    if start is not None and end is not None and start >= end:
        raise InvalidError("since", "is not before until", "Swap them.")
    return start, end
