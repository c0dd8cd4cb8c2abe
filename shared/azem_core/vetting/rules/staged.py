"""Reports code that is downloaded or decoded and then run, in one step or in several."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from azem_core.vetting.model import Finding, Severity, evidence
from azem_core.vetting.rules import piped_download
from azem_core.vetting.rules.decoding import blobs_in, plain_text, unscrambled
from azem_core.vetting.rules.search import Hit, Pattern
from azem_core.vetting.rules.subject import MOST_FINDINGS, Sources, Text, Use
from azem_core.vetting.rules.syntax import (
    ARGUMENTS,
    EVALUATE,
    FETCH,
    INTO_INTERPRETER,
    LANGUAGE,
    RUNS_OUTPUT_OF,
    SHELL,
)

FETCH_AND_RUN = "fetch-and-run"
DECODE_AND_RUN = "decode-and-run"

_DECODER = (
    r"(?:\b(?:g?base(?:32|64|nc)|openssl|gpg|xxd|gzip|bzip2|xz|zstd|brotli|certutil)(?:\.exe)?\b"
    r"[^\n|;&]* -(?:-?de\w+|[a-z]?[dr][a-z]{0,2})\b|\b(?:uudecode|gunzip|[bxg]?zcat|bunzip2|unxz)\b"
    r"|(?:\\x[0-9a-f]{2}|\\0?[0-7]{3}){4})"
)
_DECODING_CALL = (
    r"(?:\b(?:\w*(?:b|base|a)_?(?:16|32|64|85)_?decode\w*|decode_?(?:base)?64|frombase64\w*|atob"
    r"|unhexlify|fromhex|a2b_\w+|decompress|(?:gz)?inflate\w*|fromcharcode|str_rot13|unpack1?"
    r"|(?:codecs|base64)\.decode\w*|marshal\.loads)\(|\bbuffer\.from\([^\n]*['\"](?:base64|hex))"
)
_FETCHING_CALL = r"\b(?:urlopen|urlretrieve|(?:requests|httpx|axios|https?)\.get|fetch)\("
_EVALUATING_CALL = (
    r"(?:(?:^|[^.\w])(?:exec|eval|(?-i:Function))|\b(?:system|popen|execsync|runin\w+context"
    r"|(?:subprocess|child_process['\")]*)\.\w+|scriptblock\]::create|instance_eval)) ?\("
)
_EVALUATING = rf"(?:{_EVALUATING_CALL}|\b(?:{EVALUATE}|eval)[ (])"
_DECODED_AND_RUN = Pattern(
    rf"(?im){_DECODER}{ARGUMENTS}{INTO_INTERPRETER}"
    rf"|{_DECODING_CALL}[^\n]*{INTO_INTERPRETER}"
    rf"|{RUNS_OUTPUT_OF}[^\n]*(?:{_DECODER}|{_DECODING_CALL})"
    rf"|(?:^|[;&] *)\$\([^\n)]*{_DECODER}"
    rf"|{_EVALUATING}[^\n;]*{_DECODING_CALL}"
    # Whatever the filter is called, text that passes through one is not what then runs.
    rf"|\b(?:echo|printf|cat) [^\n|;&`]+\| *[a-z][^\n|;&`]*(?:\|[^\n|;&`]+)*{INTO_INTERPRETER}"
    rf"|\b\w+(?: [^\n|;&`]*)?<<<[^\n|;&`]+{INTO_INTERPRETER}"
    rf"|{RUNS_OUTPUT_OF}(?:echo|printf) [^\n|;&)]+\| *\w"
    r"""|\b(?:pwsh|powershell)(?:\.exe)?\b[^\n|;]*[ "'][-/]e(?:c|n[a-z]*)?["', ]+"""
    r"(?:[a-z0-9+/]{8}|\$)"
)
_FETCHED_AND_RUN = Pattern(
    rf"(?im){_EVALUATING_CALL}[^\n;]*{_FETCHING_CALL}"
    r"|\b(?:(?:deno|uv|pipx|bun) +run|npx|bunx|mshta|msiexec +/i)(?: +-\S+)* +[\"']?https?://"
    rf"|^[ \t]*\$\({FETCH}|{FETCH}[^\n]*(?:\| *crontab\b|> *\S*/\.(?:\w+rc|\w*profile)\b)"
)
# Any program can fetch or decode. A table's row and a list such as `zsh|bash` are no pipelines.
_OUTPUT_RUN = Pattern(
    rf"(?m)^[ \t]*[^\s|][^\n]* [^\s|]+(?: +\| *|\| +)(?:sudo +)?(?:/[\w/]*/)?(?:(?:ba)?sh|iex)"
    r"""(?: +-[^|\n]*)? *(?:$|[\r;&)`"'])"""
    rf"|(?i:://{ARGUMENTS}(?:{INTO_INTERPRETER}|\| *(?:\$0|while [^\n]*\beval )))"
    rf"|(?i:{RUNS_OUTPUT_OF}[^\n)]*://)"
)
_PLAIN_ECHO = re.compile(r"(?:^|(?<=[;&])) ?echo [\w ]{1,200}+\| ?(?:ba)?sh\b")
_MAKES_EXECUTABLE = r"\bchmod +(?:[ugoa]*\+[rw]*x|0?7[0-7][0-7]) "

