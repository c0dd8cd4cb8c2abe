"""An error as the API answers with it."""

from msgspec import Struct

from azem_core.errors import AzemError


class Problem(Struct, frozen=True):
    subject: str
    cause: str
    fix: str = ""

    @classmethod
    def of(cls, error: AzemError) -> "Problem":
        # A path that is not UTF-8 arrives with surrogates, which JSON cannot carry.
        parts = (error.subject, error.cause, error.fix)
        return cls(*(part.encode(errors="backslashreplace").decode() for part in parts))

    def as_error(self) -> AzemError:
        return AzemError(self.subject, self.cause, self.fix)
