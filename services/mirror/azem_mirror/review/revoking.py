"""Revokes and reinstates. Both go by digest, so they cover every marketplace."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from azem_core.errors import ConflictError, NotFoundError
from azem_core.names import PluginId
from azem_mirror.review.quorum import Quorums
from azem_mirror.review.refusals import Refusals
from azem_mirror.review.votes import check_unblocked, check_voter, counted, event_of, is_new_reason
from azem_mirror.schemas import (
    Approvals,
    Decided,
    Decision,
    EarlierDecision,
    ReleaseName,
    ReleaseState,
)
from azem_mirror.schemas.rewinds import LostDecision
from azem_mirror.store import (
    audit,
    decisions,
    policy,
    releases,
    revocations,
)
from azem_mirror.store.audit import Actor
from azem_mirror.store.decisions import NewDecision, ReleaseKey
from azem_mirror.store.releases import StoredRelease


def revoke(
    db: sa.Connection, named: Sequence[ReleaseName], actor: Actor, reason: str, refusals: Refusals
) -> list[Decided]:
    """Revoke each digest. One that is revoked already can still gain a reason."""
    in_force, overruled = revocations.in_force(db), revocations.overruled(db)
    contested = decisions.votes_to_reinstate(db)
    digests = {name.digest for name in named}
    stored = {digest: releases.with_digest(db, StoredRelease, digest) for digest in digests}
    first_names: dict[str, tuple[str, str]] = {}
    for name in named:
        with refusals.of(name):
            version = _version_of(db, name.id, name.digest, stored[name.digest])
            first_names.setdefault(name.digest, (name.id, version))
    decided, withdrawn = [], []
    for digest, (plugin_id, version) in first_names.items():
        found = stored[digest]
        line, earlier = in_force.get(digest), None
        if line is None or digest in overruled:
            revocations.append(db, digest, plugin_id, version, reason, reinstated=False)
            withdrawn += [release for release in found if release.state != "revoked"]
        else:
            earlier = _earlier_revocation(db, digest, line, actor, reason)
            if reason and not line.reason:
                revocations.supply_reason(db, digest, line, reason, actor.name)
        covered = [_decided(release, "revoked") for release in found]
        covered = covered or [Decided(plugin_id, version, digest, None, "revoked")]
        decided += [replace(release, earlier=earlier) for release in covered]
        # Revoking it again is also how a reviewer ends the votes to reinstate it.
        if earlier and not (earlier.is_reason_recorded or digest in contested):
            continue
        if earlier or not found:
            keys: list[ReleaseKey | None] = [release.key for release in found]
            made = [NewDecision(key, digest, "revoke", reason) for key in keys or [None]]
            decisions.append(db, actor, made)
        ids = [plugin_id, *(release.id for release in covered)]
        _audit(db, actor, "release.revoke", ids, digest, reason)
    releases.revoke(db, withdrawn, actor, reason)
    return decided


def reinstate(
    db: sa.Connection,
    named: Sequence[ReleaseName],
    actor: Actor,
    is_person: bool,
    reason: str,
    refusals: Refusals,
) -> list[Decided]:
    """A digest stays revoked until as many people as would approve it have voted to reinstate."""
    in_force, quorums = revocations.in_force(db), Quorums(db, policy.current(db))
    names = {name.digest: name for name in named}
    # Counted first, or a release that came back would lower the quorum of the next.
    tallies = {digest: quorums.to_reinstate(digest) for digest in names}
    decided = []
    for digest, name in names.items():
        found = releases.with_digest(db, StoredRelease, digest)
        ids = [release.id for release in found]
        with refusals.of(name):
            if digest not in in_force or name.id not in (in_force[digest].plugin_id, *ids):
                fix = "See: azem-mirror releases --state revoked"
                raise ConflictError(name.id, f"has no revoked release {digest}", fix)
            for release in found:  # It may be approved at once, so it would pass a block unseen.
                check_unblocked(db, release.id, release.key)
            check_voter(name.id, tallies[digest], actor, is_person)
        if name in refusals.errors:
            continue
        line, plugin_id = in_force[digest], name.id
        tally = tallies[digest].adding(actor)
        if tally.is_met or tally != tallies[digest]:
            vote = counted(NewDecision(None, digest, "reinstate", reason), tally, actor)
            votes = [vote._replace(release=release.key) for release in found]
            decisions.append(db, actor, votes or [vote])
            action, more = event_of(vote, tally)
            _audit(db, actor, action, [plugin_id, *ids], digest, reason, **more)
        if tally.is_met:
            revocations.append(db, digest, line.plugin_id, line.version, reason, reinstated=True)
            releases.reinstate(db, digest)
            found = releases.with_digest(db, StoredRelease, digest)
        approvals = tally.described()
        removed = Decided(line.plugin_id, line.version, digest, None, None, approvals)
        decided += [_decided(release, release.state, approvals) for release in found] or [removed]
    return decided


def revoke_again(db: sa.Connection, lost: Sequence[LostDecision], actor: Actor) -> None:
    """Repeat revocations that the database has lost, perhaps together with their releases."""
    for line in lost:
        digest, reason = line.digest, line.reason
        found = releases.with_digest(db, StoredRelease, digest)
        revocations.append(db, digest, line.id, line.version, reason, reinstated=False)
        releases.revoke(db, [one for one in found if one.state != "revoked"], actor, reason)
        if not found:
            decisions.append(db, actor, [NewDecision(None, digest, "revoke", reason)])
        ids = [line.id or digest, *(release.id for release in found)]
        _audit(db, actor, "release.revoke", ids, digest, reason, first_at=line.at.isoformat())


def with_dropped_releases(db: sa.Connection, decision: Decision) -> Decision:
    """Extend a revocation of all of a plugin's approved releases to those that were dropped.

    A machine that does not report may still hold one.
    """
    if decision.verdict != "revoke":
        return decision
    named, more = {release.digest for release in decision.releases}, []
    for plugin, marketplace in sorted({PluginId.parse(one.id) for one in decision.releases}):
        history = releases.find(db, StoredRelease, marketplace=marketplace, plugin=plugin)
        approved = {release.digest for release in history if release.state == "approved"}
        if approved and approved <= named:
            dropped = (old for old in history if old.dropped_from and old.was_approved)
            more += [ReleaseName(old.id, old.digest) for old in dropped]
    return replace(decision, releases=[*decision.releases, *more])


def _earlier_revocation(
    db: sa.Connection, digest: str, line: revocations.RevocationLine, actor: Actor, reason: str
) -> EarlierDecision:
    given = decisions.since_last_other(db, digest, "revoke")
    by = next((who.name for who, why in given if why == line.reason), "")
    return EarlierDecision(by, line.reason, is_new_reason(given, actor, reason))


def _version_of(
    db: sa.Connection, plugin_id: str, digest: str, found: Sequence[StoredRelease]
) -> str:
    """Return the digest's version. Refuse one that the plugin never had, as it may be a typo."""
    for release in found:
        if release.id == plugin_id:
            return release.version
    # The audit log remembers the releases of a marketplace that was removed.
    for details in audit.details_of(db, "release.stage", plugin_id):
        if details["digest"] == digest:
            return str(details["version"])
    fix = "See: azem-mirror audit"
    raise NotFoundError(plugin_id, f"never had a release {digest} on this mirror", fix)


def _decided(
    release: StoredRelease, state: ReleaseState, approvals: Approvals | None = None
) -> Decided:
    return Decided(release.id, release.version, release.digest, release.sequence, state, approvals)


def _audit(
    db: sa.Connection,
    actor: Actor,
    action: str,
    ids: list[str],
    digest: str,
    reason: str,
    **more: Any,
) -> None:
    details = {"digest": digest, "reason": reason, **more}
    audit.record_each(db, actor, action, ((subject, details) for subject in dict.fromkeys(ids)))
