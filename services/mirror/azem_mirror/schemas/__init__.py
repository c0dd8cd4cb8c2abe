"""The bodies of the API under /api/v1. The command line prints the same shapes as `--json`."""

from azem_mirror.schemas.decisions import (
    LONGEST_REASON,
    PAST_TENSE,
    Decided,
    Decision,
    EarlierDecision,
    ReleaseName,
    Seen,
    Verdict,
)
from azem_mirror.schemas.evidence import AuditEvent
from azem_mirror.schemas.fleet import FleetAgent, FleetCoverage, FleetPage, MachineStatus
from azem_mirror.schemas.marketplaces import Addition, Marketplace, Removal
from azem_mirror.schemas.problems import Problem
from azem_mirror.schemas.releases import (
    Approvals,
    Comparison,
    DecisionAction,
    ListedRelease,
    Queue,
    QueueRow,
    RecordedDecision,
    Release,
    ReleaseState,
    RevokedPackage,
    current_of,
    holds,
)
from azem_mirror.schemas.syncs import (
    FailedEntry,
    HeldRelease,
    PlannedEntry,
    PushAnswer,
    ReportedLaunch,
    Submitted,
    Sync,
    SyncReport,
    SyncState,
)
from azem_mirror.schemas.tokens import NewToken, Role, SignInLink, Token, TokenKind, TokenRequest

API_PATH = "/api/v1"
PUSH_PATH = "/hooks/push"
LARGEST_PAGE = 1000

__all__ = [
    "API_PATH",
    "LARGEST_PAGE",
    "LONGEST_REASON",
    "PAST_TENSE",
    "PUSH_PATH",
    "Addition",
    "Approvals",
    "AuditEvent",
    "Comparison",
    "Decided",
    "Decision",
    "DecisionAction",
    "EarlierDecision",
    "FailedEntry",
    "FleetAgent",
    "FleetCoverage",
    "FleetPage",
    "HeldRelease",
    "ListedRelease",
    "MachineStatus",
    "Marketplace",
    "NewToken",
    "PlannedEntry",
    "Problem",
    "PushAnswer",
    "Queue",
    "QueueRow",
    "RecordedDecision",
    "Release",
    "ReleaseName",
    "ReleaseState",
    "Removal",
    "ReportedLaunch",
    "RevokedPackage",
    "Role",
    "Seen",
    "SignInLink",
    "Submitted",
    "Sync",
    "SyncReport",
    "SyncState",
    "Token",
    "TokenKind",
    "TokenRequest",
    "Verdict",
    "current_of",
    "holds",
]
