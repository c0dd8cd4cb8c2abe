"""Reads the operator's Python index, in the JSON of PEP 691 or the HTML of PEP 503."""

from collections.abc import Mapping
from datetime import UTC, datetime
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from azem_core import limits
from azem_core.documents import decode_text
from azem_core.errors import InvalidError, NotFoundError, RefusedError, VerificationError
from azem_core.singleflight import SingleFlight
from azem_core.sources.downloads import hash_of
from azem_core.trees import File
from azem_mirror.intake.sealing.resolver import Sealing

JSON_PAGE = "application/vnd.pypi.simple.v1+json"
_ACCEPT = f"{JSON_PAGE}, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_PAGE_BYTES = 64 * limits.MIB
_METADATA_BYTES = 16 * limits.MIB
_STRONG_HASHES = ("sha256", "sha384", "sha512")


class IndexFile(NamedTuple):
    """A wheel or a source archive, as a project's page lists it."""

    filename: str
    version: Version
    url: str
    hashes: Mapping[str, str]
    requires_python: str
    is_yanked: bool
    uploaded: datetime | None
    metadata_hashes: Mapping[str, str] | None  # None if it has no metadata file (PEP 658).

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")


class _Link(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    requires_python: str | None = None
    yanked: bool | str | None = None
    upload_time: str | None = None
    core_metadata: bool | dict[str, str] | None = None


class _Page(msgspec.Struct):
    files: list[_Link]


class PythonIndex:
    def __init__(self, sealing: Sealing) -> None:
        self._downloads = sealing.downloads
        self._url = sealing.settings.python_index.rstrip("/")
        self._published_before = sealing.published_before
        self._pages = SingleFlight[list[IndexFile]]()

    def files(self, name: str) -> list[IndexFile]:
        """List the files of a project, whose name is normalised."""
        return self._pages.get(name, lambda: self._read_page(name))

    def is_due(self, file: IndexFile) -> bool:
        """Tell whether a file is known to be past the cooldown."""
        before = self._published_before
        return before is None or (file.uploaded is not None and file.uploaded < before)

    def download(self, file: IndexFile) -> File:
        if not any(name in file.hashes for name in _STRONG_HASHES):
            fix = "Use an index that gives the SHA-256 of each file."
            raise VerificationError(file.filename, "comes with no hash to check", fix)
        wheel = self._downloads.get_file(file.url, limits.ARTIFACT_BYTES)
        return _verified(wheel, file.hashes, file.filename)

    def download_metadata(self, file: IndexFile) -> File:
        parts = urlsplit(file.url)
        url = parts._replace(path=f"{parts.path}.metadata").geturl()
        metadata = self._downloads.get_file(url, _METADATA_BYTES)
        return _verified(metadata, file.metadata_hashes or {}, f"{file.filename}.metadata")

    def _read_page(self, name: str) -> list[IndexFile]:
        try:
            url, data = self._downloads.get_page(f"{self._url}/{name}/", _PAGE_BYTES, _ACCEPT)
        except NotFoundError:
            fix = "Check its name, and python_index in [seal]."
            raise NotFoundError(name, "is not in the Python index", fix) from None
        subject = f"the index's page of {name}"
        text = decode_text(data, subject)
        try:
            if text.lstrip().startswith("{"):
                links = msgspec.json.decode(text, type=_Page).files
            else:
                links = _Anchors(text, url).links
        except (ValueError, AssertionError, RecursionError, msgspec.DecodeError) as error:
            fix = "Check python_index in [seal]."
            raise InvalidError(subject, f"is malformed: {error}", fix) from None
        files = [file for link in links if (file := _file_of(link, name, url))]
        if self._published_before and files and not any(file.uploaded for file in files):
            cause = "gives no upload times, so the cooldown cannot be kept"
            raise RefusedError(subject, cause, "Use an index that has them, or no cooldown.")
        return files


def admits_python(requires_python: str, python: str) -> bool:
    """Apply a Requires-Python as uv does: its upper bounds and its mistakes are ignored."""
    try:
        specifiers = SpecifierSet(requires_python)
    except InvalidSpecifier:
        return True
    lower = (one for one in specifiers if one.operator in (">", ">=", "==", "~="))
    return all(
        one.contains(python) or Version(python) > Version(one.version.removesuffix(".*"))
        for one in lower
    )


class _Anchors(HTMLParser):
    def __init__(self, text: str, page_url: str) -> None:
        super().__init__()
        self.links: list[_Link] = []
        self._base = page_url
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "base":
            self._base = urljoin(self._base, given.get("href", ""))
        if tag != "a" or "href" not in given:
            return
        url, fragment = urldefrag(given["href"])
        metadata = given.get("data-core-metadata", given.get("data-dist-info-metadata", "false"))
        link = _Link(
            filename=unquote(urlsplit(url).path.rpartition("/")[2]),
            url=urljoin(self._base, url),
            hashes=_hashes_in(fragment),
            requires_python=given.get("data-requires-python"),
            yanked="data-yanked" in given,
            upload_time=given.get("data-upload-time"),
            core_metadata=_hashes_in(metadata) or metadata == "true",
        )
        self.links.append(link)


def _hashes_in(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name: value} if value else {}


def _file_of(link: _Link, project: str, page_url: str) -> IndexFile | None:
    """Return None for what is no wheel or source archive of the project, such as an egg."""
    parse = parse_wheel_filename if link.filename.endswith(".whl") else parse_sdist_filename
    try:
        name, version, *_ = parse(link.filename)
        url = urldefrag(urljoin(page_url, link.url)).url
    except ValueError:
        return None
    # The name becomes a path on the agent's disk.
    if name != project or not all(c.isalnum() or c in "._-+!" for c in link.filename):
        return None
    metadata = link.core_metadata
    return IndexFile(
        link.filename,
        version,
        url,
        link.hashes,
        link.requires_python or "",
        bool(link.yanked),
        _time_of(link.upload_time),
        metadata if isinstance(metadata, dict) else {} if metadata else None,
    )


def _time_of(text: str | None) -> datetime | None:
    try:
        time = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _verified(file: File, hashes: Mapping[str, str], subject: str) -> File:
    for name in _STRONG_HASHES:
        if name in hashes and (found := hash_of(file, name).hex()) != hashes[name].lower():
            cause = f"does not match its stated {name}: it has {found}"
            raise VerificationError(subject, cause, "Ask its publisher which is right.")
    return file
