"""What machines report, and how much of the fleet that covers."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from azem_core.protocol import Holding
from azem_core.terminal import counted

# An overdue report is too old to rely on. A cut-off machine has a revoked or expired token.
MachineStatus = Literal["current", "overdue", "unreported", "cut-off"]


class FleetAgent(Struct, frozen=True):
    """An agent's last report. A search or a filter keeps only the holdings that it fits."""

    id: str
    token: str
    host: str
    user: str
    reported_at: datetime | None  # None for an enrolled machine that has no report.
    plugins: list[Holding]
    revoked: list[Holding]
    unvetted: list[Holding] = []  # Those that are neither approved here nor revoked.
    status: MachineStatus | None = None  # A mirror of 0.1.0 does not say.
    unknown: list[str] = []  # Each reason why the machine may hold more than this says.


class FleetCoverage(Struct, frozen=True):
    """How much of the whole fleet is known, whatever was searched for."""

    machines: int
    # No machine is counted in two of these four.
    unreported: int
    overdue: int
    cut_off: int
    partial: int  # Their report is current, and leaves something out.
    # Reader tokens that were made by hand and have no report. Any number of machines may use one.
    silent_tokens: int
    revoked_holders: int
    revoked_holders_cut_off: int

    @property
    def unknown(self) -> int:
        return self.unreported + self.overdue + self.cut_off + self.partial

    @property
    def is_complete(self) -> bool:
        return bool(self.machines) and not (self.unknown or self.silent_tokens)

    def describe(self) -> str:
        """Say what an answer about who holds something cannot cover."""
        kinds = (
            (self.unreported, "has not reported", "have not reported"),
            (self.overdue, "has not reported lately", "have not reported lately"),
            (self.cut_off, "is cut off", "are cut off"),
            (self.partial, "has reported only in part", "have reported only in part"),
        )
        machines = counted(self.machines, "machine")
        if self.unknown:
            text = f"Of {machines}, {', '.join(counted(*kind) for kind in kinds if kind[0])}."
        elif self.machines:
            text = f"{self.machines:,} of {machines} reported lately and in full."
        else:
            text = "No machine has reported yet."
        if self.silent_tokens:
            text += f" No report has come with {counted(self.silent_tokens, 'reader token')}."
        return text


class FleetPage(Struct, frozen=True):
    inventory: bool  # Whether the policy asks agents to report.
    agents: list[FleetAgent]
    coverage: FleetCoverage | None = None  # A mirror of 0.1.0 does not say.
