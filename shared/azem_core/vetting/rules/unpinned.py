"""Reports packages with no exact version that code fetches, or that the model is told to.

Under `seal` an exact version of an npm or PyPI package is not enough, since nobody has reviewed it
and its dependencies can move. There, only a sealed launch is pinned.
"""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice, pairwise

from azem_core.documents import decode_object, object_field
from azem_core.errors import AzemError
from azem_core.files import MANIFEST_PATH
from azem_core.plugin.manifest import ENTRY_PATH
from azem_core.sealing.commands import is_container, read_command, wrapper_words
from azem_core.sealing.lock import Lock, Place, SealedLaunch
from azem_core.sealing.model import UnsealableError
from azem_core.sealing.rewriting import split_shell
from azem_core.trees.base import base_name, join, parent
from azem_core.vetting.capabilities import RunSite
from azem_core.vetting.model import CapabilityKind, Finding, evidence
from azem_core.vetting.rules.advice import Advice
from azem_core.vetting.rules.launchers import IMAGE, LAUNCHERS, NPM, PYTHON, Registry, request_of
from azem_core.vetting.rules.search import Hit, Pattern
from azem_core.vetting.rules.subject import JAVASCRIPT, Subject, Text, Use, command_text, suffix_of

RULE = "unpinned"

_PIN_FIX = "Pin it, as in {0.example}."
SEALABLE_FIXES = (_PIN_FIX.format(NPM), _PIN_FIX.format(PYTHON))

_SUFFIX = r"(?:\.cmd|\.exe)?[\"']?"
_GAP = rf"{_SUFFIX}(?: {{1,9}}[-+]\S{{1,200}}+(?: [^\s-]\S{{0,200}}+)??){{0,4}}? {{1,9}}"
_STARTS = re.compile(
    r"\b(?:"
    + "|".join(f"({launcher.command.replace(' ', _GAP)})" for launcher in LAUNCHERS)
    + rf"){_SUFFIX}(?![^\s;&|)\]])"
)
_PROGRAMS = (
    r"\b(?:np[xm]|bunx?|pnp[xm]|yarn|deno|uvx?|m?pip[\d.x]*|PIP\w*|pipenv|poetry|pdm|docker|podman"
    r"|nerdctl"
    r"|go|gem|dnx|dotnet|nix|cargo|brew|apt|apk|dnf|yum|conda|(?:micro)?mamba|choco|winget"
    r"|luarocks|composer|Install-Module)\b"
)
# An argument list in code may go on over several lines.
_LINES = Pattern(rf"""{_PROGRAMS}(?:["'](?:,\s*\[?\s*(?:["'][^"'\n]*["']|[\w.()]+))+)?.*""")
# In prose, only what is written as a command: "use npx to start it" names no package.
_ORDERED = Pattern(rf"(?m)(?:^[ \t>$]*|`|&& |\b(?:[Rr]un|sudo|with):? |-m ){_PROGRAMS} .*")
# Between two items of an argument list in code: `"pip", "install"` or `"npm", ["i"`.
_BETWEEN_ITEMS = re.compile(r"""["']?,\s{0,80}+\[?\s{0,80}+["']([^"'\n]*+)["']""")
_COMPUTED_ITEM = re.compile(r""",\s{0,80}+\w[\w.()]{0,80}+(?=,\s{0,80}+["'])""")
_IMPORT = Pattern(r"""\b(?:from|import) *\(?["'](?:npm:|jsr:|https?://)[^"'\n]+""")
_SCRIPT_METADATA = Pattern(r"(?m)^# /// script\r?\n(?:#.*\n)+")
_DEPENDENCIES = re.compile(r"""dependencies *= *\[((?:"[^"]*+"|'[^']*+'|[^\]"'])*+)""")
_STRING = re.compile(r""""([^"]++)"|'([^']++)'""")
_LOCAL = re.compile(r"[./~]|file:|\$\{?\w*(?:ROOT|DIR)\b|\$\((?:dirname|pwd)")
_MOST_NAMED = 5
_LOCK_FILES = (
    *("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml"),
    *("yarn.lock", "bun.lock", "bun.lockb"),
)
# These fetch what a project's files list. Of them, the launchers know only some, and only if loose.
_INSTALL_OF_LISTED = re.compile(
    r"""\b(?:(?:npm|pnpm|bun)(?:\.cmd)?@(?:ci|clean-install)|uv@sync|(?:poetry|pdm)@(?:install|sync)"""
    r"""|pipenv@sync)\b""".replace("@", r"""[ "',\[]+(?:-[\w=-]+(?: [^\s-]\S*)? +)*""")
)
_INSTALLS_LISTED = Pattern(f"{_INSTALL_OF_LISTED.pattern}.*")
_FETCHES_NOTHING = re.compile(r"--(?:offline|no-index|no-sync|help|dry-run)(?![\w=-])")
# Where a command ends, or begins to pass its arguments on.
_OWN_ARGUMENTS_END = re.compile(r"[;&|`#]|\$\(| -- ")
_LEADING_OPTIONS = re.compile(r"(?:\s++-\S++)*+")
_LISTED = "the packages that its project lists"
_KINDS: dict[str, CapabilityKind] = {"mcp": "mcp-command", "lsp": "command", "hook": "hook"}
_UNSEALED_FIX = "Otherwise, approving it also approves whatever it fetches."
_RUNS_SCRIPT = Pattern(r"\b(?:npm|pnpm|yarn|bun)\b.*")
_SCRIPT_NAME = re.compile(r"[\w:.-]+")
_SEAL_FIX = "Launch a registry's package by one plain npx or uvx command, or ship its code."


