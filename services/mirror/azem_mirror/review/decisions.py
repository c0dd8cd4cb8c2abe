"""Checks a decision, and approves or rejects. `revoking` takes the other two verdicts."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from azem_core.errors import InvalidError
from azem_core.names import PluginId
from azem_mirror.review import revoking, rules
from azem_mirror.review.assessment import BLOCKED_PACKAGE, Assessor
from azem_mirror.review.quorum import Quorums, Tally
from azem_mirror.review.refusals import HeldError, Refusals, check_seen
from azem_mirror.review.rules import Changes, HistoryEntry
from azem_mirror.review.votes import check_unblocked, check_voter, counted, event_of, is_new_reason
from azem_mirror.schemas import (
    Approvals,
    Decided,
    Decision,
    EarlierDecision,
    ReleaseName,
)
from azem_mirror.store import (
    audit,
    decisions,
    lineage,
    marketplaces,
    policy,
    releases,
    waivers,
)
from azem_mirror.store.audit import Actor
from azem_mirror.store.decisions import NewDecision, ReleaseKey


class DecisionBatch:
    """Collects one marketplace's approvals and rejections, so thousands take a few statements.

    It loads the histories of `plugins`, by default of those that have a pending release.
    """

    def __init__(
        self,
        db: sa.Connection,
        marketplace: str,
        actor: Actor,
        plugins: set[str] | None = None,
        is_person: bool = False,
    ) -> None:
        self._db = db
        self._marketplace = marketplace
        self._actor, self._is_person = actor, is_person
        self._decisions: list[NewDecision] = []
        self._changes: list[releases.StateChange] = []
        self._events: dict[str, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
        self._decided: list[Decided] = []
        self.settings = marketplaces.get(db, marketplace).settings
        self.assessor = assessor = Assessor(db)
        self.histories: dict[str, list[HistoryEntry]] = defaultdict(list)
        for row in releases.histories(db, marketplace, plugins):
            entry = HistoryEntry(
                *(row.sequence, row.digest, row.version, row.state, row.repository, row.decided_at),
                is_cooling=assessor.is_cooling(row),
                findings=assessor.findings(row),
                files_digest=row.files_digest,
                compared_with=row.compared_with,
                unshown=row.unshown,
                is_dropped=bool(row.dropped_from),
                decided_by=row.decided_by,
                reason=row.reason,
            )
            self.histories[row.plugin].append(entry)

    def approve(
        self, plugin: str, release: HistoryEntry, reason: str, override: bool = False
    ) -> None:
        """Vote for a release, and approve it if that makes up its quorum."""
        plugin_id, key = self._id(plugin), self._key(plugin, release)
        changes = rules.approval(plugin_id, self.histories[plugin], release)
        if not changes:
            earlier = EarlierDecision(release.decided_by, release.reason)
            self._change(plugin, release, {}, reason, earlier=earlier)
            return
        if BLOCKED_PACKAGE in (finding.rule for finding in release.findings):
            check_unblocked(self._db, plugin_id, key)
        obstacles = rules.obstacles(release.findings, release.is_cooling)
        before = self.assessor.quorums.to_approve(key, obstacles)
        check_voter(plugin_id, before, self._actor, self._is_person)
        if obstacles and not override:
            raise HeldError(
                plugin_id,
                f"release {release.sequence} is held by {', '.join(obstacles)}",
                "To approve it anyway, add: --override --reason TEXT",
            )
        tally = before.adding(self._actor)
        self._change(plugin, release, changes if tally.is_met else {}, reason, tally.described())
        if tally.is_met or tally != before:
            vote = NewDecision(key, release.digest, "override" if obstacles else "approve", reason)
            vote = counted(vote._replace(overridden=obstacles), tally, self._actor)
            self._decisions.append(vote)
            self._audit(plugin, release, vote, tally)

    def reject(self, plugin: str, release: HistoryEntry, reason: str) -> None:
        """Reject a release, which also ends the votes for one that was rejected before."""
        history = self.histories[plugin]
        changes = rules.rejection(self._id(plugin), history, release)
        has_votes = self.assessor.quorums.has_votes
        rejections = [
            NewDecision(self._key(plugin, entry), entry.digest, "reject", reason)
            for entry in history
            if entry.digest == release.digest
            if entry.sequence in changes or has_votes(self._key(plugin, entry))
        ]
        earlier, key = None, self._key(plugin, release)
        if release.state == "rejected" and not changes:
            given = decisions.since_last_other(self._db, release.digest, "reject", key)
            is_new = is_new_reason(given, self._actor, reason)
            earlier = EarlierDecision(release.decided_by, release.reason, is_new)
            if is_new and not rejections:
                rejections = [NewDecision(key, release.digest, "reject", reason)]
        self._change(plugin, release, changes, reason, earlier=earlier)
        self._decisions += rejections
        if rejections:
            self._audit(plugin, release, rejections[0], Tally(1))

    def write(self) -> list[Decided]:
        releases.decide(self._db, self._marketplace, self._changes, self._actor)
        decisions.append(self._db, self._actor, self._decisions)
        for action, events in self._events.items():
            audit.record_each(self._db, self._actor, action, events)
        return self._decided

    def _change(
        self,
        plugin: str,
        release: HistoryEntry,
        changes: Changes,
        reason: str,
        approvals: Approvals | None = None,
        earlier: EarlierDecision | None = None,
    ) -> None:
        named = (self._id(plugin), release.version, release.digest, release.sequence)
        self._decided.append(
            Decided(*named, changes.get(release.sequence, release.state), approvals, earlier)
        )
        self.histories[plugin] = [
            entry._replace(state=changes.get(entry.sequence, entry.state))
            for entry in self.histories[plugin]
        ]
        self._changes += [
            releases.StateChange(plugin, sequence, state, "" if state == "superseded" else reason)
            for sequence, state in changes.items()
        ]

    def _audit(self, plugin: str, release: HistoryEntry, made: NewDecision, tally: Tally) -> None:
        action, more = event_of(made, tally)
        details = {"digest": release.digest, "sequence": release.sequence, "reason": made.reason}
        self._events[action].append((self._id(plugin), details | more))

    def _id(self, plugin: str) -> str:
        return f"{plugin}@{self._marketplace}"

    def _key(self, plugin: str, release: HistoryEntry) -> ReleaseKey:
        return self._marketplace, plugin, release.sequence


def decide(db: sa.Connection, decision: Decision, actor: Actor, is_person: bool) -> list[Decided]:
    """Apply a decision to every release that it names. One that cannot take it undoes them all.

    `is_person` says whether the actor counts towards a quorum.
    """
    refusals = Refusals()
    decided = attempt(db, decision, actor, is_person, refusals)
    refusals.raise_first()
    return decided


def attempt(
    db: sa.Connection, decision: Decision, actor: Actor, is_person: bool, refusals: Refusals
) -> list[Decided]:
    """Apply a decision to the releases that can take it, and add the others to `refusals`."""
    reason = decision.reason.replace("\0", "").strip()
    if decision.override and decision.verdict != "approve":
        raise InvalidError("an override", "goes only with an approval", "Leave it out.")
    if decision.override and not reason:
        raise InvalidError("an override", "needs a reason", "Say why with --reason.")
    if decision.verdict == "revoke" and decision.reason and not reason:
        raise InvalidError("a revocation", "has a blank reason", "Say why. Its users will see it.")
    names = [replace(name, id=str(PluginId.parse(name.id))) for name in decision.releases]
    for name in names:
        with refusals.of(name):
            check_seen(db, name, decision.verdict)
    named = list(
        {(one.id, one.digest): one for one in names if one not in refusals.errors}.values()
    )
    if decision.verdict == "revoke":
        return revoking.revoke(db, named, actor, reason, refusals)
    if decision.verdict == "reinstate":
        return revoking.reinstate(db, named, actor, is_person, reason, refusals)

    chosen: dict[str, list[tuple[str, ReleaseName]]] = defaultdict(list)
    for name in named:
        plugin, marketplace = PluginId.parse(name.id)
        chosen[marketplace].append((plugin, name))
    decided = []
    # In one order everywhere, so that two decisions cannot deadlock on the marketplaces' rows.
    for marketplace, some in sorted(chosen.items()):
        batch = DecisionBatch(db, marketplace, actor, {plugin for plugin, _ in some}, is_person)
        for plugin, name in some:
            with refusals.of(name):
                sequence = name.seen.sequence if name.seen else None
                release = rules.named(name.id, batch.histories[plugin], name.digest, sequence)
                if decision.verdict == "approve":
                    batch.approve(plugin, release, reason, decision.override)
                else:
                    batch.reject(plugin, release, reason)
        decided += batch.write()
    return decided


def close_marketplace(db: sa.Connection, name: str, actor: Actor) -> None:
    """Before a marketplace is removed: its waivers go with it, and its revocations outlive it."""
    waivers.end_all_of(db, name, actor)
    lineage.record_revoked_files(db, name, actor)


def marketplaces_reached(db: sa.Connection, decision: Decision) -> list[str]:
    """Name the marketplaces in which a reviewer must be allowed to decide.

    A revocation counts only where it is named: harmful bytes are stopped by whoever finds them.
    """
    names = {PluginId.parse(release.id).marketplace for release in decision.releases}
    if decision.verdict == "reinstate":
        quorums = Quorums(db, policy.current(db))
        names = names.union(*(quorums.reach_of(release.digest) for release in decision.releases))
    return sorted(names)
