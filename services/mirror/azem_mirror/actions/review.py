"""Decisions on releases, waivers, and blocks on packages."""

import sqlalchemy as sa

from azem_core.errors import RefusedError
from azem_core.names import PluginId
from azem_mirror.app import Mirror
from azem_mirror.auth.principal import Principal
from azem_mirror.review import decisions, preview, revoking, uses
from azem_mirror.review.automatic import review_automatically
from azem_mirror.review.waivers import waive
from azem_mirror.schemas import Decided, Decision
from azem_mirror.schemas.decisions import DecisionPreview
from azem_mirror.schemas.sealing import Block, PackageRevocation, PackageSpec, RevokedUses
from azem_mirror.schemas.waivers import Waived, Waiver, WaiverRequest
from azem_mirror.store import releases, sealing, waivers


def decide(mirror: Mirror, principal: Principal, decision: Decision) -> list[Decided]:
    """Approve, reject, revoke or reinstate releases. Returns once that is published."""
    principal.require("decide")
    with mirror.store.write() as db:
        decision = _authorised(db, principal, decision)
        apply = preview.decide_as_previewed if decision.expected else decisions.decide
        decided = apply(db, decision, principal.actor, principal.counts_as_person)
    mirror.publish()
    return decided


def preview_decision(mirror: Mirror, principal: Principal, decision: Decision) -> DecisionPreview:
    """Say what a decision would do, by making it in a transaction that is rolled back."""
    principal.require("decide")
    with mirror.store.write() as db:
        decision = _authorised(db, principal, decision)
        found = preview.preview(db, decision, principal.actor, principal.counts_as_person)
        db.rollback()
    return found


def _authorised(db: sa.Connection, principal: Principal, decision: Decision) -> Decision:
    for marketplace in decisions.marketplaces_reached(db, decision):
        principal.require("decide", marketplace)
    return revoking.with_dropped_releases(db, decision)


def revoke_uses(mirror: Mirror, principal: Principal, request: PackageRevocation) -> RevokedUses:
    """Block a package and revoke what contains it, where the principal may decide."""
    principal.require("decide")
    package = PackageSpec.parse(request.package)
    with mirror.store.write() as db:
        done = uses.revoke(db, package, request.reason, principal.actor, principal.marketplaces)
    mirror.publish()
    return done


def lift_block(mirror: Mirror, principal: Principal, number: int, reason: str) -> Block:
    """Lift a block, and review what it held. Returns once any approval is published."""
    principal.require("decide")
    with mirror.store.write() as db:
        block = sealing.get_block(db, number)
        if principal.marketplaces and not block.marketplace:
            fix = "Ask a reviewer who is not limited to some."
            raise RefusedError(f"block {number}", "holds in every marketplace", fix)
        principal.require("decide", block.marketplace)
        sealing.unblock(db, block, reason.replace("\0", "").strip(), principal.actor)
        for marketplace in sorted(releases.counts(db, "pending")):
            if block.marketplace in ("", marketplace):
                review_automatically(db, marketplace)
    mirror.publish()
    return block


def waive_findings(mirror: Mirror, principal: Principal, request: WaiverRequest) -> Waived:
    """Waive findings, and review what that frees. Returns once any approval is published."""
    principal.require("decide")
    marketplace = PluginId.parse(request.id).marketplace
    principal.require("decide", marketplace)
    with mirror.store.write() as db:
        granted = waive(db, request, principal.actor)
        approved, _ = review_automatically(db, marketplace)
    mirror.publish()
    return Waived(granted, approved)


def end_waiver(mirror: Mirror, principal: Principal, number: int) -> Waiver:
    principal.require("decide")
    with mirror.store.write() as db:
        principal.require("decide", PluginId.parse(waivers.get(db, number).id).marketplace)
        return waivers.end(db, number, principal.actor)
