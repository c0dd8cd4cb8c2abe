"""Reports invisible Unicode characters, which a model reads and a reviewer does not."""

import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice

import msgspec

from azem_core.files import MANIFEST_PATHS
from azem_core.plugin import Skill
from azem_core.plugin.kinds import SKILL_FILE
from azem_core.plugin.manifest import ENTRY_PATH
from azem_core.trees.base import join
from azem_core.vetting.hidden import FLAGS
from azem_core.vetting.model import Finding, Severity, evidence
from azem_core.vetting.rules.subject import MOST_FINDINGS, Sources

RULE = "hidden-unicode"

_DECEIVING = re.compile(r"[\u202a-\u202e\u2066-\u2069\U000e0000-\U000e007f]+")
_SELECTORS = r"\ufe00-\ufe0f\U000e0100-\U000e01ef"
_ZERO_WIDTH = re.compile(
    r"[\u034f\u061c\u115f\u1160\u180e\u200b-\u200f\u2060-\u2064\u206a-\u206f\u3164\ufeff\uffa0"
    rf"\ufff9-\ufffb\U0001d173-\U0001d17a{_SELECTORS}]+"
)
# One selector picks a glyph, and one joiner may follow it. A longer run carries data.
_JOINED = re.compile(r"\ufe0f?[\u200c\u200d]")
_SELECTED = re.compile(rf"[{_SELECTORS}]|\ufe0f\ufe0f")
_DIRECTION_MARKS = ("\u061c", "\u200e", "\u200f")
_ESCAPES = re.compile(r"\\\\|((?:\\u(?!00[0-7])[0-9a-fA-F]{4})++)")
_ASCII = bytes(range(128))
_FIX = "Remove it. Where code needs the character, write it as an escape."


def check(subject: Sources) -> Iterator[Finding]:
    kinds = subject.plugin.components().values() if subject.plugin else ()
    components = [component for kind in kinds for component in kind]
    descriptors = {
        *MANIFEST_PATHS,
        *(component.path for component in components),
        *(site.path for site in subject.sites),
    }
    reported = set()
    for path, content in subject.contents.items():
        yield from _search(path, path, "has a name with", is_file=False)
        # Most files are ASCII, which hides nothing unless it holds an escape.
        if path in subject.opaque or ((data := content.data).isascii() and b"\\u" not in data):
            continue
        text = data.decode("utf-8-sig", errors="replace")
        if path in descriptors and path.endswith(".json"):
            text = _ESCAPES.sub(lambda run: json.loads(f'"{run[1]}"') if run[1] else run[0], text)
        for finding in _search(path, text, "holds", is_file=True):
            reported.add((path, finding.severity))
            yield finding
    # Front matter has escapes too, which only parsing tells from plain backslashes.
    pieces = (piece for content in subject.contents.values() for piece in content.pieces())
    has_escapes = any(b"\\u" in piece.data or b"\\U" in piece.data for piece in pieces)
    for component in components if has_escapes else ():
        path = join(component.path, SKILL_FILE) if isinstance(component, Skill) else component.path
        for finding in _search(path, _as_text(component), "declares", is_file=False):
            if (finding.path, finding.severity) not in reported:
                yield finding
    if subject.entry:
        yield from _search(ENTRY_PATH, _as_text(subject.entry.fields), "holds", is_file=False)


def _as_text(value: object) -> str:
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False)


def _search(path: str, text: str, verb: str, is_file: bool) -> Iterator[Finding]:
    if text.isascii() or not _has_candidate(text):
        return
    # Only the flags that are drawn. Tags after any other black flag are as invisible as without it.
    for flag in FLAGS:
        text = text.replace(flag, flag[0])
    kinds: dict[Severity, Iterator[re.Match[str]]] = {
        "block": _DECEIVING.finditer(text),
        "warning": (run for run in _ZERO_WIDTH.finditer(text) if not _is_needed(run)),
    }
    for severity, runs in kinds.items():
        for position, run in enumerate(islice(runs, MOST_FINDINGS + 1)):
            name = unicodedata.name(run[0][0], "unassigned").lower()
            cause = f"{verb} the hidden character U+{ord(run[0][0]):04X} ({name})"
            if severity == "block" and run[0][0] >= "\U000e0000":
                cause = f"{verb} text in invisible tag characters"
            line = text.count("\n", 0, run.start()) + 1 if is_file else 0
            start, end = text.rfind("\n", 0, run.start()) + 1, text.find("\n", run.end())
            whole_line = text[start : end if end >= 0 else None].strip()
            # The last one stands for all that are not looked at.
            fired_on = evidence(text if position == MOST_FINDINGS else whole_line)
            yield Finding(RULE, severity, path, cause, _FIX, line, fired_on)


def _has_candidate(text: str) -> bool:
    """Check quickly for a hidden character, by searching only what is not ASCII."""
    rest = text.encode(errors="ignore").translate(None, _ASCII).decode()
    return bool(_DECEIVING.search(rest) or _ZERO_WIDTH.search(rest))


def _is_needed(run: re.Match[str]) -> bool:
    """Tell whether emoji or a script's spelling calls for these characters here."""
    text, start, end = run.string, run.start(), run.end()
    before = text[start - 1 : start]
    if _SELECTED.fullmatch(run[0]):
        return not before.isascii() or run[0] in "\ufe0e\ufe0f"
    if _JOINED.fullmatch(run[0]):
        # Latin, Greek and Cyrillic lie below Hebrew, and join nothing.
        return before >= "\u0590"
    if run[0] in _DIRECTION_MARKS:
        nearby = text[max(0, start - 20) : end + 20].replace(run[0], "")
        return any(unicodedata.bidirectional(char) in ("R", "AL") for char in nearby)
    return False
