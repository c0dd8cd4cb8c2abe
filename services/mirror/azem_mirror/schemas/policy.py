"""The bodies of the policy API."""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct

from azem_mirror.schemas.settings import MirrorPolicy, Settings
from azem_mirror.schemas.syncs import Sync


class Declared(Struct, frozen=True, forbid_unknown_fields=True):
    source: Annotated[str, Meta(min_length=1, max_length=2000)]
    settings: Settings
    push_secret_env: str = ""


class Declaration(Struct, frozen=True, forbid_unknown_fields=True):
    """All that a policy file says."""

    policy: MirrorPolicy
    marketplaces: dict[str, Declared]


class Application(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    declaration: Declaration
    dry_run: bool = False
    prune: bool = False
    reason: Annotated[str, Meta(max_length=2000)] = ""
    file: Annotated[str, Meta(max_length=2000)] = ""  # The name of the file that it was read from.
    expected: str = ""  # A dry run's `revision`. A change is refused if that has passed.


class Change(Struct, frozen=True):
    """A key of the file and its values. Null stands for the default, or for absence."""

    key: str
    before: Any
    after: Any


class PolicyFile(Struct, frozen=True):
    """A file as it was when it was applied. Stored as JSON, under the same rule as Settings."""

    name: str
    applied_by: str
    applied_at: datetime
    at_start: bool
    declaration: Declaration


class Governance(Struct, frozen=True):
    """The file that some settings come from. Applying it again overwrites any other change."""

    file: str
    applied_by: str
    applied_at: datetime
    at_start: bool  # `serve --config` applies it at every start.
    drift: list[Change]  # From what the file said to what is in force.


class Applied(Struct, frozen=True):
    changes: list[Change]
    # Marketplaces that the file does not name.
    kept: list[str]
    removed: list[str]
    warnings: list[str]
    syncs: list[Sync]
    losses: list[str] = []  # Warnings about whose access the change ends.
    loosenings: list[str] = []  # What it lets through that was stopped.
    deletions: list[str] = []  # The data that it gives up for good.
    revision: str = ""  # Of what was in force before.
    governance: Governance | None = None


class InForce(Struct, frozen=True):
    declaration: Declaration
    warnings: list[str]
    governance: Governance | None = None
