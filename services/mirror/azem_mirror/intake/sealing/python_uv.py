"""Has uv resolve requirements for one target at a time, from pages that point at the relay."""

import json
import re
import sys
import tempfile
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, is_normalized_name
from packaging.version import Version

from azem_core import limits
from azem_core.errors import AzemError, InvalidError, LimitError, NotFoundError
from azem_core.sealing.model import UnsealableError
from azem_core.sealing.wheels import GLIBC_MINOR, MACOS_MAJOR, Target
from azem_core.trees import File
from azem_mirror.intake.sealing.python_index import JSON_PAGE, IndexFile, PythonIndex
from azem_mirror.intake.sealing.python_wheel import read_wheel
from azem_mirror.intake.sealing.relay import TOOL_SECONDS, Answer, Relay, find_tool
from azem_mirror.intake.sealing.resolver import check_closure_size

Pins = dict[str, Version]
NEXT_SYNC = "It is tried again at the next sync."

_UV_PLATFORMS = {
    "linux-x64": f"x86_64-manylinux_2_{GLIBC_MINOR}",
    "linux-arm64": f"aarch64-manylinux_2_{GLIBC_MINOR}",
    "darwin-x64": "x86_64-apple-darwin",
    "darwin-arm64": "aarch64-apple-darwin",
    "win32-x64": "x86_64-pc-windows-msvc",
    "win32-arm64": "aarch64-pc-windows-msvc",
}
_OPTIONS = (
    *("--no-config", "--no-sources", "--no-python-downloads", "--only-binary", ":all:"),
    *("--no-header", "--no-annotate", "--quiet", "--color", "never"),
)
_SETTINGS = {
    "MACOSX_DEPLOYMENT_TARGET": f"{MACOS_MAJOR}.0",
    "UV_HTTP_RETRIES": "0",
    "UV_HTTP_TIMEOUT": str(TOOL_SECONDS),  # The relay is silent until it has a whole file.
    "UV_NO_WRAP": "1",
}
_NAME = r"([a-z0-9][a-z0-9-]*)"
_NO_WHEEL = re.compile(
    rf"Wheels are required for `{_NAME}`|Wheels are available for `{_NAME}`"
    rf"|{_NAME}(?:\[\S*\])?(?:[=<>!~]\S*)? ha(?:s|ve) no (?:usable wheels|wheels with a matching)"
)
_URL_DEPENDENCY = re.compile(rf"`{_NAME}` was included as a URL dependency")
_LONGEST_EXPLANATION = 600


def compile_pins(
    index: PythonIndex,
    requirements: Sequence[Requirement],
    targets: Sequence[Target],
    published_before: datetime | None,
    subject: str,
) -> dict[Target, Pins]:
    """Resolve for each target. One whose Python is too old for a dependency is left out."""
    command = [find_tool("uv"), "pip", "compile", "wanted.in", "-o", "pins.txt", *_OPTIONS]
    command += ["--python", sys.executable, "--cache-dir", "cache"]
    if published_before:
        command += ["--exclude-newer", published_before.isoformat()]
    pins = {}
    with (
        tempfile.TemporaryDirectory(prefix="azem-seal-") as scratch,
        Relay(subject, _Pages(index, subject).answer) as relay,
    ):
        folder = Path(scratch)
        for target in targets:
            # uv prefers the versions that this file holds from the target before, so targets
            # differ only where they must.
            (folder / "wanted.in").write_text(_lines(requirements, target))
            where = ["--python-version", target.python]
            where += ["--python-platform", _UV_PLATFORMS[target.platform]]
            where += ["--default-index", f"{relay.url}simple"]
            finished = relay.run([*command, *where], folder, _SETTINGS)
            if finished.succeeded:
                lines = (folder / "pins.txt").read_text().split()
                pins[target] = {n: Version(v) for n, _, v in (x.partition("==") for x in lines)}
            elif error := _failure(index, finished.output, target, subject):
                raise error
    return pins


def source_only(subject: str, name: str, target: Target) -> UnsealableError:
    cause = f"needs {name}, which has no wheel for {target}, and no source is ever built"
    fix = "Ask its author to publish one, or list fewer platforms or pythons in [seal]."
    return UnsealableError(subject, cause, fix)


