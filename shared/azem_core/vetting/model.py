"""What vetting reports. It is stored and shown, so it never holds an unmasked key."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

Severity = Literal["info", "warning", "block"]
Change = Literal["added", "removed", "changed", "mode"]
CapabilityKind = Literal[
    "hook",
    "mcp-command",
    "remote-host",
    "command",  # Any other command line that a client runs: an editor server, `!` in a prompt.
    "executable",
    "module",
    "pre-approved-tool",
    "environment",
    "unknown",  # A field of a manifest, hook or server that we cannot classify.
]


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    path: str
    cause: str
    fix: str
    line: int = 0  # 0 when it concerns the whole file.
    # A hash of what the rule fired on, without its line. It is "" in a finding stored by 0.1.0.
    fingerprint: str = ""
    is_lint: bool = False  # Advice for the author, which is no risk and so holds no release.
    # The mirror sets these two as it assesses a release. Either keeps a finding from holding it.
    is_known: bool = False  # The approved release has it too.
    waiver: str = ""  # Who waived it, until when, and why.

    @property
    def standing(self) -> Literal["", "lint", "waived", "known"]:
        """Why a reviewer need not weigh it. Empty for a new risk."""
        if self.is_lint:
            return "lint"
        return "waived" if self.waiver else "known" if self.is_known else ""


class Capability(Struct, frozen=True):
    """Two releases share a capability when all but its `path` and `line` are equal."""

    kind: CapabilityKind
    name: str  # The event, server, file, tool or variable.
    detail: str = ""  # The command line or host.
    # Changes with anything that changes what runs and is not shown: a file's bytes, a masked value.
    fingerprint: str = ""
    path: str = ""
    line: int = 0
    is_sample: bool = False  # In a test fixture or sample, which no known client loads.

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return self.kind, self.name, self.detail, self.fingerprint

    @property
    def runs_code(self) -> bool:
        """Whether it may run code, on the user's machine or on a server that it reaches.

        Every kind counts but one: reading a variable runs nothing. No client loads a sample.
        """
        return self.kind != "environment" and not self.is_sample


class FileChange(Struct, frozen=True):
    path: str  # As in the package, so not yet safe to show.
    change: Change
    executable: bool
    is_binary: bool
    lines: list[str]  # Hunks of a unified diff, safe to show. There is no `---`/`+++` header.
    is_cut: bool
    # Of the whole change, however much is shown. None for a binary, or if too large to compare.
    lines_added: int | None = None
    lines_removed: int | None = None
    next_offset: int | None = None  # Where the next page starts, if `lines` is a page and has one.


def added_capabilities(old: Iterable[Capability], new: Iterable[Capability]) -> list[Capability]:
    """Return those that are new or changed. With the sides swapped, those that are gone.

    A sample counts on neither side, so one that stops being a sample is new.
    """
    known = {capability.identity for capability in old if not capability.is_sample}
    loaded = (capability for capability in new if not capability.is_sample)
    return [capability for capability in loaded if capability.identity not in known]


def added_samples(old: Iterable[Capability], new: Iterable[Capability]) -> list[Capability]:
    """Return the samples that are new or changed, which `added_capabilities` leaves out."""
    known = {capability.identity for capability in old if capability.is_sample}
    samples = (capability for capability in new if capability.is_sample)
    return [sample for sample in samples if sample.identity not in known]


def evidence(*parts: str | bytes) -> str:
    """Hash what a rule fired on, whole and unmasked, for a finding's fingerprint."""
    digest = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()
