"""Vetting a package on this machine, for a developer who has yet to trust it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from azem_agent.installed.scan import Install
from azem_core.protocol import ScanResult
from azem_core.trees import File

if TYPE_CHECKING:
    from azem_core.sealing.lock import Lock
    from azem_core.vetting.model import Capability, Finding
    from azem_core.vetting.sealed import SealedContents


class PackageReport(NamedTuple):
    """What a package runs and what the rules find in it, with secrets masked."""

    findings: list["Finding"]  # The gravest first.
    capabilities: list["Capability"]
    samples: list["Capability"]
    lint: list["Finding"]


class VettedCopy(NamedTuple):
    copy: Literal["offered", "installed"]
    version: str
    digest: str | None
    scan_results: tuple[ScanResult, ...]
    report: PackageReport | None  # None when the package cannot be had or read.
    unknown_because: str = ""


def installed_files(install: Install) -> Mapping[str, File]:
    from azem_core.package.build import collect
    from azem_core.trees import FolderTree

    return collect(FolderTree(install.path), "")[0]


def is_known_sealed(install: Install) -> bool:
    """A repository writes its own receipts, so it could hide a file as the lock."""
    return install.trust == "trusted" and install.is_marked_sealed


def vet(files: Mapping[str, File], is_sealed: bool = False) -> PackageReport:
    """Of a sealed release, the packages that it launches are named and not read."""
    # The rules are slow to import, and of the commands that load the manager only `show` vets.
    from azem_agent.installed.sealed import lock_in
    from azem_core.package import Package, digest_of, list_files
    from azem_core.plugin import read_plugin
    from azem_core.trees import MemoryTree
    from azem_core.vetting.capabilities import Inspection
    from azem_core.vetting.findings import findings_of
    from azem_core.vetting.sealed import closure_capabilities, without_lock

    lock = lock_in(files) if is_sealed else None
    files = without_lock(files, lock)
    listing, inspection = list_files(files), Inspection(files)
    package = Package(files, listing, digest_of(listing), read_plugin(MemoryTree(files)))
    findings = findings_of(package, None, inspection, _without_artifacts(lock) if lock else None)
    capabilities = (*inspection.capabilities(), *(closure_capabilities(lock) if lock else ()))
    return PackageReport(
        findings=[finding for finding in findings if not finding.is_lint],
        capabilities=[capability for capability in capabilities if not capability.is_sample],
        samples=[capability for capability in capabilities if capability.is_sample],
        lint=[finding for finding in findings if finding.is_lint],
    )


def _without_artifacts(lock: "Lock") -> "SealedContents":
    """Tell the rules which launches are sealed. `show` downloads none of their files."""
    from azem_core.vetting.sealed import SealedContents

    closures = tuple(replace(closure, packages=()) for closure in lock.closures)
    return SealedContents(replace(lock, closures=closures), lambda _: File(b""))
