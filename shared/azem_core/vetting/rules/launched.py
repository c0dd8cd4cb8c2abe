"""Runs the rules over the packages that sealed launches start. Their dependencies are not read."""

import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from azem_core import limits
from azem_core.sealing.artifacts import runs_at_start
from azem_core.terminal import abridged
from azem_core.trees.memory import File
from azem_core.vetting.capabilities.code import CodeGraph
from azem_core.vetting.capabilities.file_kinds import is_script, is_shell
from azem_core.vetting.capabilities.survey import Survey
from azem_core.vetting.model import Finding
from azem_core.vetting.rules import CONTENT_RULES, piped_download
from azem_core.vetting.rules.subject import Sources, file_evidence
from azem_core.vetting.sealed import LaunchedArchive, SealedContents, launched_archives, unpacked
from azem_core.vetting.text import is_binary

RULE = "partly-vetted"

# For all the launched packages of a release.
TEXT_BYTES = 48 * limits.MIB
UNPACKED_BYTES = 2 * limits.PACKAGE_BYTES
# A bundle holds other people's libraries, whose tables and messages look like what rules block.
_LARGEST_HANDWRITTEN = 256 * 1024
_MINIFIED_LINE = re.compile(rb"(?m)^[^\n]{5000}")
_BINARY_HEAD = 64 * 1024
_PATHS_NAMED = 3
_ENTRY_POINT = re.compile(r"(?m)^\s*+([^\s=]++)\s*+=\s*+([\w.]++)")
_STARTS_PROCESS = re.compile(
    rb"\b(?:exec|spawn|system|[Pp]open|run|call|check_call|check_output|create_subprocess)\w{0,12}\("
)
_MENTION = "has a command that runs a download"
_FIX = "Read them: azem-mirror files ID"


def check(sealed: SealedContents) -> Iterator[Finding]:
    text_left, bytes_left = TEXT_BYTES, UNPACKED_BYTES
    unread = launched_archives(sealed.lock)
    first: Mapping[str, File] = {}
    for archive, files in unpacked(sealed):
        unread.remove(archive)
        shared = {} if archive.is_first else first
        started = _started(sealed, archive, {**shared, **files})
        read = {}
        for path in _by_concern(files, started):
            file = files[path]
            # Its first bytes say what a binary is, and that is all that a rule says of it.
            if is_binary(file.head) and not is_script(path, file):
                file = File(file.read(0, _BINARY_HEAD), file.executable)
            if file.size <= text_left:
                text_left -= file.size
                read[path] = file
        first = read if archive.is_first else first
        for finding in _findings(read, {**shared, **read}, started):
            fired_on = finding.fingerprint or file_evidence(files[finding.path])
            yield replace(finding, path=archive.prefix + finding.path, fingerprint=fired_on)
        if skipped := sorted(files.keys() - read.keys()):
            cause = f"is past the {limits.in_words(TEXT_BYTES)} that rules read, which leaves out "
            cause += abridged(skipped, _PATHS_NAMED)
            path = archive.prefix + skipped[0]
            yield Finding(RULE, "warning", path, cause, _FIX, 0, archive.artifact.sha256)
        bytes_left -= sum(file.size for file in files.values())
        if bytes_left < 0:
            break
    for archive in unread:
        cause = f"{archive.artifact.filename} is past the size that rules read"
        yield Finding(RULE, "warning", "", cause, _FIX, 0, archive.artifact.sha256)


def _by_concern(files: Mapping[str, File], started: set[str]) -> list[str]:
    return sorted(files, key=lambda p: (p not in started, not is_script(p, files[p]), p))


def _findings(
    files: Mapping[str, File], whole: Mapping[str, File], started: set[str]
) -> Iterator[Finding]:
    """Only handwritten code that the launch leads to can block. Documents give notes."""
    reached: set[str] = set()
    if any(is_script(*item) for item in files.items()) or started & files.keys():
        reached = (
            files.keys() & CodeGraph(whole, Survey(modules=started & whole.keys())).run_by_clients
        )
    automatic = {path for path in reached if not _is_bundle(files[path].data)}
    sources = Sources(files, automatic)
    code = {text.path for text in sources.acted_on} | sources.opaque
    for rule in CONTENT_RULES:
        for finding in rule(sources):
            if finding.severity == "block" and finding.rule == piped_download.RULE:
                is_run = _is_handed_to_a_process(finding, files[finding.path])
                yield finding if is_run else replace(finding, severity="warning", cause=_MENTION)
            elif finding.severity == "block" and finding.path not in automatic:
                yield replace(finding, severity="warning")
            elif finding.path not in code and finding.path.endswith((".map", ".d.ts")):
                continue  # It repeats the code beside it.
            else:
                yield finding


def _is_handed_to_a_process(finding: Finding, file: File) -> bool:
    """Real servers quote installers in their messages, in more ways than `Advice` knows."""
    lines = file.data.split(b"\n", finding.line)[max(finding.line - 2, 0) : finding.line]
    return is_shell(finding.path, file) or any(map(_STARTS_PROCESS.search, lines))


def _is_bundle(data: bytes) -> bool:
    return len(data) > _LARGEST_HANDWRITTEN or bool(_MINIFIED_LINE.search(data))


def _started(
    sealed: SealedContents, archive: LaunchedArchive, files: Mapping[str, File]
) -> set[str]:
    """Name the files that the launches of a package start."""
    lock, closure = sealed.lock, archive.closure
    programs = {
        launch.program
        for launch in lock.launches
        if lock.closures[launch.closure].name == closure.name
    }
    if closure.ecosystem == "npm":
        folder = f"node_modules/{closure.name}/"
        return {program.removeprefix(folder) for program in programs} & files.keys()
    modules = {
        module.replace(".", "/")
        for path, file in files.items()
        if path.endswith(".dist-info/entry_points.txt")
        for name, module in _ENTRY_POINT.findall(file.data.decode(errors="replace"))
        if name in programs
    }
    endings = tuple(f".data/scripts/{program}" for program in programs)
    sources = {module + ending for module in modules for ending in (".py", "/__init__.py")}
    sources |= {f"{module.partition('/')[0]}/__init__.py" for module in modules}
    sources |= {path for path, file in files.items() if runs_at_start(path, file)}
    return {path for path in files if path in sources or path.endswith(endings)}
