"""Learning what the database lost by going back, and recovering from it."""

from azem_core import protocol
from azem_mirror.app import Mirror
from azem_mirror.auth.principal import Principal
from azem_mirror.publish.rewinds import Stamp, learn, learn_policy
from azem_mirror.review.revoking import revoke_again
from azem_mirror.schemas.rewinds import Losses, Recovery
from azem_mirror.store import audit, publications, rewinds


def notice_stamp(mirror: Mirror, stamp: Stamp) -> None:
    """Serve a publication that a reader will take, given the timestamp that it holds."""
    learn(mirror.store, stamp, "an agent's poll")
    if stamp.version >= mirror.live.served.version:
        mirror.publish()


def report_lost_policy(mirror: Mirror, principal: Principal, sent: protocol.SignedPolicy) -> None:
    """Note the revocations that an agent holds and the mirror lacks. `recover` puts them back."""
    principal.require("report")
    learn_policy(mirror.store, sent, f"the agent of {principal.name}")
    mirror.wake("publish")


def recover(mirror: Mirror, principal: Principal, recovery: Recovery) -> Losses:
    """Revoke again what was lost, and end the warnings. A reinstatement takes its own votes."""
    principal.require("administer")
    mirror.high_water_mark.compare()
    with mirror.store.write() as db:
        lost = rewinds.losses(db)
        revoke_again(db, lost.revocations, principal.actor)
        rewinds.settle(db)
        if recovery.above:
            publications.outdate(db, recovery.above)
        if lost.noticed_at or lost.restored_at or recovery.above:
            audit.record(
                *(db, principal.actor, "database.recover", rewinds.SUBJECT),
                revoked=[decision.digest for decision in lost.revocations],
                not_reinstated=[decision.digest for decision in lost.reinstatements],
                unnamed=len(lost.unnamed),
                above=recovery.above,
            )
    mirror.publish()
    return lost
