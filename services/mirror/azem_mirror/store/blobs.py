"""The content-addressed blob store, in a folder or in S3."""

import fcntl
import hashlib
import os
import re
import tempfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from azem_core.errors import InvalidError, UnreachableError
from azem_core.net import authorities, proxies
from azem_core.trees import File
from azem_core.trees.spool import Spool
from azem_mirror.disk import flush

if TYPE_CHECKING:
    from obstore.store import ClientConfig

VARIABLE = "AZEM_MIRROR_BLOBS_URL"
MARKER = "azem-mirror.json"
BLOCK_BYTES = 1024 * 1024
_CHUNK_BYTES = 256 * 1024
_PARTS_IN_FLIGHT = 2
_CONNECT_SECONDS = 3
_RETRY_SECONDS = 4
_PROBE_SECONDS = 5
_SILENCE_SECONDS = 60
_TRANSFER_SECONDS = 900
_PROBE = "probe"
# A machine's cloud identity is handed out on link-local addresses, which no proxy can reach.
_IDENTITY_SERVICES = "169.254.0.0/16"
_UNANSWERED = re.compile(r"performing \w+ (https?://)(?:\S*@)?([^/\s]+).*error sending request")


class BlobsUnavailableError(UnreachableError):
    """The store failed. That says nothing about any blob, so the work is to be tried again."""


class StoredBlob(NamedTuple):
    sha256: str
    size: int
    stored_at: float


