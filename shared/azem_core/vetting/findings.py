"""Running every rule over a package."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import takewhile

from msgspec.structs import replace

from azem_core.catalog import Entry
from azem_core.files import MANIFEST_PATH
from azem_core.package import Package
from azem_core.redact import masked
from azem_core.trees.memory import File
from azem_core.vetting.capabilities import Inspection
from azem_core.vetting.hidden import visible
from azem_core.vetting.model import Finding, Severity, evidence
from azem_core.vetting.rules import RULE_NAMES, RULES, launched
from azem_core.vetting.rules.subject import MOST_FINDINGS, Subject, file_evidence
from azem_core.vetting.sealed import SealedContents, without_lock

__all__ = ["RULE_NAMES", "VETTING_VERSION", "findings_of", "presentable"]

# Raise it with any change to the rules or the survey, so that mirrors vet their releases again.
VETTING_VERSION = 5

_WORST_FIRST: tuple[Severity, ...] = ("block", "warning", "info")
_LONGEST_TEXT = 500
_LONGEST_PASSAGE = 50  # Lines.


def findings_of(
    package: Package,
    entry: Entry | None = None,
    inspection: Inspection | None = None,
    sealed: SealedContents | None = None,
) -> tuple[Finding, ...]:
    """Report what the rules find and what the plugin would lose on loading, worst first."""
    lock = sealed.lock if sealed else None
    package = replace(package, files=without_lock(package.files, lock))
    subject = Subject(package, entry, inspection or Inspection(package.files, entry), lock)
    raw = (finding for rule in RULES for finding in rule(subject))
    found = _in_authors_files(list(presentable(raw, package.files)), package)
    if sealed:
        # With an allowance of their own, so that they cannot push out the plugin's.
        found += presentable(launched.check(sealed))
    return tuple(
        sorted(
            found,
            key=lambda finding: (_WORST_FIRST.index(finding.severity), finding.path, finding.line),
        )
    )


def _in_authors_files(findings: list[Finding], package: Package) -> list[Finding]:
    """Cite the file that the author wrote, in place of one that packaging made from it.

    A copy of a finding in the author's own file joins it, and adds its evidence.
    """
    made = {path: origin for path, origin in package.origins.items() if origin != path}
    cited = [finding for finding in findings if finding.path not in made]
    places = {(own.rule, own.severity, own.path, own.cause): at for at, own in enumerate(cited)}
    for copy in (finding for finding in findings if finding.path in made):
        at = places.get((copy.rule, copy.severity, made[copy.path], copy.cause))
        if at is None:
            cited.append(replace(copy, path=made[copy.path], line=0))
        else:
            cited[at] = replace(
                cited[at], fingerprint=evidence(cited[at].fingerprint, copy.fingerprint)
            )
    # Packaging rewrites this file even where the author wrote it, which moves its lines.
    return [replace(one, line=0) if one.path == MANIFEST_PATH else one for one in cited]


def presentable(
    findings: Iterable[Finding], files: Mapping[str, File] | None = None
) -> Iterator[Finding]:
    """Fingerprint and bound each rule's findings, and make their text safe to store and show.

    A rule puts a hash of its evidence in `fingerprint`. For a finding with none, such as a
    scanner's, the evidence is the passage of `files` that it cites. Each severity has its own
    allowance, and so has lint, so that a flood of notes cannot push a block out.
    """
    passages = _Passages(files or {})
    groups: dict[tuple[str, Severity, bool], _Group] = defaultdict(_Group)
    for finding in findings:
        fired_on = finding.fingerprint or evidence(finding.cause, passages.cited_by(finding))
        fingerprint = evidence(finding.rule, finding.severity, finding.path, fired_on)
        groups[finding.rule, finding.severity, finding.is_lint].add(
            replace(finding, fingerprint=fingerprint)
        )
    for group in groups.values():
        yield from group.listed()


class _Group:
    """Findings of one rule and severity. Those past the limit fold into one."""

    def __init__(self) -> None:
        self._kept: dict[Finding, None] = {}
        self._folded = hashlib.sha256()

    def add(self, finding: Finding) -> None:
        if finding in self._kept:
            return
        if len(self._kept) >= MOST_FINDINGS:
            self._folded.update(finding.fingerprint.encode())
        if len(self._kept) <= MOST_FINDINGS:
            self._kept[finding] = None

    def listed(self) -> Iterator[Finding]:
        repeats: Counter[str] = Counter()
        for position, finding in enumerate(self._kept):
            # A second copy of a known command is new.
            repeats[finding.fingerprint] += 1
            fingerprint = evidence(finding.fingerprint, str(repeats[finding.fingerprint]))
            cause = _shown(finding.cause)
            if position == MOST_FINDINGS:
                fingerprint = self._folded.hexdigest()
                cause += " (any more like it are not listed)"
            path, fix = visible(finding.path), _shown(finding.fix)
            yield replace(finding, path=path, cause=cause, fix=fix, fingerprint=fingerprint)


class _Passages:
    """Hashes what a finding cites: from its line to the next blank one, or else its whole file."""

    def __init__(self, files: Mapping[str, File]) -> None:
        self._files = files
        self._lines = lru_cache(8)(lambda path: files[path].data.split(b"\n"))
        self._whole = lru_cache(None)(lambda path: file_evidence(files[path]))

    def cited_by(self, finding: Finding) -> str:
        if finding.is_lint or finding.path not in self._files:
            return ""
        start = finding.line - 1
        lines = self._lines(finding.path)[start : start + _LONGEST_PASSAGE] if finding.line else []
        passage = list(takewhile(bool, (line.strip() for line in lines)))
        return evidence(*passage) if passage else self._whole(finding.path)


def _shown(text: str) -> str:
    text = masked(text)  # Before cutting: half a key has no shape to mask by.
    return visible(text[:_LONGEST_TEXT]) + ("…" if len(text) > _LONGEST_TEXT else "")