def check(subject: Subject) -> Iterator[Finding]:
    advice, lists = Advice(subject), _PackageLists(subject)
    is_strict, texts = subject.lock is not None, subject.texts
    if subject.lock is not None:
        launches = _Launches(subject, subject.lock)
        yield from launches.unsealed(lists)
        texts = launches.other_commands + [text for text in texts if text.line is None]
        automatic = [text for text in texts if text.use is Use.AUTOMATIC]
        texts += lists.scripts_run_by([*automatic, *launches.sealed_commands], advice)
    for text in texts:
        if text.use is Use.INSTRUCTION:
            yield from _ordered(text, lists)
        if text.use is not Use.AUTOMATIC:
            continue
        fetched = [*_imported(text)]
        if is_strict or f"{text.path}.lock" not in subject.contents:
            fetched += _script_dependencies(text)
        if any(_LINES.hits(text)):
            fetched += _launched(_LINES.hits(advice.running(text)), lists, is_strict)
            if is_strict:
                fetched += _installed_from_lock(advice.running(text))
        for name, registry, line, fired_on in fetched:
            if is_strict and registry in (NPM, PYTHON) and not _LOCAL.match(name):
                cause, fix = f"fetches {name}, which is not sealed and so not reviewed", _SEAL_FIX
            elif not _is_fixed(name, registry):
                cause = f"runs {name}, which can change after review"
                fix = _PIN_FIX.format(registry)
            else:
                continue
            yield Finding(RULE, "warning", text.path, cause, fix, line, evidence(fired_on, name))


# A package, its registry, the line that fetches it, and the evidence.
_Fetched = tuple[str, Registry, int, str]


def _is_fixed(name: str, registry: Registry) -> bool:
    return bool(_LOCAL.match(name) or registry.pinned.search(name.partition(";")[0].strip()))