class Blobs(ABC):
    def __init__(self, objects: LocalStore | S3Store, subject: str, via: str = "") -> None:
        self._objects = objects
        self._subject = subject
        self._via = via

    def put(self, content: bytes) -> str:
        return self.put_all([File(content)])[0]

    def put_all(self, contents: Sequence[File]) -> list[str]:
        hashes = [content.sha256 for content in contents]
        with self._translating_errors(may_be_absent=False):
            for sha256, content in zip(hashes, contents, strict=True):
                body = content.content if isinstance(content.content, bytes) else content.chunks()
                self._objects.put(_key(sha256), body, max_concurrency=_PARTS_IN_FLIGHT)
        return hashes

    def read(self, sha256: str) -> bytes | None:
        """Return a blob, or None if it is missing or damaged."""
        with suppress(FileNotFoundError), self._translating_errors():
            content = bytes(self._objects.get(_key(sha256)).bytes())
            return content if hashlib.sha256(content).hexdigest() == sha256 else None
        return None

    def load(self, sha256: str) -> File | None:
        """Like `read`, for a blob that may be too large for memory."""
        with suppress(FileNotFoundError), self._translating_errors():
            found = self._objects.get(_key(sha256))
            size = found.meta["size"]
            file = File(Spool().add(map(bytes, found.stream(_CHUNK_BYTES)), size))
            return file if file.sha256 == sha256 else None
        return None

    def read_into(self, target: IO[bytes], sha256: str) -> bool:
        """Copy a blob into a file. False means that it is missing or damaged."""
        return self._hashes_to(sha256, target.write)

    def is_intact(self, sha256: str) -> bool:
        """Hash a blob without holding it in memory."""
        return self._hashes_to(sha256, len)

    def _hashes_to(self, sha256: str, take: Callable[[bytes], object]) -> bool:
        found = hashlib.sha256()
        with suppress(FileNotFoundError), self._translating_errors():
            for chunk in self._objects.get(_key(sha256)).stream(_CHUNK_BYTES):
                found.update(chunk)
                take(bytes(chunk))
            return found.hexdigest() == sha256
        return False

    def version(self, sha256: str) -> str | None:
        """Return a text that changes when a blob is written to, or None if it is missing."""
        with suppress(FileNotFoundError), self._translating_errors():
            found = self._objects.head(_key(sha256))
            return f"{found['e_tag']} {found['last_modified']} {found['size']}"
        return None

    def block_checksums(self, sha256: str) -> list[int] | None:
        """Hash a blob, and return the CRC-32 of each block. None if it is missing or damaged."""
        found, checksums, rest = hashlib.sha256(), [], b""
        with suppress(FileNotFoundError), self._translating_errors():
            for chunk in self._objects.get(_key(sha256)).stream(_CHUNK_BYTES):
                found.update(chunk)
                rest += chunk
                while len(rest) >= BLOCK_BYTES:
                    checksums.append(zlib.crc32(rest[:BLOCK_BYTES]))
                    rest = rest[BLOCK_BYTES:]
            if found.hexdigest() == sha256:
                return [*checksums, zlib.crc32(rest)] if rest else checksums
        return None

    def read_block(self, sha256: str, number: int, checksum: int) -> bytes | None:
        """Return one block of a blob, or None if it is missing or damaged."""
        start = number * BLOCK_BYTES
        with suppress(FileNotFoundError), self._translating_errors():
            block = bytes(self._objects.get_range(_key(sha256), start=start, length=BLOCK_BYTES))
            return block if zlib.crc32(block) == checksum else None
        return None

    def list_all(self) -> list[StoredBlob]:
        """List the blobs, and nothing else that shares their folder or bucket."""
        with self._translating_errors():
            found = [entry for page in self._objects.list("sha256") for entry in page]
        return [
            StoredBlob(sha256, entry["size"], entry["last_modified"].timestamp())
            for entry in found
            if re.fullmatch("[0-9a-f]{64}", sha256 := entry["path"][-64:])
            and entry["path"] == _key(sha256)
        ]

    def remove(self, hashes: Iterable[str]) -> None:
        for sha256 in hashes:
            with suppress(FileNotFoundError), self._translating_errors():
                self._objects.delete(_key(sha256))

    def remove_partial(self) -> None:  # noqa: B027 - a bucket shows no object until it is whole
        """Remove the partial files that killed writers left."""

    @abstractmethod
    def check_usable(self) -> None:
        """Test the address and the permissions with a write that fails within seconds."""

    @contextmanager
    def _translating_errors(self, may_be_absent: bool = True) -> Iterator[None]:
        """Raise BlobsUnavailableError for any failure but the absence of one object."""
        try:
            yield
        except (BaseError, OSError) as error:
            is_absent = isinstance(error, FileNotFoundError) and "NoSuchBucket" not in str(error)
            if is_absent and may_be_absent:
                raise
            raise BlobsUnavailableError(
                self._subject,
                f"cannot be used{self._via}: {_reason(error)}",
                "Check that the store is up, has room and lets the mirror read and write.",
            ) from None


class FolderBlobs(Blobs):
    def __init__(self, folder: Path) -> None:
        super().__init__(LocalStore(folder, mkdir=True), str(folder))
        self._folder = folder

    def put_all(self, contents: Sequence[File]) -> list[str]:
        hashes = [content.sha256 for content in contents]
        # Writing a blob again would swap a published one for a copy that is not yet on disk.
        pairs = zip(contents, hashes, strict=True)
        new = [content for content, sha256 in pairs if not self.is_intact(sha256)]
        with self._locked(fcntl.LOCK_SH):
            super().put_all(new)
        # The row that names a blob outlives a power cut, so the blob and its path must too.
        files = [Path(_key(sha256)) for sha256 in hashes]
        with self._translating_errors(may_be_absent=False):
            for path in (*files, *{folder for file in files for folder in file.parents}):
                flush(self._folder / path)
        return hashes

    def check_usable(self) -> None:
        with self._translating_errors(may_be_absent=False):
            tempfile.TemporaryFile(dir=self._folder).close()

    def remove_partial(self) -> None:
        # obstore writes to KEY#1 and renames that, and lists no such name.
        if partial := list(self._folder.glob("sha256/??/*#[0-9]*")):
            with self._locked(fcntl.LOCK_EX):
                for file in partial:
                    file.unlink(missing_ok=True)

    @contextmanager
    def _locked(self, operation: int) -> Iterator[None]:
        """Lock the folder. Writers share the lock, so under LOCK_EX every partial file is stale."""
        with self._translating_errors(may_be_absent=False):
            self._folder.mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(descriptor, operation)
                yield
            finally:
                os.close(descriptor)


