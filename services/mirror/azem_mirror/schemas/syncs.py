"""A sync and its report."""

import re
from typing import Literal

from msgspec import Struct

from azem_core.vetting.model import Finding
from azem_mirror.schemas.problems import Problem
from azem_mirror.schemas.releases import ReleaseState

SyncState = Literal["queued", "running", "succeeded", "failed"]


class FailedEntry(Struct, frozen=True):
    name: str
    error: Problem

    @property
    def refused_host(self) -> str:
        """The host that it needs and may not reach, if that is why it failed."""
        found = re.search(r"the host (\S+) is not allowed", self.error.cause)
        return found[1] if found else ""


class PlannedEntry(Struct, frozen=True):
    name: str
    # Empty for an entry inside the marketplace.
    host: str


class HeldRelease(Struct, frozen=True):
    id: str
    cause: str


class ReportedLaunch(Struct, frozen=True):
    plugin: str
    name: str  # The server's name, or the hook's event.
    package: str = ""  # NAME@VERSION, or the path of the plugin's own lock file.
    packages: int = 0  # How many its closure has.
    cause: str = ""  # Why it is not sealed. Empty if it is.


class SyncReport(Struct, kw_only=True):
    commit: str = ""
    selected: int = 0
    unchanged: int = 0
    staged: list[str] = []
    approved: list[str] = []
    held: list[HeldRelease] = []
    failed: list[FailedEntry] = []
    # Entries that the policy does not admit. They are not fetched.
    denied: list[str] = []
    # Plugins with a release whose zip was lost or damaged, and has been packed again.
    repaired: list[str] = []
    unmatched_patterns: list[str] = []
    # Plugins whose new release has nothing to load, or a hook or server that cannot start.
    empty: list[str] = []
    cannot_start: list[str] = []
    # Under `seal`: the launches of every entry that did not fail, whether or not it changed.
    launches: list[ReportedLaunch] = []
    # Filled by a dry run only.
    planned: list[PlannedEntry] = []


class Submitted(Struct, frozen=True):
    """A plugin's newest release, with what vetting says of it."""

    id: str
    version: str
    digest: str
    state: ReleaseState
    findings: list[Finding]


class Sync(Struct, frozen=True):
    id: int
    # Empty until the catalog of a new marketplace has been read.
    marketplace: str
    source: str
    dry_run: bool
    state: SyncState
    entries_done: int
    entries_total: int
    report: SyncReport | None
    error: Problem | None
    # Only when asked for, once it has succeeded: the releases that it staged, or that still wait.
    releases: list[Submitted] = []

    @property
    def finished(self) -> bool:
        return self.state in ("succeeded", "failed")


class PushAnswer(Struct, frozen=True):
    result: Literal["queued", "pong", "ignored"]