_DOWNLOADS = Pattern(
    rf"(?im){FETCH}[^\n]*(?:https?://|\$| -o|\w\.[a-z]+/)|\bdownloadfile\(|\burlretrieve\("
    rf"|= *(?:await |[\w.]+\.|\()*{_FETCHING_CALL}"
    r"|\b(?:start-bitstransfer|gh release download|git clone) "
    r"|\bcertutil\b[^\n]*-urlcache"
    r"|\b(?:download|(?:web)?fetch|retrieve|grab|save|(?-i:[Gg]et)) [^\n]*https?://"
    r"|\b(?:scp|rsync|rclone|cp) [^\n]*\w:[^\s]"
    rf"|://(?:[^\n]*\n){{0,4}}?[^\n]*{_MAKES_EXECUTABLE}"
)
_DECODES = Pattern(rf"(?im){_DECODER}|{_DECODING_CALL}|\b(?:decode|decrypt|deobfuscate)[ :,]")
_NAMES_AN_ENCODING = Pattern(rf"(?im){_DECODER}|{_DECODING_CALL}|base ?\d|hex|rot.?13|crypt|obfusc")
_NAME = r"""[\w$~{}%/\\.:-]+"""
_STARTER = (
    rf"(?:\b(?:{SHELL}|{LANGUAGE}|source|eval|exec|{EVALUATE}|start-process|java|deno run|bun)"
    r"(?: +-[\w-]+)*[ (<]+|\b(?:chmod +(?:-\w+ +)?|install +-D?m *)"
    r"(?:[ugoa]*[+=][rw]*x\w*|0?[1357][0-7][0-7]) +"
    r"|(?:^|[;&`])[ \t]*\. +|\b(?:run|execute|launch) +`)"
)
# A path at the start of a command.
_STARTED_PATH = r"""(?:^|[;&`]|\$ |\bsudo |\b(?:run|execute) )[ \t]*["']?"""
_ORDER_TO_RUN = (
    r"\b(?:run|execute|launch|eval(?:uate)?|source) +(?:it|them|what it|whatever"
    r"|(?:the|that|this) +(?:result|output|decoded|downloaded|installer|binary|file|script"
    r"|payload|commands? (?:it|that)))\b"
    r"|\b(?:download|fetch|decode),? (?:and|then) (?:then )?(?:run|execute)\b"
    r"|\bmake (?:it|the \w+) executable|\bpipe (?:it|the \w+) (?:in)?to (?:ba)?sh"
)
_RUNS = Pattern(
    rf"""(?im){_STARTER}["']?{_NAME}|{_STARTED_PATH}[.~]?[/\\$]{_NAME}|{_ORDER_TO_RUN}"""
    rf"|{INTO_INTERPRETER}|{_EVALUATING_CALL}\w"
)
_RUN_NAME = re.compile(
    rf"""(?:{_STARTER}|{_EVALUATING_CALL}|\bcat +|\becho +)["']?({_NAME})"""
    rf"""|{_STARTED_PATH}([.~]?[/\\]{_NAME}|\$(?!\w++\.)(?>{_NAME})(?! *+[=|]))""",
    re.IGNORECASE | re.MULTILINE,
)
_SAVED_NAME = re.compile(
    rf"""(?:\s-out(?:file)? |\s-[a-z]{{0,6}}o ?|--output[\w-]{{0,9}}[ =]|-destination """
    rf"""|> *+|\btee +|["'], *+(?=["']))["']?({_NAME})|(\b\w++) *+=(?!>)"""
    rf"|\b(?:scp|rsync|rclone|cp) (?:[^\s:]{{1,80}}+ ){{0,6}}"
    rf"[^\s:]{{1,80}}+:\S{{1,500}}+ ({_NAME})",
    re.IGNORECASE,
)
_COPIED_NAME = re.compile(r"\b(?:scp|rsync) [^:\n]{1,200}+:(\S++)")
_URL = re.compile(r"""://([^\s"'`?#|;&)>]++)""")
# These save a file under the name that it has in the URL.
_KEEPS_NAME = re.compile(
    r"\s-[a-zA-Z]{0,6}O|--remote-name|(?i:wget|aria2c|(?:download|fetch) )|[Gg]et "
)
_IS_ORDER = re.compile(_ORDER_TO_RUN, re.IGNORECASE)
_LINKS_A_PROGRAM = re.compile(_MAKES_EXECUTABLE)
_STARTS_A_FILE = re.compile(
    rf"\bchmod |{_STARTED_PATH}\.[/\\]\w|\b(?:ba|z)?sh +[\w./-]+\.sh\b", re.IGNORECASE
)
_UNPACKS = re.compile(r"\b(?:tar|unzip|git clone|release download)\b|\.(?:zip|tgz|tar)\b| -\w*O\b")
_CHECKSUM = re.compile(rb"\bsha(?:256|512)?sum\b[^\n]* (?:-c|--check)\b")
_FEW_NAMES = 20  # Searching a line for this many is quicker than reading its names.
_NEARBY_LINES = 6
_NEARBY_BYTES = 2000
_LONGEST_LINE = 4000  # Names are looked for in this much of each end of a line.
_DECODE_FIX = "Write the command out as plain text."


