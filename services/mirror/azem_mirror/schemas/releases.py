"""Releases, their recorded decisions, the review queue and a comparison of two."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypeVar

from msgspec import Struct

from azem_core.vetting.model import Capability, FileChange, Finding
from azem_mirror.schemas.launches import Launches

ReleaseState = Literal["pending", "approved", "rejected", "revoked", "superseded"]
DecisionAction = Literal["approve", "override", "reject", "revoke", "reinstate"]

_Release = TypeVar("_Release", bound="ListedRelease")


def holds(finding: Finding) -> bool:
    """Say whether a finding counts against a release: no note, lint, known or waived one does."""
    return finding.severity != "info" and not finding.standing


class Approvals(Struct, frozen=True):
    """How far a release is towards a quorum above 1. A revoked one's votes are to reinstate it."""

    needed: int
    by: list[str]  # The people whose votes count.
    by_id: list[str]

    @property
    def missing(self) -> int:
        return max(self.needed - len(self.by), 0)

    def describe(self) -> str:
        count = f"{len(self.by)} of {self.needed}"
        return f"{count}, by {', '.join(self.by)}" if self.by else count

    def next_step(self) -> str:
        if self.missing:
            return f"It needs {self.missing} more {'person' if self.missing == 1 else 'people'}."
        return "That is enough now, and takes effect when any reviewer confirms it."


class RecordedDecision(Struct, frozen=True):
    action: DecisionAction
    actor: str
    actor_id: str  # Empty for the mirror itself, and in decisions of 0.1.0.
    at: datetime
    reason: str
    is_final: bool  # False for a vote that fell short of the quorum.
    overridden: list[str]


class ListedRelease(Struct, frozen=True):
    """A release without its capabilities, which would make a long list heavy."""

    id: str
    version: str
    digest: str
    state: ReleaseState
    findings: list[Finding]
    sequence: int
    description: str
    dependencies: list[str]
    components: dict[str, list[str]]
    repository: str
    commit: str
    first_seen: datetime
    decided_at: datetime | None
    decided_by: str
    reason: str
    # Why this pending release is approved only when it is named, never by a glob. Else empty.
    caution: str = ""
    license: str = ""
    # Set while a pending release is in its cooldown.
    cools_at: datetime | None = None
    has_icon: bool = False
    # The plugin has no licence of its own, and `license` is its repository's.
    license_inherited: bool = False
    # Set while approving or reinstating it takes several people.
    approvals: Approvals | None = None
    is_dropped: bool = False  # Retention has removed its files.

    @property
    def holding(self) -> list[Finding]:
        return list(filter(holds, self.findings))

    @property
    def blocks(self) -> list[Finding]:
        return [finding for finding in self.holding if finding.severity == "block"]


class Release(ListedRelease, frozen=True):
    capabilities: list[Capability] = []
    decisions: list[RecordedDecision] = []  # Oldest first.
    # If it is revoked, the marketplaces that reinstating it bears on.
    revoked_in: list[str] = []
    has_launches: bool = False  # It was packaged under `seal`, and has a launch, sealed or not.


def current_of(history: Sequence[_Release]) -> _Release | None:
    """Return the newest approved release of a history, which lists the newest first."""
    return next((release for release in history if release.state == "approved"), None)


class QueueRow(Struct, frozen=True):
    """A plugin's newest pending release that is past the cooldown."""

    release: Release
    current: Release | None
    # The capabilities that are new or changed since `current`.
    added: list[Capability]
    # What a search found it by, if not its id or description.
    matched: str = ""
    # How many have an open request for it, and how many machines hold its name or its digest.
    requests: int = 0
    machines: int = 0


class Queue(Struct, frozen=True):
    items: list[QueueRow]
    total: int
    # How many pending releases are still in their cooldown.
    cooling: int


class Comparison(Struct, frozen=True):
    release: Release
    # The last approved release. For one that is itself approved, the one approved before it.
    base: Release | None
    # A capability that changed is in both, in its new form and in its old one.
    added: list[Capability]
    removed: list[Capability]
    # The plugin's, but for the mirror's lock, and then the launched packages', as `npm:NAME//PATH`.
    files: list[FileChange]
    launches: Launches | None = None  # Set if either side has one under `seal`.


class RevokedPackage(Struct, frozen=True):
    digest: str
    ids: list[str]
    version: str
    reason: str
    at: datetime
