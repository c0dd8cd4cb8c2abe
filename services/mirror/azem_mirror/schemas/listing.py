"""How a list of releases is narrowed and ordered, in the console, the API and the command line."""

from typing import Literal

from msgspec import Struct

from azem_core.vetting.model import CapabilityKind
from azem_mirror.schemas.releases import ReleaseState

# A release in its cooldown is pending too.
ListedState = Literal[ReleaseState, "cooldown"]
CapabilityFilter = Literal["code", "no-code", CapabilityKind]
Order = Literal["demand", "capabilities", "findings", "marketplace", "name", "newest", "oldest"]


class Filters(Struct, frozen=True):
    """An empty field keeps every release."""

    words: str = ""
    marketplace: str = ""  # Its exact name.
    capability: Literal[CapabilityFilter, ""] = ""
    # Of the findings that hold a release: `any`, `none`, `block`, `warning`, or a rule's name.
    finding: str = ""
    wanted: bool = False  # Only what people asked for, or machines hold.
    sort: Literal[Order, ""] = ""

    @property
    def narrows(self) -> bool:
        return any((self.words, self.marketplace, self.capability, self.finding, self.wanted))
