"""Requests to a mirror or its export. No redirect is followed, so no other host gets the token."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import msgspec

from azem_agent.origins.mirror import folder
from azem_agent.origins.mirror.errors import (
    MissingFileError,
    PersonError,
    TokenError,
    revoked_machine,
    tampered,
)
from azem_agent.origins.mirror.signed import SignedFile
from azem_core import bundle, catalog_delta, limits, login, protocol
from azem_core.errors import AzemError, InvalidError, LimitError, RefusedError, UnreachableError
from azem_core.net import http, proxies

if TYPE_CHECKING:
    from httpx import Client, Response

# Metadata is small and is asked for first, so this is how soon an absent mirror is given up on.
METADATA_SILENCE_SECONDS = 5.0
_METADATA_SECONDS = 20.0
_METADATA_BYTES = 8 * limits.MIB
_ANSWER_BYTES = 64 * 1024

_TIMESTAMP_PATH = f"{protocol.METADATA_PATH}/timestamp.json"
_JSON = {"content-type": "application/json"}
_ROOT_NAME = re.compile(r"([0-9]+)\.root\.json")
_HEADER_TEXT = re.compile(r"[!-~]+")


class Reply(NamedTuple):
    body: bytes
    etag: str
    can_wait: bool = False
    media_type: str = ""
    bundled: bundle.Bundle | None = None  # If the timestamp came in one.


class Part(NamedTuple):
    pieces: Iterator[bytes]
    is_whole: bool  # The server ignores Range.


class MirrorClient:
    def __init__(self, url: str, token: str, on_demand: bool = False) -> None:
        """With `on_demand` the token is sent only after a 401: it may be another server's."""
        if token and not _HEADER_TEXT.fullmatch(token):
            raise InvalidError(
                "the token", "has spaces or characters that no token has", "Copy it again."
            )
        self.url = url
        self._offered = "" if folder.is_folder(url) else token
        self.token_in_use = "" if on_demand else self._offered
        # Named to the mirror with each request for the timestamp, so that it can ask for it again.
        self.last_report = ""
        self.held_etag = ""  # Named too, so that a mirror that has gone back can sign above it.
        self.is_report_wanted = False
        self.lapse_warning = ""  # Set while the token's person should sign in again soon.
        self.bundled: bundle.Bundle | None = None  # What came with the latest timestamp.

    def close(self) -> None:
        if "_http" in vars(self):
            self._http.close()

    def metadata(self, name: str, etag: str = "") -> Reply:
        """Get a metadata file. While `etag` still describes it, the body is empty."""
        path = f"{protocol.METADATA_PATH}/{name}"
        if path == _TIMESTAMP_PATH:
            self.bundled = None
        if self.bundled:
            if path in self.bundled.files:
                return Reply(self.bundled.files[path], "")
            if (root := _ROOT_NAME.fullmatch(name)) and int(root[1]) > self.bundled.newest_root:
                raise MissingFileError(self.url, f"does not have {path}")
        return self._get(path, _METADATA_BYTES, METADATA_SILENCE_SECONDS, _METADATA_SECONDS, etag)

    def has_root(self, version: int) -> bool:
        try:
            self.metadata(f"{version}.root.json")
        except (MissingFileError, TokenError):  # Object stores forbid what they do not have.
            return False
        return True

    def timestamp(self, etag: str, policy: str) -> Reply:
        """Get the timestamp, in a bundle where there are any. `policy` is the held one's hash."""
        return self._bundle(_TIMESTAMP_PATH, policy, etag)

    def next_timestamp(self, etag: str, seconds: int, policy: str = bundle.NO_POLICY) -> Reply:
        """Like `timestamp`, but a running mirror waits up to `seconds` for `etag` to go stale."""
        return self._bundle(_TIMESTAMP_PATH, policy, etag, seconds)

    def first_root(self) -> tuple[bytes, Reply | None]:
        """Get 1.root.json. A mirror that makes bundles sends its timestamp and the rest along."""
        reply = self._bundle(f"{protocol.METADATA_PATH}/1.root.json", bundle.EVERYTHING)
        return (self.metadata("1.root.json").body, reply) if reply.bundled else (reply.body, None)

    def changed_catalog(self, path: str, length: int, earlier: bytes) -> bytes | None:
        """Get a catalog by its difference from an earlier one. The caller checks the result."""
        if folder.is_folder(self.url) or not (held := catalog_delta.held_parts(earlier)):
            return None
        patience, asking = (
            (http.SILENCE_SECONDS, http.TRANSFER_SECONDS),
            {catalog_delta.HEADER: held.header},
        )
        try:
            reply = self._get(path, length, *patience, asking=asking)
        except LimitError:
            return None
        is_delta = reply.media_type == catalog_delta.MEDIA_TYPE
        return catalog_delta.apply_delta(held, reply.body, length) if is_delta else reply.body

    def probe(self) -> "Response":
        """Ask for the timestamp past any cache. Only the status and the headers are read."""
        path, headers = _TIMESTAMP_PATH, {"cache-control": "no-cache"}
        with self._request("GET", path, headers, METADATA_SILENCE_SECONDS) as response:
            return response

    def enrolment_root(self) -> bytes:
        path = protocol.ENROLMENT_ROOT_PATH
        return self._get(path, _METADATA_BYTES, METADATA_SILENCE_SECONDS, _METADATA_SECONDS).body

    def enrol(self, request: protocol.Enrolment) -> protocol.Enrolled:
        path, document = protocol.ENROLMENT_PATH, msgspec.json.encode(request)
        with self._request("POST", path, _JSON, http.SILENCE_SECONDS, document) as response:
            body = _body(response, _ANSWER_BYTES, self.url, _METADATA_SECONDS)
        if response.is_success:
            with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                return msgspec.json.decode(body, type=protocol.Enrolled)
        elif response.status_code == HTTPStatus.CONFLICT:
            raise revoked_machine(self.url)
        elif response.status_code not in (400, 401, 403):
            raise self._refusal(path, response)
        elif response.status_code == 403 and login.PERSON_HEADER in response.headers:
            cause = "enrols a machine only in a person's name"
            raise PersonError(self.url, cause, "Run `azem-agent login`.")
        problem = login.explained_refusal(body)
        if problem is None:
            cause = f"did not answer the enrolment as a mirror does (HTTP {response.status_code})"
            raise UnreachableError(self.url, cause, "Look for a proxy in between.")
        subject, cause, _ = problem
        raise RefusedError(
            self.url,
            f"did not enrol this machine: {subject[:200]} {cause[:200]}",
            "Ask this machine's administrator for a managed file with a valid enrolment token.",
        )

    def signed_file(self, path: str, sha256: str, length: int, subject: str) -> bytes:
        """Download a file, and check it against its signed length and SHA-256."""
        buffer = io.BytesIO()
        self.save(SignedFile(path, sha256, length, subject), buffer)
        return buffer.getvalue()

    def save(self, signed: SignedFile, file: BinaryIO) -> None:
        """Like `signed_file`, but into `file`. After an error its content is not to be used."""
        if folder.is_folder(self.url):
            signed.write(folder.stream(self.url, signed.path, signed.length), file)
            return
        silence, seconds = http.SILENCE_SECONDS, http.TRANSFER_SECONDS
        with self._request("GET", signed.path, {}, silence, seconds=seconds) as response:
            self._note_lapse(response)
            if response.status_code != HTTPStatus.OK:
                raise self._refusal(signed.path, response)
            signed.write(self._pieces(response, signed.path, signed.length), file)

    @contextmanager
    def part(self, signed: SignedFile, wanted: range) -> Iterator[Part | None]:
        """Ask for some bytes of a file. None means that the server would not give them."""
        span = f"{wanted[0]}-{wanted[-1]}"
        headers = {"range": f"bytes={span}", "accept-encoding": "identity"}
        silence, seconds = http.SILENCE_SECONDS, http.TRANSFER_SECONDS
        with self._request("GET", signed.path, headers, silence, seconds=seconds) as response:
            status, given = response.status_code, response.headers.get("content-range", "")
            if status == HTTPStatus.OK:
                yield Part(self._pieces(response, signed.path, signed.length), is_whole=True)
            elif status == HTTPStatus.PARTIAL_CONTENT and given.startswith(f"bytes {span}/"):
                yield Part(self._pieces(response, signed.path, len(wanted)), is_whole=False)
            else:
                yield None

    def post(self, path: str, document: bytes) -> bool:
        """Send a document. False means that this is a static copy, which takes none."""
        if folder.is_folder(self.url):
            return False
        with self._request("POST", path, _JSON, METADATA_SILENCE_SECONDS, document) as response:
            # Object stores forbid what file servers do not find or implement.
            is_forbidden = response.status_code == HTTPStatus.FORBIDDEN and not self.token_in_use
            if response.status_code in (404, 405, 501) or is_forbidden:
                return False
            if not response.is_success:
                raise self._refusal(path, response)
            return True

    def _bundle(self, path: str, held: str, etag: str = "", wait: int | None = None) -> Reply:
        patience = (METADATA_SILENCE_SECONDS + (wait or 0), _METADATA_SECONDS)
        self.bundled = None
        reply = self._get(path, _METADATA_BYTES, *patience, etag, wait, {bundle.HEADER: held})
        if reply.media_type != bundle.MEDIA_TYPE:
            return reply
        try:
            self.bundled = msgspec.msgpack.decode(reply.body, type=bundle.Bundle)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise tampered(f"the metadata of {self.url}", str(error)) from None
        return reply._replace(body=self.bundled.timestamp, bundled=self.bundled)

    def _get(
        self,
        path: str,
        limit: int,
        silence: float,
        seconds: float,
        etag: str = "",
        wait: int | None = None,
        asking: Mapping[str, str] = {},
    ) -> Reply:
        if folder.is_folder(self.url):
            return Reply(folder.read(self.url, path, limit), "")
        headers = {**asking, "if-none-match": etag} if etag else {**asking}
        if wait is not None:
            headers["prefer"] = f"wait={wait}"
        if self.held_etag and not etag and path == _TIMESTAMP_PATH:
            headers[protocol.HELD_HEADER] = self.held_etag
        if self.last_report and path == _TIMESTAMP_PATH:
            headers[protocol.REPORT_HEADER] = self.last_report
        with self._request("GET", path, headers, silence, seconds=seconds) as response:
            self.is_report_wanted |= protocol.REPORT_WANTED_HEADER in response.headers
            self._note_lapse(response)
            can_wait = "wait" in response.headers.get("preference-applied", "")
            if etag and response.status_code == HTTPStatus.NOT_MODIFIED:
                return Reply(b"", etag, can_wait)
            if response.status_code != HTTPStatus.OK:
                raise self._refusal(path, response)
            body = _body(response, limit, f"{self.url}/{path}", seconds)
            tag = response.headers.get("etag", "")
            media_type = response.headers.get("content-type", "").partition(";")[0]
            return Reply(body, tag if _HEADER_TEXT.fullmatch(tag) else "", can_wait, media_type)

    def _note_lapse(self, response: "Response") -> None:
        lapse = response.headers.get(login.LAPSE_HEADER, "")
        self.lapse_warning = login.lapse_warning(lapse, self.url, "azem-agent")

    def _pieces(self, response: "Response", path: str, limit: int) -> Iterator[bytes]:
        from azem_core.net.client import bounded_body

        return bounded_body(response, limit, f"{self.url}/{path}")

    @contextmanager
    def _request(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        silence: float,
        body: bytes | None = None,
        seconds: float = _METADATA_SECONDS,
    ) -> Iterator["Response"]:
        from azem_core.net.client import exchange

        for token in dict.fromkeys((self.token_in_use, self._offered)):
            sent = headers | ({"authorization": f"Bearer {token}"} if token else {})
            with exchange(
                self._http,
                method,
                f"{self.url}/{path}",
                self.url,
                silence=silence,
                seconds=silence + seconds,
                headers=sent,
                content=body,
            ) as response:
                if token == self._offered or response.status_code != HTTPStatus.UNAUTHORIZED:
                    yield response
                    return
            self.token_in_use = self._offered

    @cached_property
    def _http(self) -> "Client":
        # An export in a folder is read without httpx, which is slow to import.
        from azem_core.net.client import new_client

        return new_client()

    def _refusal(self, path: str, response: "Response") -> AzemError:
        status = response.status_code
        if limited := http.over_limit(self.url, status, response.headers):
            return limited
        if status == HTTPStatus.UNAUTHORIZED and login.PERSON_HEADER in response.headers:
            body = _body(response, _ANSWER_BYTES, self.url, _METADATA_SECONDS)
            if problem := login.explained_refusal(body):
                subject, cause, fix = problem
                cause = f"sends this machine no updates or revocations: {subject} {cause}"
                return PersonError(self.url, cause, fix)
        if status in (401, 403):
            cause = "refused the token" if self.token_in_use else "needs a token"
            return TokenError(
                self.url,
                f"{cause} (HTTP {status})",
                "Get a valid reader token from its operator, set AZEM_TOKEN to it and run "
                f"`azem-agent connect {self.url}`. Where people sign in, use "
                f"`azem-agent login`.{proxies.doubt(self.url)}",
            )
        if status in (404, 410):
            return MissingFileError(
                self.url, f"does not have {path}", "Check that this is a mirror's URL."
            )
        if 300 <= status < 400:
            return RefusedError(
                self.url,
                f"redirects elsewhere (HTTP {status}), and the agent follows no redirect",
                "Connect to the mirror's final URL.",
            )
        fix = f"Try again later.{proxies.doubt(self.url)}"
        return UnreachableError(self.url, f"answered HTTP {status}", fix)


def _body(response: "Response", limit: int, subject: str, seconds: float) -> bytes:
    from azem_core.net.client import bounded_body

    return b"".join(bounded_body(response, limit, subject, seconds))