class _Launches:
    """Sorts the declared commands into the lock's launches and all that the lock does not cover."""

    def __init__(self, subject: Subject, lock: Lock) -> None:
        self._origins = subject.package.origins
        self._lock = lock
        # The hooks of one event share a place, and the lock names only an unsealed one's launcher.
        self._unsealed: dict[tuple[Place, tuple[str, ...]], tuple[list[str], list[RunSite]]] = {}
        for launch in lock.unsealed:
            causes, _ = self._unsealed.setdefault((launch.place, launch.words), ([], []))
            causes.append(launch.cause)
        self.sealed_commands: list[Text] = []
        others: dict[object, Text] = {}
        for site in subject.inspection.declared_commands():
            if rest := self._uncovered(site):
                others.setdefault((site.kind, site.name, rest), command_text(site, rest))
        self.other_commands = list(others.values())

    def unsealed(self, lists: "_PackageLists") -> Iterator[Finding]:
        """Report each launch once, even if several files declare it for as many clients."""
        reported = set()
        for (place, words), (causes, found) in self._unsealed.items():
            sites = [site for site in found if site.path == place.path] or found
            sites = sites or [RunSite(_KINDS[place.kind], place.name, " ".join(words))]
            each = causes if len(causes) == len(sites) else ["; ".join(causes)] * len(sites)
            for site, cause in zip(sites, each, strict=True):
                fired_on = evidence(site.kind, site.name, site.command)
                images = _images_in(site, lists)
                is_pinned = images and all(_is_fixed(image, IMAGE) for image in images)
                if is_pinned or fired_on in reported:
                    continue
                reported.add(fired_on)
                said = f'"{place.name}" is not sealed, so it can change after review: {cause}'
                fix = _PIN_FIX.format(IMAGE) if images else _UNSEALED_FIX
                line = site.line if site.path == place.path else 0
                yield Finding(RULE, "warning", place.path, said, fix, line, fired_on)

    def _uncovered(self, site: RunSite) -> str:
        """Return what a command has besides a launch. Its arguments may hold another command."""
        for sealed in self._lock.launches:
            if self._is_at(site, sealed.place) and (rest := self._rest(site, sealed)) is not None:
                if not sealed.program:  # It starts the plugin's own code.
                    self.sealed_commands.append(command_text(site, site.command))
                return shlex.join(rest)
        squeezed, fits = _squeezed(site.command), []
        for (place, words), (_, sites) in self._unsealed.items():
            start = _squeezed("".join(words))
            if self._is_at(site, place) and start in squeezed:
                fits.append(((squeezed.index(start), -len(start)), sites))
        if not fits:
            return site.command
        best = min(rank for rank, _ in fits)
        for sites in (sites for rank, sites in fits if rank == best):
            sites.append(site)
        return ""

    def _rest(self, site: RunSite, sealed: SealedLaunch) -> list[str] | None:
        """Return the other words of a command that is this launch."""
        words = _simple_words(site)
        rest = _without(words, sealed.words)
        if rest is None and site.path == ENTRY_PATH:
            # The catalog's entry is not published: packaging copied it, and the copy was pinned.
            with suppress(UnsealableError):
                command = read_command(tuple(words[wrapper_words(tuple(words)) :]))
                requested = self._lock.closures[sealed.closure].requested
                if command and command.launch.requirements == requested:
                    return []
        return rest

    def _is_at(self, site: RunSite, place: Place) -> bool:
        # The survey cites the manifest for the descriptors that packaging made from it.
        made_from = (
            (self._origins[place.path], MANIFEST_PATH) if place.path in self._origins else ()
        )
        is_in_file = site.path in (place.path, *made_from, ENTRY_PATH)
        return is_in_file and site.kind == _KINDS[place.kind] and place.name[:200] in site.name


def _images_in(site: RunSite, lists: "_PackageLists") -> list[str]:
    """Name the container images that a command runs, unless it fetches anything else."""
    if not is_container(_simple_words(site)):
        return []
    text = command_text(site, site.command)
    fetched = [*_launched(_LINES.hits(text), lists, is_strict=True), *_installed_from_lock(text)]
    return [found[0] for found in fetched] if all(found[1] is IMAGE for found in fetched) else []


def _simple_words(site: RunSite) -> list[str]:
    """Split a command into words. A hook that is more than one simple command has none."""
    if site.kind == "hook":
        simple = split_shell(site.command, False)
        return [word.text for word in simple.words] if simple else []
    try:
        return shlex.split(site.command)
    except ValueError:
        return []


def _without(words: list[str], run: tuple[str, ...]) -> list[str] | None:
    """Take a run of words out, or return None if it is not there."""
    for start, word in enumerate(words):
        if (word,) == run[:1] and tuple(words[start : start + len(run)]) == run:
            return words[:start] + words[start + len(run) :]
    return None


def _squeezed(command: str) -> str:
    return re.sub(r"""[\s"'\\]""", "", command)


class _PackageLists:
    """The unpinned packages in the requirements files and package.json files of a plugin."""

    def __init__(self, subject: Subject) -> None:
        self._contents = subject.contents
        self.required_by = cache(self._required_by)

    def _required_by(self, name: str) -> list[str]:
        """Name the first unpinned package in the requirements files of that name."""
        found: list[str] = []
        for path in self._by_name.get(name, ()):
            lines = self._contents[path].data.decode(errors="replace").splitlines()
            wanted = (re.split(r"(?:^|\s)(?:#|--|\\)", line)[0].strip() for line in lines)
            unpinned = (one for one in wanted if one[:1].isalnum() and not _is_fixed(one, PYTHON))
            found += islice(unpinned, 1)
        return found[:1]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._contents:
            paths.setdefault(base_name(path), []).append(path)
        return paths

    def scripts_run_by(self, texts: Iterable[Text], advice: Advice) -> list[Text]:
        """List the scripts of package.json files that code names, as `npm start` does."""
        scripts: dict[str, list[Text]] = {}
        for path in self._by_name.get("package.json", ()):
            with suppress(AzemError):
                listed = object_field(decode_object(self._contents[path].data, path), "scripts")
                for name, command in listed.items():
                    site = RunSite("command", name, path=path)
                    scripts.setdefault(name, []).append(command_text(site, str(command)))
        found: list[Text] = []
        unread = list(texts)
        while unread and scripts:
            if not any(_RUNS_SCRIPT.hits(text := unread.pop())):
                continue
            for hit in _RUNS_SCRIPT.hits(advice.running(text)):
                for word in _SCRIPT_NAME.findall(hit.match):
                    for name in (word, f"pre{word}", f"post{word}"):
                        found += scripts.get(name, ())
                        unread += scripts.pop(name, ())
        return found

    @property
    def has_python_project(self) -> bool:
        return "pyproject.toml" in self._by_name

    @cached_property
    def unlocked(self) -> list[str]:
        """Name the first unpinned dependency of a package.json that has no lock file."""
        for path in self._by_name.get("package.json", ()):
            if any(join(parent(path), lock) in self._contents for lock in _LOCK_FILES):
                continue
            with suppress(AzemError):
                needs = object_field(decode_object(self._contents[path].data, path), "dependencies")
                for name, version in needs.items():
                    if not _is_fixed(f"{name}@{version}", NPM):
                        return [f"{name}@{version}"]
        return []


