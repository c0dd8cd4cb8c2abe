"""HTTP downloads within the access rules, checked again at every redirect."""

import base64
import hashlib
from pathlib import Path
from urllib.parse import unquote, urljoin

import httpx

from azem_core.errors import InvalidError, NotFoundError, UnreachableError, VerificationError
from azem_core.net import http, proxies
from azem_core.net.client import bounded_body, new_client, unreachable, within
from azem_core.singleflight import SingleFlight
from azem_core.sources.access import AccessRules, Route
from azem_core.sources.addresses import parse_address
from azem_core.sources.cache import SourceCache
from azem_core.sources.work import MOST_REDIRECTS, HostLimiter, token_for, too_many_redirects
from azem_core.trees import File, FolderTree
from azem_core.trees.base import Kind
from azem_core.trees.spool import Spool, spooled

_STRONGEST_FIRST = ("sha512", "sha384", "sha256", "sha1")


class Downloads:
    """Each URL is requested once in a sync, and kept on disk so that memory stays flat."""

    def __init__(self, rules: AccessRules, limiter: HostLimiter, cache: SourceCache) -> None:
        self._rules = rules
        self._limiter = limiter
        self._cache = cache
        self._files = SingleFlight[tuple[str, Path]]()
        # It keeps no cookie, and each request brings its own token.
        self._client = new_client()

    def close(self) -> None:
        self._client.close()

    def get(self, url: str, limit: int, accept: str = "*/*") -> bytes:
        return self.get_page(url, limit, accept)[1]

    def get_page(self, url: str, limit: int, accept: str) -> tuple[str, bytes]:
        """Also return the URL that redirects led to, which is the base of relative links."""
        base, file = self._saved(url, limit, accept)
        return base, file.read_bytes()

    def get_file(self, url: str, limit: int) -> File:
        """Like `get`, for what may be too large for memory."""
        with self._saved(url, limit, "*/*")[1].open("rb") as file:
            return File(spooled(file))

    def _saved(self, url: str, limit: int, accept: str) -> tuple[str, Path]:
        return self._files.get((url, limit), lambda: self._save(url, limit, accept))

    def _save(self, url: str, limit: int, accept: str) -> tuple[str, Path]:
        address = parse_address(url)
        route = self._rules.route(address)
        file = self._cache.scratch() / "download"
        if route.address.scheme == "file":
            local = Path(unquote("/" + "/".join(route.address.segments))).resolve()
            with file.open("wb") as output:
                output.writelines(_local_file(local, limit).chunks())
            return url, file
        for _ in range(MOST_REDIRECTS + 1):
            location = self._request(route, limit, accept, file)
            if location is None:
                return url, file
            url, route = location, self._rules.redirect(route, parse_address(location))
        raise too_many_redirects(str(address))

    def _request(self, route: Route, limit: int, accept: str, file: Path) -> str | None:
        """Write the body to a file, or return the URL that the server redirects to."""
        subject = str(route.address)
        try:
            with (
                self._limiter.turn(route) as left,
                within(seconds := min(http.TRANSFER_SECONDS, left), subject) as deadline,
                self._client.stream(
                    "GET",
                    route.address.url,
                    headers=_headers(route, accept),
                    timeout=httpx.Timeout(
                        min(http.SILENCE_SECONDS, left), connect=http.CONNECT_SECONDS
                    ),
                    extensions=deadline,
                ) as response,
            ):
                if response.has_redirect_location:
                    return urljoin(route.address.url, response.headers["location"])
                _check_status(response.status_code, route, self._rules.token_hint)
                with file.open("wb") as output:
                    output.writelines(bounded_body(response, limit, subject, seconds))
        except httpx.HTTPError as error:
            raise unreachable(subject, error) from None
        except (httpx.InvalidURL, ValueError):
            fix = "Check the URL."
            raise InvalidError(subject, "is, or leads to, a malformed URL", fix) from None
        return None


def verify(file: File, integrity: str, subject: str) -> None:
    """Check a file against the strongest of the `<algorithm>-<base64>` hashes given."""
    stated = [each.partition("?")[0] for each in integrity.split()]
    for algorithm in _STRONGEST_FIRST:
        if any(each.startswith(f"{algorithm}-") for each in stated):
            digest = hash_of(file, algorithm)
            if f"{algorithm}-{base64.b64encode(digest).decode()}" in stated:
                return
            cause = f"does not match its stated {algorithm}: it has {digest.hex()}"
            raise VerificationError(subject, cause, "Ask its publisher which is right.")
    raise VerificationError(subject, "comes with no hash to check", "Publish it again with one.")


def hash_of(file: File, algorithm: str) -> bytes:
    found = hashlib.new(algorithm)
    for chunk in file.chunks():
        found.update(chunk)
    return found.digest()


def _local_file(path: Path, limit: int) -> File:
    tree = FolderTree(path.parent)
    node = tree.node(path.name)
    if node and node.kind is Kind.FILE and node.size <= limit:
        return File(tree.load(path.name, node.size, Spool()))
    return File(tree.read(path.name, limit))  # It raises what is wrong.


def _headers(route: Route, accept: str) -> dict[str, str]:
    token = token_for(route)
    if not token:
        return {"accept": accept}
    basic = base64.b64encode(token.encode()).decode()
    login = f"Basic {basic}" if ":" in token else f"Bearer {token}"
    return {"accept": accept, "authorization": login}


def _check_status(status: int, route: Route, token_hint: str) -> None:
    subject = str(route.address)
    doubt = proxies.doubt(route.address.url)
    if status in (401, 403):
        fix = "Name a token variable for it with --token-env VAR or --credential PREFIX=VAR."
        if route.token_env:
            fix = f"Check the token in {route.token_env}."
        elif token_hint:
            fix = token_hint
        raise UnreachableError(subject, f"denied access (HTTP {status})", fix + doubt)
    if status in (404, 410):
        raise NotFoundError(subject, f"was not found (HTTP {status})", "Check the URL.")
    if status != 200:
        raise UnreachableError(subject, f"answered HTTP {status}", f"Try again later.{doubt}")