class S3Blobs(Blobs):
    def __init__(self, url: str) -> None:
        if not re.fullmatch(r"s3://[\w.-]+(/[^?#\s]*)?", url):
            raise InvalidError(VARIABLE, "is not an S3 URL", "Write it as s3://bucket/prefix.")
        objects, proxy = _bucket(url, _SILENCE_SECONDS), proxies.proxy_for(_endpoint())
        super().__init__(objects, VARIABLE, f" through {proxy}" if proxy else "")
        self.url = url

    def check_usable(self) -> None:
        bucket = _bucket(self.url, _PROBE_SECONDS)
        with self._translating_errors(may_be_absent=False):
            bucket.put(_PROBE, b"azem-mirror\n")

    def read_marker(self) -> bytes:
        with suppress(FileNotFoundError), self._translating_errors():
            return bytes(_bucket(self.url, _PROBE_SECONDS).get(MARKER).bytes())
        return b""

    def write_marker(self, content: bytes) -> None:
        with self._translating_errors(may_be_absent=False):
            _bucket(self.url, _PROBE_SECONDS).put(MARKER, content)


def _bucket(url: str, silence_seconds: int) -> S3Store:
    parts = urlsplit(url)
    try:
        return S3Store(
            parts.netloc,
            prefix=parts.path.strip("/") or None,
            client_options={
                **_network_options(),
                # Giving any option here hides this variable from obstore.
                "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
                "connect_timeout": timedelta(seconds=_CONNECT_SECONDS),
                "read_timeout": timedelta(seconds=silence_seconds),
                "timeout": timedelta(seconds=_TRANSFER_SECONDS),
            },
            retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=_RETRY_SECONDS)},
        )
    except (BaseError, ValueError) as error:
        fix = "Check it and the AWS_ variables."
        raise InvalidError(VARIABLE, f"cannot be used: {_reason(error)}", fix) from None


def _network_options() -> "ClientConfig":
    """Give the S3 client the same proxy and certificate authorities as every other client."""
    options: ClientConfig = {}
    if "SSL_CERT_FILE" in os.environ and (pem := authorities.combined()):
        options["root_certificate"] = pem
    in_use = proxies.proxy_for(_endpoint())
    # Given no proxy at all, the client would read the variables by its own rules.
    if proxy := in_use or proxies.configured("https") or proxies.configured("http"):
        options["proxy_url"] = proxy.url
        direct = [proxies.no_proxy_for(_endpoint()), _IDENTITY_SERVICES]
        if in_use is None:
            direct.append(urlsplit(_endpoint()).hostname or "")
        options["proxy_excludes"] = ",".join(direct)
    return options


def _endpoint() -> str:
    region = os.environ.get("AWS_REGION") or "us-east-1"
    return os.environ.get("AWS_ENDPOINT_URL") or f"https://s3.{region}.amazonaws.com"


def _key(sha256: str) -> str:
    return f"sha256/{sha256[:2]}/{sha256}"


def _reason(error: Exception) -> str:
    """Keep only the code of an S3 error, whose body can echo a key or a session token."""
    if code := re.search(r"<Code>(\w+)</Code>", str(error)):
        return f"S3 answered {code[1]}"
    if "builder error" in str(error):
        return "AWS_ENDPOINT_URL is not an https:// URL, and AWS_ALLOW_HTTP is not true"
    if failed := _UNANSWERED.search(str(error)):
        return f"no answer from {failed[1]}{failed[2]}"
    return re.sub(r"//[^/\s]*@", "//", str(error).partition("\n")[0])
