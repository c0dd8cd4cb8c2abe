"""What a mirror lost when its database went back to an earlier state."""

from datetime import datetime
from typing import Annotated

import msgspec

from azem_core.terminal import counted

HOW_TO_RECOVER = "See it with `azem-mirror recover --dry-run`, then run: azem-mirror recover"
# Only the database knew of these, so neither an agent nor the data folder can tell what was lost.
NOT_RECOVERED = (
    "Any token revoked, person disabled or package blocked in the lost time is allowed again, "
    "and recovering does not change that."
)
# For each of them, the command that lists it and the one that does it again.
REDO_COMMANDS = (
    ("Tokens", "azem-mirror token list", "azem-mirror token revoke NAME"),
    ("People", "azem-mirror person list", "azem-mirror person disable NAME"),
    ("Blocks", "azem-mirror blocks", "azem-mirror revoke --uses PACKAGE --reason TEXT"),
)
# Versions are Unix times. This one is in the year 2286.
HIGHEST_VERSION = 10**10


class LostDecision(msgspec.Struct, frozen=True):
    id: str  # Empty if the mirror has lost the release too, and nobody could name it.
    version: str
    digest: str
    reason: str
    at: datetime
    is_reinstated_here: bool = False
    has_release: bool = True  # False if the mirror has no such release of this plugin.


class Losses(msgspec.Struct, frozen=True):
    noticed_at: datetime | None = None  # None if nothing is known to be lost.
    revocations: list[LostDecision] = []  # In force on agents, and not here.
    reinstatements: list[LostDecision] = []  # The other way round.
    unnamed: list[datetime] = []  # When one or the other was made, which no agent has named.
    restored_at: datetime | None = None  # Of a `restore` that no `recover` has followed.

    @property
    def cause(self) -> str:
        counts = {
            "revocation": len(self.revocations),
            "reinstatement": len(self.reinstatements),
        }
        lost = [counted(count, noun) for noun, count in counts.items() if count]
        if self.unnamed:
            lost.append("revocations or reinstatements that no agent has named yet")
        return f"went back to an earlier state, and lost {' and '.join(lost) or 'later changes'}"


class Recovery(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    above: Annotated[int, msgspec.Meta(ge=0, le=HIGHEST_VERSION)] = 0  # A version to sign above.
