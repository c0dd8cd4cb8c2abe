"""Marketplaces, and adding and removing them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from azem_mirror.schemas.problems import Problem
from azem_mirror.schemas.settings import Settings, SettingsChange
from azem_mirror.schemas.syncs import FailedEntry


class Addition(Struct, frozen=True, forbid_unknown_fields=True):
    source: Annotated[str, Meta(min_length=1, max_length=2000)]
    name: str = ""
    settings: SettingsChange = field(default_factory=SettingsChange)
    dry_run: bool = False
    # The variable with the secret of its push webhook. Null keeps it, and "" turns the webhook off.
    push_secret_env: str | None = None


class Marketplace(Struct, frozen=True):
    name: str
    source: str
    description: str
    settings: Settings
    commit: str
    synced_at: datetime | None
    next_sync_at: datetime
    error: Problem | None
    failed_entries: list[FailedEntry]
    approved_plugins: int
    pending_plugins: int
    push_secret_env: str = ""


class Removal(Struct, frozen=True):
    """How many releases were forgotten with a marketplace, and how many had a decision."""

    releases: int
    approved: int
    rejected: int


class RemovalPreview(Struct, frozen=True, kw_only=True):
    releases: int
    approved: int
    rejected: int
    required: list[str]  # Its plugins that the fleet or a team must have.
    machines: int | None  # How many hold a release of it. Null without the inventory.
    # Given back as `expected`, it has the removal refused if the marketplace has changed since.
    fingerprint: str
