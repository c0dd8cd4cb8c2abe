"""How the files of two releases differ."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

from msgspec import structs

from azem_core.limits import MIB
from azem_core.redact import without_keys
from azem_core.trees.memory import File
from azem_core.vetting import text
from azem_core.vetting.capabilities.file_kinds import is_script
from azem_core.vetting.hidden import HIDDEN, visible
from azem_core.vetting.line_diff import unified
from azem_core.vetting.masking import SecretMask
from azem_core.vetting.model import Change, FileChange


@dataclass
class DiffLimits:
    """How much one comparison may read and show. It spends a copy as it goes."""

    bytes_read: int
    lines_read: int
    lines_shown: int
    characters_shown: int
    lines_of_a_file: int


ORDINARY = DiffLimits(32 * MIB, 500_000, 30_000, 2 * MIB, lines_of_a_file=5_000)
FULL = DiffLimits(32 * MIB, 1_000_000, 2_000_000, 48 * MIB, lines_of_a_file=2_000_000)

# Stands for a run of blank lines. No line of a file can pass for it, since each has its mark first.
FOLDED_LINES = re.compile(r"\\ ([\d,]+) blank lines (added|removed)")
_FEWEST_FOLDED_LINES = 10
_MEDIA_NAME = re.compile(r"\.(?:png|jpe?g|gif|webp|ico|[ot]tf|woff2?)$", re.IGNORECASE)
_MEDIA_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|\0\0\x01\0|\0\x01\0\0|OTTO|wOF[F2]", re.DOTALL
)
_ABSENT = File(b"")


def file_changes(
    old_files: Mapping[str, File], new_files: Mapping[str, File], limits: DiffLimits = ORDINARY
) -> list[FileChange]:
    """List every file that differs, by path, with as much of each diff as the limits allow."""
    changes = []
    for change in _raw_changes(old_files, new_files, limits):
        sides = (files.get(change.path, _ABSENT).data for files in (old_files, new_files))
        has_content = any(not line.startswith("\\") for line in change.lines)
        mask = SecretMask(change.path, map(_exact_text, sides) if has_content else ())
        lines = [_shown(line, mask) for line in change.lines]
        changes.append(structs.replace(change, lines=lines))
    return sorted(changes, key=lambda change: change.path)


def not_wholly_shown(old_files: Mapping[str, File], new_files: Mapping[str, File]) -> list[str]:
    """List the paths whose change a reviewer cannot read in the ordinary diff.

    Those are the files that it cuts, and new or changed binaries other than pictures and fonts.
    """
    return sorted(
        change.path
        for change in _raw_changes(old_files, new_files, ORDINARY)
        if change.is_cut or _is_unreadable(change, new_files)
    )


def is_shown_as_text(path: str, file: File) -> bool:
    """Whether a file is text, or is run or given to a model as text whatever bytes it holds."""
    is_read_as_text = is_script(path, file) or path.lower().endswith((".md", ".json"))
    return is_read_as_text or not text.is_binary(file.head)


def _is_unreadable(change: FileChange, new_files: Mapping[str, File]) -> bool:
    if not change.is_binary or change.change in ("removed", "mode"):
        return False
    return not (_MEDIA_NAME.search(change.path) and _MEDIA_START.match(new_files[change.path].head))


def _raw_changes(
    old_files: Mapping[str, File], new_files: Mapping[str, File], limits: DiffLimits
) -> Iterator[FileChange]:
    """Yield the changes with their lines cut to the limits, but not yet masked or safe to show."""
    paths = [
        path for path in {*old_files, *new_files} if old_files.get(path) != new_files.get(path)
    ]
    # Removals and documents go last, so that a flood of them cannot push a script past the limits.
    paths.sort(
        key=lambda path: (path not in new_files, path.lower().endswith((".md", ".txt")), path)
    )
    left = replace(limits)
    for path in paths:
        yield _change(path, old_files.get(path), new_files.get(path), left)


def _change(path: str, old: File | None, new: File | None, left: DiffLimits) -> FileChange:
    latest, is_same = new or old or _ABSENT, (old or _ABSENT).has_content_of(new or _ABSENT)
    kind: Change = "added" if not old else "removed" if not new else "changed"
    is_binary = not is_shown_as_text(path, latest)
    notes = []
    if old and new and old.executable != new.executable:
        kind = "mode" if is_same else kind
        notes.append(f"\\ {'Now' if new.executable else 'No longer'} executable")
    change = FileChange(path, kind, latest.executable, is_binary, notes, is_cut=False)
    if is_binary:
        return change
    if is_same:
        return structs.replace(change, lines_added=0, lines_removed=0)

    before, after = old or _ABSENT, new or _ABSENT
    notes = notes + _encoding_notes(before.head, after.head)
    size, count = before.size + after.size, _line_feeds(before) + _line_feeds(after)
    if size > left.bytes_read or count > left.lines_read:
        # With both sides present, only a comparison could give the counts.
        has_both = before.size and after.size
        added, removed = (None, None) if has_both else map(_line_count, (after, before))
        return structs.replace(
            change, lines=notes, is_cut=True, lines_added=added, lines_removed=removed
        )
    left.bytes_read -= size
    left.lines_read -= count
    diff = _diff(before.data, after.data) or ["\\ The bytes differ, and the text is the same"]
    marks = Counter(line[0] for line in diff)
    lines, is_cut = _within_limits(_blank_lines_folded(diff), left)
    return structs.replace(
        change, lines=notes + lines, is_cut=is_cut, lines_added=marks["+"], lines_removed=marks["-"]
    )


def _encoding_notes(before: bytes, after: bytes) -> list[str]:
    old, new = text.encoding_name(before or after), text.encoding_name(after or before)
    if old != new:
        return [f"\\ Encoding changed from {old} to {new}"]
    return [f"\\ Encoded as {new}"] if text.wide_encoding(after or before) else []


def _line_feeds(file: File) -> int:
    return sum(chunk.count(b"\n") for chunk in file.chunks())


def _line_count(file: File) -> int:
    if not text.wide_encoding(file.head):
        return _line_feeds(file) + (file.read(max(file.size - 1, 0), 1) not in (b"", b"\n"))
    content = text.decoded(file.data)
    return content.count("\n") + (content[-1:] not in ("", "\n"))


def _exact_text(data: bytes) -> str:
    """Decode a file. In UTF-8, keep a byte order mark and stray bytes, since those may differ."""
    return text.decoded(data) if text.wide_encoding(data) else data.decode(errors="surrogateescape")


def _diff(before: bytes, after: bytes) -> list[str]:
    sides = [_exact_text(before), _exact_text(after)]
    # A carriage return is shown unless every line of both sides ends in one.
    if all(side.count("\r\n") == side.count("\n") for side in sides):
        sides = [side.replace("\r\n", "\n") for side in sides]
    lines = []
    for line in unified(*map(_split, sides)):
        lines.append(line.removesuffix("\n"))
        if not line.endswith("\n") and not line.startswith("@"):
            lines.append("\\ No newline at end of file")
    return lines


def _split(content: str) -> list[str]:
    """Split at line feeds alone, and keep them."""
    *whole, last = content.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])


def _blank_lines_folded(diff: Iterable[str]) -> Iterator[str]:
    # Lines of context come at most six in a row, so only added and removed lines are folded.
    for mark, group in groupby(diff, lambda line: "" if line[1:].strip(text.BLANKS) else line[0]):
        lines = list(group)
        if mark and len(lines) >= _FEWEST_FOLDED_LINES:
            yield f"\\ {len(lines):,} blank lines {'added' if mark == '+' else 'removed'}"
        else:
            yield from lines


def _within_limits(diff: Iterable[str], left: DiffLimits) -> tuple[list[str], bool]:
    """Take whole lines while there is room, and say whether any was left out."""
    lines: list[str] = []
    for line in diff:
        is_full = len(lines) >= left.lines_of_a_file or not left.lines_shown
        if is_full or len(line) > left.characters_shown:
            return lines, True
        # Spent even if the line then does not fit, which bounds the search for hidden characters.
        left.characters_shown -= len(line)
        growth = _growth_when_spelt_out(line)
        if growth > left.characters_shown:
            return lines, True
        left.characters_shown -= growth
        left.lines_shown -= 1
        lines.append(line)
    return lines, False


def _growth_when_spelt_out(line: str) -> int:
    is_plain = line.isascii() and line.isprintable()
    return 0 if is_plain else len("<U+0000>") * HIDDEN.subn("", line)[1]


def _shown(line: str, mask: SecretMask) -> str:
    mark, content = line[0], line[1:]
    if mark in "-+ ":
        content = mask.line(content)
    return mark + visible(text.spaces_folded(without_keys(content)))