def not_from_index(subject: str, name: str) -> UnsealableError:
    cause = f"takes {name} from a URL, a repository or a folder"
    return UnsealableError(subject, cause, "Ask its author to publish that to an index.")


def _lines(requirements: Sequence[Requirement], target: Target) -> str:
    """Write only names, extras and versions: the file's format has options and paths too."""
    return "".join(
        f"{canonicalize_name(one.name)}[{','.join(sorted(one.extras))}]{one.specifier}\n"
        for one in requirements
        if target.meets(str(one.marker or ""))
    )


def _failure(index: PythonIndex, output: str, target: Target, subject: str) -> AzemError | None:
    text = " ".join(output.split())
    if found := _URL_DEPENDENCY.search(text):
        return not_from_index(subject, found[1])
    if found := _NO_WHEEL.search(text):
        name = next(filter(None, found.groups()))
        # What only the cooldown holds back is no cause to leave a launch unsealed.
        young = (file.filename for file in index.files(name) if not index.is_due(file))
        if target.best_wheel(young):
            cause = f"needs {name}, whose wheel for {target} is not past the cooldown"
            return NotFoundError(subject, cause, NEXT_SYNC)
        return source_only(subject, name, target)
    if "does not satisfy Python" in text and "exclude-newer" not in text:
        return None
    cause = f"cannot be resolved for {target}. uv says: {text[:_LONGEST_EXPLANATION]}"
    return InvalidError(subject, cause, NEXT_SYNC)


class _Pages:
    """Answers uv: `simple/NAME/`, and `files/NAME/FILE` with or without `.metadata`."""

    def __init__(self, index: PythonIndex, subject: str) -> None:
        self._index, self._subject = index, subject
        self._asked: set[str] = set()
        self._wheel_sizes: dict[str, int] = {}

    def answer(self, relay_url: str, path: str) -> Answer:
        kind, _, rest = unquote(path).partition("/")
        name, _, filename = rest.partition("/")
        if not is_normalized_name(name):
            raise NotFoundError(self._subject, "asks for a name that no project has")
        self._asked.add(name)
        check_closure_size(self._subject, len(self._asked))
        files = self._index.files(name)
        if kind == "simple":
            links = [_link(file, f"{relay_url}files/{name}/") for file in files]
            page = {"meta": {"api-version": "1.0"}, "name": name, "files": links}
            return Answer(File(json.dumps(page).encode()), JSON_PAGE)
        for file in files:
            if file.is_wheel and file.filename == filename.removesuffix(".metadata"):
                is_whole = file.filename == filename
                body = self._wheel(file) if is_whole else self._metadata(file)
                return Answer(body, "application/octet-stream")
        raise NotFoundError(self._subject, "asks for a file that is no wheel of the index")

    def _wheel(self, file: IndexFile) -> File:
        """Without metadata files, uv reads a whole wheel for each version that it tries."""
        wheel = self._index.download(file)
        self._wheel_sizes[file.filename] = wheel.size
        if sum(list(self._wheel_sizes.values())) > limits.CLOSURE_BYTES:
            cause = f"takes more than {limits.in_words(limits.CLOSURE_BYTES)} of wheels to resolve"
            raise LimitError(self._subject, cause, "Use an index that serves metadata files.")
        return wheel

    def _metadata(self, file: IndexFile) -> File:
        try:
            return self._index.download_metadata(file)
        except NotFoundError:  # A proxy may pass on the page's promise, and not the file.
            return File(read_wheel(file.filename, self._wheel(file)).metadata)


def _link(file: IndexFile, folder_url: str) -> dict[str, Any]:
    link: dict[str, Any] = {
        "filename": file.filename,
        "url": folder_url + quote(file.filename),
        "hashes": {},  # We check them.
        "requires-python": file.requires_python or None,
        "yanked": file.is_yanked,
        "core-metadata": file.metadata_hashes is not None,
    }
    return link | ({"upload-time": file.uploaded.isoformat()} if file.uploaded else {})