class _Staging(NamedTuple):
    """The line that gets the code, and the lines that run it."""

    source: Hit
    runs: list[Hit]
    evidence: str


def check_downloads(subject: Sources) -> Iterator[Finding]:
    for text in subject.acted_on:
        for staging in _stagings(text, _FETCHED_AND_RUN, _DOWNLOADS):
            source, first = staging.source, staging.runs[0]
            if staging.runs[-1].start == source.start and piped_download.PIPED.finds(
                source.whole_line
            ):
                continue
            between = text.data[source.start : min(first.end, source.start + _NEARBY_BYTES)]
            is_checked = text.use.is_code and _CHECKSUM.search(between)
            severity: Severity = "info" if is_checked else "warning"
            steps = dict.fromkeys(hit.whole_line.strip()[:200] for hit in (source, first))
            cause = f"{_verb(text, 'fetch', 'fetches')}: {' … '.join(steps)}"
            fix = piped_download.FIX
            yield Finding(
                FETCH_AND_RUN, severity, text.path, cause, fix, source.line, staging.evidence
            )


def check_decoding(subject: Sources) -> Iterator[Finding]:
    for text in subject.acted_on:
        stagings = islice(_stagings(text, _DECODED_AND_RUN, _DECODES), MOST_FINDINGS + 1)
        for position, staging in enumerate(stagings):
            source = staging.source
            payloads = _payloads(text, source)
            is_apart = staging.runs[0].line > source.line + 2 and position < MOST_FINDINGS
            if is_apart and not payloads and not _NAMES_AN_ENCODING.finds(source.whole_line):
                continue  # "Decode" is an ordinary word too.
            shown = f"it decodes to: {' … '.join(payloads)}" if payloads else source.whole_line
            cause = f"{_verb(text, 'decode', 'decodes')}: {shown.strip()}"
            # The last one stands for all that are not looked at.
            rest = text.data if position == MOST_FINDINGS else b""
            fired_on = evidence(staging.evidence, *payloads, rest)
            yield Finding(
                DECODE_AND_RUN, "warning", text.path, cause, _DECODE_FIX, source.line, fired_on
            )


