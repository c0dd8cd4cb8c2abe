"""Files and diffs as numbered lines."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple, TypeVar

from azem_core import limits
from azem_core.redact import without_keys
from azem_core.trees.memory import File
from azem_core.vetting.changes import FOLDED_LINES, is_shown_as_text
from azem_core.vetting.masking import SecretMask
from azem_core.vetting.text import decoded, encoding_name, wide_encoding
from azem_mirror.web.console.forms import Paging, page_of

_PART_BYTES = limits.MIB
_PAGE_CHARACTERS = limits.MIB // 4
_FILE_PAGE = re.compile(r"(?:[^\n]*+\n){0,2000}+")
# A page that ends inside a line runs on to the end of the word, which may be a key to mask.
_REST_OF_WORD = re.compile(r"[\w-]{0,300}")
_DIFF_PAGE_ROWS = 1000
_ROW_CHARACTERS = 20_000
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")

_Item = TypeVar("_Item")


class FilePage(NamedTuple):
    lines: list[str]
    first_line: int
    paging: Paging
    is_binary: bool = False
    encoding: str = ""  # Named only if it is not UTF-8.


class DiffLine(NamedTuple):
    kind: Literal["hunk", "added", "removed", "same"]
    text: str
    old: int | None = None
    new: int | None = None


def text_of(path: str, data: bytes) -> str:
    """Decode a file, masked as its diff is. Vendors' keys are left to be masked page by page."""
    text = decoded(data).replace("\r\n", "\n")
    return SecretMask(path, [text]).text(text)


def file_page(path: str, file: File, page: int | None, line: int) -> FilePage:
    """Return a page of a file. With no page number, take the one on which `line` starts."""
    # A shell looks at the first line alone: a script with any bytes further on still runs.
    could_run = b"\0" not in file.read(0, limits.MIB).partition(b"\n")[0]
    if not is_shown_as_text(path, file) and (not could_run or file.head.startswith(b"\x89PNG")):
        return FilePage([], 1, Paging(1, 1, 1), is_binary=True)
    mask = SecretMask(path, _text_parts(file))

    def pages() -> Iterator[tuple[str, int]]:
        return _pages(map(mask.text, _text_parts(file)))

    first_lines = [first_line for _, first_line in pages()] or [1]
    if page is None:
        before = sum(first_line < line for first_line in first_lines)
        page = before + (line in first_lines)
    _, paging = page_of(first_lines, page, 1)
    text, first_line = next(islice(pages(), paging.page - 1, None), ("", 1))
    lines = without_keys(text).removesuffix("\n").split("\n") if text else []
    encoding = encoding_name(file.head) if wide_encoding(file.head) else ""
    return FilePage(lines, first_line, paging, encoding=encoding)


def _text_parts(file: File) -> Iterator[str]:
    """Decode a file in parts that end with a line. A file in a wide encoding is one part."""
    if wide_encoding(file.head):
        yield decoded(file.data).replace("\r\n", "\n")
        return
    reader, encoding = io.BufferedReader(file.open()), "utf-8-sig"  # type: ignore[type-var]
    while part := reader.read(_PART_BYTES) + reader.readline():
        yield part.decode(encoding, errors="replace").replace("\r\n", "\n")
        encoding = "utf-8"


def _pages(parts: Iterator[str]) -> Iterator[tuple[str, int]]:
    """Yield each page's text and first line number. A very long line takes several pages."""
    text, start, number = "", 0, 1
    while True:
        # Where a page ends depends on what follows it.
        while len(text) - start < 2 * _PAGE_CHARACTERS and (part := next(parts, "")):
            text, start = text[start:] + part, 0
        if start == len(text):
            return
        limit = start + _PAGE_CHARACTERS
        end = _end_of(_FILE_PAGE, text, start, limit)
        is_last_line_next = len(text) <= limit and text.find("\n", end) < 0
        if end == start or is_last_line_next:
            end = _end_of(_REST_OF_WORD, text, min(limit, len(text)), len(text))
        yield text[start:end], number
        start, number = end, number + text.count("\n", start, end)


def _end_of(pattern: re.Pattern[str], text: str, start: int, limit: int) -> int:
    found = pattern.match(text, start, limit)
    return found.end() if found else start


def diff_pages(unified: Iterable[str]) -> list[list[DiffLine]]:
    """Number the lines of a diff and divide them into pages, of which there is always one."""
    rows = (row for line in _numbered(unified) for row in _wrapped(line))
    return in_pages(rows, weight_of)


def weight_of(row: DiffLine) -> float:
    """The share of a page that a row fills."""
    return max(1 / _DIFF_PAGE_ROWS, len(row.text) / _PAGE_CHARACTERS)


def in_pages(items: Iterable[_Item], share: Callable[[_Item], float]) -> list[list[_Item]]:
    """Divide items into pages, by the share of a page that each fills."""
    pages: list[list[_Item]] = [[]]
    filled = 0.0
    for item in items:
        if round(filled, 6) >= 1:
            pages.append([])
            filled = 0.0
        pages[-1].append(item)
        filled += share(item)
    return pages


def _numbered(unified: Iterable[str]) -> Iterator[DiffLine]:
    old = new = 0
    for text in unified:
        if text.startswith("+"):
            yield DiffLine("added", text, new=new)
            new += 1
        elif text.startswith("-"):
            yield DiffLine("removed", text, old=old)
            old += 1
        elif text.startswith(" "):
            yield DiffLine("same", text, old, new)
            old, new = old + 1, new + 1
        else:
            yield DiffLine("hunk", text)
            if hunk := _HUNK.match(text):
                old, new = int(hunk[1]), int(hunk[2])
            elif folded := FOLDED_LINES.fullmatch(text):
                count = int(folded[1].replace(",", ""))
                old, new = (old, new + count) if folded[2] == "added" else (old + count, new)


def _wrapped(line: DiffLine) -> Iterator[DiffLine]:
    """Continue a very long line in rows that have no number, so that it can be paged."""
    yield line._replace(text=line.text[:_ROW_CHARACTERS])
    for start in range(_ROW_CHARACTERS, len(line.text), _ROW_CHARACTERS):
        yield DiffLine(line.kind, line.text[start : start + _ROW_CHARACTERS])
