"""What all four verdicts share: who may vote, for what, and how that is recorded."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from azem_core.errors import ConflictError, RefusedError
from azem_mirror.review.quorum import Tally
from azem_mirror.store import (
    sealing,
)
from azem_mirror.store.audit import Actor
from azem_mirror.store.decisions import NewDecision, ReleaseKey

# A vote that falls short is audited apart, since the other actions say that a state changed.
_VOTE = "release.vote"


def check_voter(plugin_id: str, tally: Tally, actor: Actor, is_person: bool) -> None:
    if tally.needed > 1 and not is_person:
        raise RefusedError(
            plugin_id,
            f"needs {tally.needed} people, and the token of {actor.name} does not count as one",
            "Sign in as yourself (azem-mirror login). Without sign-on, an admin runs: "
            "azem-mirror token create NAME --role reviewer --person PERSON",
        )


def counted(vote: NewDecision, tally: Tally, actor: Actor) -> NewDecision:
    seconded = tally.besides(actor) if tally.is_met else []
    return vote._replace(is_final=tally.is_met, seconded=seconded)


def event_of(made: NewDecision, tally: Tally) -> tuple[str, dict[str, Any]]:
    """Return a decision's audit action, and the details that only some decisions have."""
    details: dict[str, Any] = {"overridden": made.overridden} if made.overridden else {}
    if tally.needed > 1:
        details |= {"needed": tally.needed, "by": [voter.name for voter in tally.voters]}
    if made.is_final:
        return f"release.{made.action}", details
    return _VOTE, {"verdict": "reinstate" if made.action == "reinstate" else "approve", **details}


def is_new_reason(given: Sequence[tuple[Actor, str]], actor: Actor, reason: str) -> bool:
    """A form that is sent twice, or a command that is run again, adds nothing to the record."""
    return bool(reason) and (actor, reason) not in given


def check_unblocked(db: sa.Connection, plugin_id: str, key: ReleaseKey) -> None:
    """No override passes a block on a package."""
    for block in sealing.blocked_in(db, sealing.lock_of(db, key), key[0]):
        cause = f"contains {block.package}, which is blocked: {block.reason}"
        raise ConflictError(plugin_id, cause, f"First run: azem-mirror unblock {block.id}")
