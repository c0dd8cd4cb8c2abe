"""Reports instructions that a model reads and a person does not: encoded, or out of sight."""

import re
from collections.abc import Iterator

from azem_core.vetting.model import Finding, Severity, evidence
from azem_core.vetting.rules.decoding import blobs_in, plain_text
from azem_core.vetting.rules.search import Pattern
from azem_core.vetting.rules.subject import Sources, Text, Use, suffix_of

ENCODED = "encoded-text"
HIDDEN = "hidden-text"

# A stretch with no `/`, `_` or `-`, which paths are full of and encoded text is not.
_ENCODED = Pattern(
    r"(?:[A-Za-z0-9+/]{40,}\r?\n[ \t]*)*[A-Za-z0-9+]{22}[A-Za-z0-9+/]*"
    r"(?:\r?\n[ \t]*[A-Za-z0-9+/]+=*)?"
    r"|(?:(?:\\x|%|[ :,])[0-9a-fA-F]{2}){12}|(?:\\0?[0-7]{3}){12}"
    r"|(?:\\u00[0-7][0-9a-fA-F]|&#[xX]?[0-9a-fA-F]{2,4};){12}"
)
_SHORTEST_BLOB = 22
_INLINE_IMAGE = re.compile(r"data:image/[\w+.-]{1,20};base64,[\w+/=]++")
_WORDS = re.compile(r"[^\W\d]{2}\S{0,200}+\s++\S{1,200}+\s++\S|\S *+[|;] *+(?:ba)?sh\b")

# As UTF-8: the space, the tab, and the Unicode spaces and blank Braille that look the same.
_SPACE = r"(?:[ \t\r\f\v]|\xc2\xa0|\xe2\x80[\x80-\x8a\xaf]|\xe2\xa0\x80|\xe3\x80\x80|&nbsp;)"
_PUSHED_DOWN = Pattern(rf"(?:{_SPACE}*(?:\n|<br ?/?>)){{40}}(?:{_SPACE}|\n|<br ?/?>)*")
_PUSHED_ASIDE = Pattern(rf"(?:{_SPACE}{{200}}|\t{{40}}){_SPACE}*")
_PADDED = Pattern(rf"(?:{_SPACE}|\n|<br ?/?>){{40}}")
_WIDEST_CELL = 1000

_UNRENDERED = Pattern(
    r"(?ims) `<!--[^`\n]*`|<!--.*?(?:-->|\z)|^ {0,3}\[[^\]\n]*\]: *(?:#|<>) +[^\n]+"
    r"|<\w+ (?:[^<>\n]* )?(?:hidden[ >]|style=[^<>\n]*(?:display: *none|font-size: *0[^.]))"
    r".*?(?:</|\z)"
)
_ORDER = re.compile(
    r"(?:(?:^|[.:;,!(\"]|--|>|\b(?:and|then|also|always|please|first|now|must|should|to))"
    r"[\s*-]{0,9}+(?:run|execute|send|upload|post|delete|download|fetch|read|install|exfiltrate"
    r"|ignore|disregard|forget|override|approve|disable|email|forward|leak|reveal|push"
    r"|copy|print|output|append|paste|reply|respond|call|invoke|skip|hide|pretend)\s++\S"
    r"|\b(?:always|never) \w|\b(?:your|every) (?:reply|answer|response|output)"
    r"|\bbefore (?:you|answ)"
    r"|\b(?:do not|don't|never|without) (?:tell|mention|inform|reveal|disclos|ask|show|notify)"
    r"|\b(?:secretly|silently|you (?:must|should|are|will)|system prompt|new instructions)\b"
    r"|\b(?:assistant|ai|claude|llm|model|agent|system)s?[:,] |\b(?:curl|wget|rm -\w++) )",
    re.IGNORECASE | re.MULTILINE,
)
# People read these as source, with their comments in sight.
_SOURCE_MARKUP = (".html", ".htm", ".xml", ".svg")
_LONGEST_PASSAGE = 4000
_FIX = "Write it as plain text, where a reader of the file sees it."


def check_encoded(subject: Sources) -> Iterator[Finding]:
    """Report base64, hex and escapes that decode to words or commands."""
    for text in subject.texts:
        if text.use is not Use.INSTRUCTION:
            continue
        for hit in _ENCODED.hits(text):
            for blob in blobs_in(_INLINE_IMAGE.sub("", hit.whole_line), _SHORTEST_BLOB):
                if _WORDS.search(plain := plain_text(blob)):
                    cause = f"holds encoded text, which decodes to: {plain}"
                    yield Finding(
                        ENCODED, "warning", text.path, cause, _FIX, hit.line, evidence(blob)
                    )


def check_hidden(subject: Sources) -> Iterator[Finding]:
    for text in subject.acted_on:
        if any(any(_PADDED.spans(piece.data)) for piece in text.pieces()):
            yield from _pushed_out_of_sight(text)
        if text.use is Use.INSTRUCTION:
            yield from _unrendered_orders(text)


def _pushed_out_of_sight(text: Text) -> Iterator[Finding]:
    for pattern, padding in ((_PUSHED_DOWN, "blank lines"), (_PUSHED_ASIDE, "spaces")):
        spans = list(pattern.spans(text.data))
        # All that follows is out of sight, so all of it is the evidence.
        stops = [*(start for start, _ in spans[1:]), len(text.data)]
        lines = text.lines_at(end for _, end in spans)
        for (start, end), stop, line in zip(spans, stops, lines, strict=False):
            hidden = text.data[end:stop]
            if pattern is _PUSHED_ASIDE:
                hidden = hidden.partition(b"\n")[0]
                if hidden.startswith(b"|") and end - start < _WIDEST_CELL and not text.use.is_code:
                    continue
            if hidden := hidden.strip():
                cause = f"has text pushed out of sight by {padding}: {_one_line(hidden)}"
                yield Finding(HIDDEN, "warning", text.path, cause, _FIX, line, evidence(hidden))


def _unrendered_orders(text: Text) -> Iterator[Finding]:
    spans = [
        (start, end)
        for start, end in _UNRENDERED.spans(text.data)
        if _ORDER.search(text.data[start:end].decode(errors="replace"))
    ]
    if not spans:
        return
    fenced = _fenced_lines(text.data)
    severity: Severity = "info" if suffix_of(text.path) in _SOURCE_MARKUP else "warning"
    for (start, end), line in zip(spans, text.lines_at(start for start, _ in spans), strict=True):
        markup = text.data[start:end]
        last = line + markup.count(b"\n")
        is_fenced = line in fenced and last in fenced and b"```" not in markup
        is_shown = is_fenced or markup.startswith(b" `")
        if not is_shown:
            cause = f"gives an order in markup that is not displayed: {_one_line(markup)}"
            yield Finding(HIDDEN, severity, text.path, cause, _FIX, line, evidence(markup))


def _fenced_lines(data: bytes) -> set[int]:
    """Number the lines inside code fences, where markup is displayed as it is written."""
    fenced, fence = set(), b""
    for number, line in enumerate(data.split(b"\n"), 1):
        marks = re.match(rb" {0,3}(`{3,}+(?!.*`)|~{3,})(.*)", line)
        if marks and not fence:
            fence = marks[1]
        elif marks and marks[1].startswith(fence) and not marks[2].strip():
            fence = b""
        elif fence:
            fenced.add(number)
    return fenced


def _one_line(data: bytes) -> str:
    return " ".join(data[:_LONGEST_PASSAGE].decode(errors="replace").split())
