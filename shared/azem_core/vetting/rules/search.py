"""Searching untrusted bytes in linear time."""

from collections.abc import Iterator
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from azem_core.vetting.model import evidence
from azem_core.vetting.rules.subject import Piece, Text, Use


class Hit(NamedTuple):
    line: int
    match: str
    whole_line: str
    start: int  # The offsets of the whole line.
    end: int
    evidence: str


class Pattern:
    """An RE2 expression over bytes, so that no input is slow or fails to decode.

    It must not run on over line ends, or each search could read to the end of the file. A line
    that a shell would continue is joined to the next for it.
    """

    def __init__(self, expression: str) -> None:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.never_capture = True
        self._compiled = re2.compile(expression.encode(), options)

    def finds(self, line: str) -> bool:
        return any(self.hits(Text("", line.encode(errors="replace"), Use.DOCUMENT)))

    def spans(self, data: bytes) -> Iterator[tuple[int, int]]:
        """Yield the offsets of each match, in the data as it is written."""
        return (found.span() for found in self._compiled.finditer(data))

    def hits(self, text: Text, position: int = 0) -> Iterator[Hit]:
        """Yield the first match on each line that has one, from the line at `position`."""
        for piece in text.pieces(position):
            yield from self._hits_in(piece, max(position - piece.offset, 0), text.line)

    def _hits_in(self, piece: Piece, position: int, declared_at: int | None) -> Iterator[Hit]:
        data, joined = piece.data, piece.joined
        line = data.count(b"\n", 0, position) + piece.line
        while position < len(data) and (found := self._compiled.search(joined, position)):
            start = max(position, data.rfind(b"\n", position, found.start()) + 1)
            end = joined.find(b"\n", found.end()) + 1 or len(data)
            line += data.count(b"\n", position, start)
            yield Hit(
                line if declared_at is None else declared_at,
                found.group().decode(errors="replace"),
                data[start:end].decode(errors="replace"),
                piece.offset + start,
                piece.offset + end,
                evidence(data[start:end].strip()),
            )
            line += data.count(b"\n", start, end)
            position = end
