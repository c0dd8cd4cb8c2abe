"""Tokens, their roles, and the link that signs one in to the console."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from azem_mirror.schemas.settings import Seconds

Role = Literal["enrolment", "reader", "reviewer", "admin", "auditor", "publisher"]
TokenKind = Literal["", "session", "login", "git"]  # Empty unless its person made it.


class TokenRequest(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    role: Role
    expires_in_seconds: Seconds | None = None
    person: str = ""  # Whom it belongs to.
    team: str = ""
    marketplaces: tuple[str, ...] = ()  # Those that a reviewer or publisher is limited to.


class Token(Struct, frozen=True):
    name: str
    role: Role
    state: Literal["active", "expired", "revoked"]
    created_at: datetime
    expires_at: datetime | None
    person: str = ""
    team: str = ""
    marketplaces: tuple[str, ...] = ()
    kind: TokenKind = ""
    lapses_at: datetime | None = None  # Unless its person signs in before.
    refusal: str = ""  # Why it does not work now, though it is active.
    id: str = ""  # A name can pass to a later token, and this never does.

    @property
    def shown_role(self) -> str:
        """A login has its person's roles up to `role`, which is all that is known once it ends."""
        is_ceiling = self.kind == "login" and (self.state != "active" or bool(self.refusal))
        return "its person's" if is_ceiling and self.role != "reader" else self.role


class NewToken(Token, frozen=True, kw_only=True):
    token: str


class SignInLink(Struct, frozen=True):
    path: str