def check_piped_output(subject: Sources) -> Iterator[Finding]:
    """Report output that is run, from a program that is not known to fetch or to decode."""
    reported_elsewhere = (piped_download.PIPED, _DECODED_AND_RUN, _FETCHED_AND_RUN)
    for text in subject.acted_on:
        for hit in _OUTPUT_RUN.hits(text):
            line = hit.whole_line.strip()
            if not _OUTPUT_RUN.finds(_PLAIN_ECHO.sub("", line)):
                continue
            is_row = line.startswith("|") and not text.use.is_code
            if is_row and not any(map(_OUTPUT_RUN.finds, line.split("`")[1::2])):
                continue
            if not any(pattern.finds(line) for pattern in reported_elsewhere):
                cause, fix = f"runs whatever a command prints: {line}", piped_download.FIX
                yield Finding(
                    FETCH_AND_RUN, "warning", text.path, cause, fix, hit.line, hit.evidence
                )


def _verb(text: Text, order: str, action: str) -> str:
    if text.use is Use.INSTRUCTION:
        return f"tells the model to {order} and run something"
    return f"{action} and runs something"


def _stagings(text: Text, at_once: Pattern, sources: Pattern) -> Iterator[_Staging]:
    """Pair each source with what runs its file or variable, or with an order to run it nearby."""
    whole = {hit.start: hit for hit in at_once.hits(text)}
    yield from (_Staging(hit, [hit], hit.evidence) for hit in whole.values())
    found = [hit for hit in sources.hits(text) if hit.start not in whole]
    if not found:
        return
    runs = list(_RUNS.hits(text, found[0].start))
    starts = [run.start for run in runs]
    saved = [_saved_names(source) for source in found]
    wanted = set().union(*saved)
    by_name: dict[str, list[int]] = {}
    for index, run in enumerate(runs):
        line = run.whole_line.lower()
        is_named = len(wanted) > _FEW_NAMES or any(name in line for name in wanted)
        for name in _names(_RUN_NAME, run) if is_named else ():
            by_name.setdefault(name, []).append(index)
    for source, names in zip(found, saved, strict=True):
        first = bisect_left(starts, source.start)
        chosen = {
            index
            for index in range(first, min(first + _NEARBY_LINES, len(runs)))
            if _follows_from(text, source, runs[index])
        }
        for name in names:
            indexes = by_name.get(name, [])
            later = bisect_left(indexes, first)
            chosen.update(indexes[later : later + _NEARBY_LINES])
        if steps := [runs[index] for index in sorted(chosen)]:
            yield _Staging(source, steps, evidence(*(hit.evidence for hit in (source, *steps))))


def _follows_from(text: Text, source: Hit, run: Hit) -> bool:
    if run.start - source.end > _NEARBY_BYTES:
        return False
    if text.data.count(b"\n", source.end, run.start) >= _NEARBY_LINES:
        return False
    line = _ends(run)
    if text.use is Use.INSTRUCTION and _IS_ORDER.search(line):
        return True
    if text.use is Use.INSTRUCTION and run.start < source.end and _LINKS_A_PROGRAM.search(line):
        return True
    # What an archive or a repository holds has names of its own.
    return bool(_UNPACKS.search(_ends(source)) and _STARTS_A_FILE.search(line))


def _saved_names(source: Hit) -> set[str]:
    kept = _names(_URL, source) if _KEEPS_NAME.search(source.whole_line) else set()
    return kept | _names(_SAVED_NAME, source) | _names(_COPIED_NAME, source)


def _names(pattern: re.Pattern[str], hit: Hit) -> set[str]:
    paths = (found[found.lastindex or 0] for found in pattern.finditer(_ends(hit)))
    names = {path.replace("\\", "/").rpartition("/")[2].strip("${}%.:").lower() for path in paths}
    return names - {"", "-", "null", "stdin", "stdout"}


def _ends(hit: Hit) -> str:
    line = hit.whole_line
    if len(line) > 2 * _LONGEST_LINE:
        return f"{line[:_LONGEST_LINE]} {line[-_LONGEST_LINE:]}"
    return line


def _payloads(text: Text, source: Hit) -> list[str]:
    """Decode what is on the line, or else near it, as in a variable or a here-document."""
    if scrambled := unscrambled(_ends(source)):
        return [scrambled]
    nearby = text.data[max(0, source.start - _NEARBY_BYTES) : source.end + _NEARBY_BYTES]
    for passage in (source.whole_line, nearby.decode(errors="replace")):
        decoded = map(plain_text, blobs_in(passage))
        if payloads := list(filter(None, decoded)):
            return payloads
    return []