def _ordered(text: Text, lists: _PackageLists) -> Iterator[Finding]:
    """Note once for each file what it tells the model to fetch. Ordinary skills do this."""
    fetched = _launched(_ORDERED.hits(text), lists)
    loose = (package for package in fetched if not _is_fixed(*package[:2]))
    if found := list(islice(loose, _MOST_NAMED)):
        names = ", ".join(dict.fromkeys(name for name, *_ in found))
        _, registry, line, _ = found[0]
        cause = f"tells the model to fetch packages that can change after review, such as {names}"
        fix = f"Pin them, as in {registry.example}."
        yield Finding(RULE, "info", text.path, cause, fix, line, evidence(names))


def _launched(
    hits: Iterable[Hit], lists: _PackageLists, is_strict: bool = False
) -> Iterator[_Fetched]:
    for hit in hits:
        items = _COMPUTED_ITEM.sub(', "$computed"', hit.match)
        line, fired_on = _BETWEEN_ITEMS.sub(r" \1", items), hit.evidence
        starts = list(_STARTS.finditer(line))
        ends = [*(start.start() for start in starts[1:]), len(line)]
        for start, end in zip(starts, ends, strict=False):
            launcher = LAUNCHERS[(start.lastindex or 1) - 1]
            arguments = line[start.end() : end]
            names, files = request_of(launcher, arguments)
            if launcher.installs and launcher.registry is NPM and not names:
                names += lists.unlocked
            for file in files:
                names += [file] if "://" in file else lists.required_by(base_name(file))
            if is_strict and launcher.registry in (NPM, PYTHON):
                is_project = launcher.command == "uv run" and lists.has_python_project
                has_remote = any(not _LOCAL.match(name) for name in names)
                # A local project has dependencies too.
                installs_listed = (launcher.installs or is_project or files) and not has_remote
                # Past its operand, the arguments of a command that runs one are that program's.
                leading = _LEADING_OPTIONS.match(arguments)
                own = leading[0] if leading and not launcher.installs else arguments
                if installs_listed and not _fetches_nothing(own):
                    names.append(_LISTED)
            yield from ((name, launcher.registry, hit.line, fired_on) for name in names)


def _installed_from_lock(text: Text) -> Iterator[_Fetched]:
    for hit in _INSTALLS_LISTED.hits(text):
        starts = [found.start() for found in _INSTALL_OF_LISTED.finditer(hit.match)]
        commands = (hit.match[start:end] for start, end in pairwise([0, *starts[1:], None]))
        if not all(map(_fetches_nothing, commands)):
            yield _LISTED, NPM, hit.line, hit.evidence


def _fetches_nothing(arguments: str) -> bool:
    own = _OWN_ARGUMENTS_END.split(arguments, maxsplit=1)[0]
    return bool(_FETCHES_NOTHING.search(own)) and "://" not in own  # As in `--find-links URL`.


def _imported(text: Text) -> Iterator[_Fetched]:
    """List what a module imports from a registry or a URL, as Deno and Bun allow."""
    if suffix_of(text.path) in JAVASCRIPT:
        for hit in _IMPORT.hits(text):
            yield re.split("[\"']", hit.match)[-1], NPM, hit.line, hit.evidence


def _script_dependencies(text: Text) -> Iterator[_Fetched]:
    """List the dependencies in a Python script's inline metadata."""
    for hit in _SCRIPT_METADATA.hits(text):
        if listed := _DEPENDENCIES.search(hit.match):
            for double, single in _STRING.findall(listed[1]):
                yield double or single, PYTHON, hit.line, ""
