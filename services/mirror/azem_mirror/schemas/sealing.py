"""Which releases contain a package of npm or PyPI, and the blocks on such packages."""

import re
from datetime import datetime
from typing import Literal

import msgspec

from azem_core.errors import InvalidError
from azem_core.sealing.lock import Ecosystem
from azem_mirror.schemas.decisions import Decided
from azem_mirror.schemas.fleet import FleetAgent, FleetCoverage
from azem_mirror.schemas.releases import ReleaseState

_LONGEST_SPEC = 400
_SPEC = re.compile(
    r"(?:(?P<ecosystem>npm|pypi):)?"
    r"(?P<name>(?:@[\w.~-]+/)?[\w.~-]+)"
    r"(?:\s*(?:@|==)\s*v?(?P<version>[0-9][\w.+!-]*))?",
    re.ASCII,
)
_WILDCARD = re.compile(r"[0-9.]+\.x(\.x)?")
_SEMVER = re.compile(r"\d+\.\d+\.\d+([-+].+)?")


class PackageSpec(msgspec.Struct, frozen=True):
    """A package, in lower case. An empty ecosystem or version stands for every one."""

    ecosystem: Ecosystem | Literal[""]
    name: str
    version: str

    @classmethod
    def parse(cls, text: str) -> "PackageSpec":
        """Refuse a range or a tag, which would match nothing and so read as an all-clear."""
        found = _SPEC.fullmatch(text.strip().lower()) if len(text) <= _LONGEST_SPEC else None
        if found:
            ecosystem = found["ecosystem"] or ("npm" if "/" in found["name"] else "")
            version = found["version"] or ""
            is_partial = ecosystem == "npm" and version and not _SEMVER.fullmatch(version)
            if not is_partial and not _WILDCARD.fullmatch(version):
                name = _pypi_name(found["name"]) if ecosystem == "pypi" else found["name"]
                return msgspec.convert(
                    {"ecosystem": ecosystem, "name": name, "version": version}, cls
                )
        raise InvalidError(
            f"package {text[:80]!r}",
            "is not a name with at most one exact version",
            "Write it as chalk, @scope/name@1.2.3 or pypi:httpx==0.28.1.",
        )

    def __str__(self) -> str:
        prefix = f"{self.ecosystem}:" if self.ecosystem else ""
        return f"{prefix}{self.name}@{self.version}" if self.version else f"{prefix}{self.name}"

    @property
    def spellings(self) -> set[str]:
        """Return the names, in lower case, that a lock may have for it."""
        return {self.name, _pypi_name(self.name)}

    def names(self, ecosystem: str, name: str) -> bool:
        spell = _pypi_name if ecosystem == "pypi" else str.lower
        return self.ecosystem in ("", ecosystem) and spell(name) == spell(self.name)

    def overlaps(self, other: "PackageSpec") -> bool:
        """Say whether some version of some package fits both."""
        return any(
            self.matches(ecosystem, other.name, other.version or self.version)
            for ecosystem in ([other.ecosystem] if other.ecosystem else ["npm", "pypi"])
        )

    def matches(self, ecosystem: str, name: str, version: str) -> bool:
        if not self.names(ecosystem, name):
            return False
        return not self.version or _covers(ecosystem, self.version, version.lower())


class Block(msgspec.Struct, frozen=True):
    """Holds each release that contains the package, and keeps a revoked one from coming back."""

    id: int
    package: PackageSpec
    marketplace: str  # Empty for all.
    reason: str
    blocked_by: str
    blocked_at: datetime


class ContainedPackage(msgspec.Struct, frozen=True):
    ecosystem: Ecosystem
    name: str
    version: str
    bundled: bool  # It comes inside another package's file.


class UsingRelease(msgspec.Struct, frozen=True):
    id: str
    version: str
    digest: str
    sequence: int
    state: ReleaseState
    packages: list[ContainedPackage]


class UnknownRelease(msgspec.Struct, frozen=True):
    """A release that may fetch any package when it runs."""

    id: str
    version: str
    digest: str
    sequence: int
    state: ReleaseState
    cause: str
    names_it: bool  # One of its commands has the package's name.


class Uses(msgspec.Struct, frozen=True, kw_only=True):
    package: PackageSpec
    releases: list[UsingRelease]
    other_versions: list[str]  # Of the same package, which releases contain.
    blocks: list[Block]
    # What the answer cannot speak for.
    unknown_releases: list[UnknownRelease]
    unsealed_marketplaces: list[str]
    inventory: bool
    coverage: FleetCoverage
    holders_of_other_plugins: int  # Machines with a plugin of which the mirror has no release.
    machines: list[FleetAgent]  # Each with only its holdings of `releases`.


class PackageRevocation(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    package: str
    reason: str


class RevokedUses(msgspec.Struct, frozen=True):
    revoked: list[Decided]
    blocks: list[Block]
    left: list[UsingRelease]  # In marketplaces where the reviewer may not decide.


def _pypi_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _covers(ecosystem: str, wanted: str, version: str) -> bool:
    """Compare as the registry does: to PyPI, 1.0 is 1.0.0. A build's `+label` is optional."""
    if "+" not in wanted:
        version = version.partition("+")[0]
    if ecosystem != "pypi":
        return wanted == version
    from packaging.utils import canonicalize_version

    return canonicalize_version(wanted) == canonicalize_version(version)
