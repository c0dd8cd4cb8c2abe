"""A decision, its outcome, and its preview: what it would do, from doing it and rolling back."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from azem_core.protocol import Digest
from azem_core.vetting.model import Capability
from azem_mirror.schemas.fleet import FleetCoverage
from azem_mirror.schemas.problems import Problem
from azem_mirror.schemas.releases import Approvals, Release, ReleaseState

LONGEST_REASON = 2000
Verdict = Literal["approve", "reject", "revoke", "reinstate"]
PAST_TENSE = {
    "approve": "approved",
    "reject": "rejected",
    "revoke": "revoked",
    "reinstate": "reinstated",
}


class Seen(Struct, frozen=True, forbid_unknown_fields=True):
    """A release as the reviewer saw it."""

    sequence: int
    state: ReleaseState
    decisions: int | None = None  # How many it had, not counting votes that fell short.


class ReleaseName(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    id: str
    digest: Digest
    seen: Seen | None = None  # With it, the decision is refused if the release has changed since.


class Decision(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    verdict: Verdict
    releases: list[ReleaseName]
    reason: Annotated[str, Meta(max_length=LONGEST_REASON)] = ""
    # Approve past a `block` finding or the cooldown. It takes a reason.
    override: bool = False
    # A preview's `effects`. With it, the decision is refused if it would do anything else.
    expected: str = ""


class EarlierDecision(Struct, frozen=True):
    """Who had reached the same verdict before."""

    by: str
    reason: str
    is_reason_recorded: bool = False  # The later reason was new, and is in the history too.

    def describe(self, done: str, longest: int = LONGEST_REASON) -> str:
        reason = self.reason[:longest].rstrip(".") + ("…" if self.reason[longest:] else "")
        return f"already {done}{self.by and f' by {self.by}'}{reason and f': {reason}'}"


class Decided(Struct, frozen=True):
    """A release that a decision covered. It has no sequence if its marketplace was removed."""

    id: str
    version: str
    digest: str
    sequence: int | None
    state: ReleaseState | None
    # Set if it takes several people. While any is missing, the state is as it was.
    approvals: Approvals | None = None
    earlier: EarlierDecision | None = None  # Set if it was in this state already.


class NumberedRelease(Struct, frozen=True):
    id: str
    version: str
    digest: str
    sequence: int
    state: ReleaseState


class CoveredRelease(Struct, frozen=True):
    outcome: Decided
    release: Release | None  # As it is now. None if its marketplace was removed.
    # What it runs that the plugin's current release does not.
    added: list[Capability]
    is_copy: bool  # It is covered only because it has the bytes of one that was named.

    @property
    def code(self) -> list[Capability]:
        every = self.release.capabilities if self.release else []
        return [one for one in every if one.runs_code]


class CurrentChange(Struct, frozen=True):
    """The release that agents install, before and after. None where the plugin is unpublished."""

    id: str
    before: NumberedRelease | None
    after: NumberedRelease | None


class Refusal(Struct, frozen=True):
    name: ReleaseName
    problem: Problem
    release: NumberedRelease | None
    needs_override: bool = False


class Holders(Struct, frozen=True):
    """The machines that report a release which would be revoked."""

    machines: int
    cut_off: int  # Of those, how many can no longer reach the mirror.
    hosts: list[str]  # The first few.
    coverage: FleetCoverage


class DecisionPreview(Struct, frozen=True):
    # Any of these stops the whole decision. The other fields are of the decision without them.
    refused: list[Refusal]
    covered: list[CoveredRelease]
    superseded: list[NumberedRelease]
    current: list[CurrentChange]
    # For a revocation: the other approved releases of the plugins that it names.
    still_approved: list[NumberedRelease]
    holders: Holders | None  # Set for a revocation, unless inventory is off.
    # Send it as the decision's `expected`, to have it refused if it would do anything else.
    effects: str
