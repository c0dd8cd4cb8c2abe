"""Rules about what a plugin declares: its servers' URLs, its licence and its components."""

import re
from collections.abc import Iterator
from functools import cache, partial

from azem_core import limits
from azem_core.documents import decode_object
from azem_core.errors import AzemError
from azem_core.files import MANIFEST_PATH
from azem_core.net.http import is_loopback
from azem_core.plugin.diagnostics import (
    CANNOT_START,
    NOT_PORTABLE,
    NOTES,
    NOTHING_TO_LOAD,
    OMISSION_MESSAGES,
)
from azem_core.plugin.entry_losses import entry_losses
from azem_core.plugin.manifest import ENTRY_PATH
from azem_core.trees.memory import MemoryTree
from azem_core.vetting.licenses import is_spdx, license_of
from azem_core.vetting.model import Finding, Severity, evidence
from azem_core.vetting.rules.subject import Subject

# The reader's codes for descriptors of what a client starts or calls.
_LAUNCHING = ("hook-invalid", "mcp-invalid", "lsp-invalid", "dap-invalid", "provider-invalid")
DIAGNOSTIC_CODES = (
    *_LAUNCHING,
    "hook-differs",
    "dependency-invalid",
    *("skill-invalid", "command-invalid", "agent-invalid", "app-invalid", "theme-invalid"),
    *("rule-invalid", "icon-invalid", "asset-invalid", *OMISSION_MESSAGES),
    *(NOTHING_TO_LOAD, CANNOT_START, NOT_PORTABLE, *NOTES),
)
_MISSHAPEN = ("is malformed", "is not a map")

_LICENSE_FIX = 'Set "license" in the manifest to an SPDX expression, such as "MIT".'

_DEFAULT = re.compile(r"\$\{\w++:-|\}")
_PLAIN = re.compile(r"\s*+(?:http|ws)://([^/\\?#\s]*+)", re.IGNORECASE)


def check_plain_http(subject: Subject) -> Iterator[Finding]:
    """Report a remote server that is reached over plain HTTP."""
    for site in subject.sites:
        # `${URL:-http://host}` goes to its default on most machines.
        plain = _PLAIN.match(_DEFAULT.sub("", site.url))
        if plain and not _stays_local(plain[1]):
            cause = f'"{site.name}" is reached over plain HTTP'
            fix = "Use an https:// URL."
            yield Finding(
                "plain-http", "warning", site.path, cause, fix, site.line, evidence(site.url)
            )


def _stays_local(authority: str) -> bool:
    try:
        return is_loopback(f"http://{authority}")
    except ValueError:
        return False


def check_diagnostics(subject: Subject) -> Iterator[Finding]:
    """Report the parts of the plugin that would be skipped or misread on loading.

    That is lint, except for a descriptor that cannot be read here and that a client might run.
    """
    is_readable = cache(partial(_is_readable, subject))
    for found in subject.package.plugin.diagnostics:
        is_risk = found.code in _LAUNCHING and (
            any(words in found.cause for words in _MISSHAPEN) or not is_readable(found.path)
        )
        severity: Severity = "info" if found.code in NOTES else "warning"
        yield Finding(found.code, severity, found.path, found.cause, found.fix, is_lint=not is_risk)


def check_entry(subject: Subject) -> Iterator[Finding]:
    """Report components that are lost between a catalog entry and its plugin's manifest."""
    if subject.entry:
        has_manifest = subject.package.origins.get(MANIFEST_PATH) != ENTRY_PATH
        for found in entry_losses(MemoryTree(subject.package.files), subject.entry, has_manifest):
            yield Finding(found.code, "warning", found.path, found.cause, found.fix, is_lint=True)


def _is_readable(subject: Subject, path: str) -> bool:
    file = subject.package.files.get(path)
    if file is None or file.size > limits.DESCRIPTOR_BYTES:
        return False
    try:
        decode_object(file.data, path)
    except AzemError:
        return False
    return True


def check_pins(subject: Subject) -> Iterator[Finding]:
    """Report a "commit" in the entry's source that its "sha" overrides."""
    if subject.entry and (cause := subject.entry.overridden_pin):
        yield Finding("pin-overridden", "warning", ENTRY_PATH, cause, "Keep one.", is_lint=True)


def check_license(subject: Subject) -> Iterator[Finding]:
    """Report a licence that is missing or is not an SPDX expression."""
    expression = license_of(subject.package)
    if not expression:
        cause = "names no licence, and the plugin has no licence file that is recognised"
        yield Finding("license", "info", MANIFEST_PATH, cause, _LICENSE_FIX, is_lint=True)
    elif not is_spdx(expression):
        cause = f'gives the licence "{expression}", which is not an SPDX expression'
        yield Finding("license", "info", MANIFEST_PATH, cause, _LICENSE_FIX, is_lint=True)
