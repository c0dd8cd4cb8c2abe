"""Pins a mirror's root."""

import re
from contextlib import closing
from urllib.parse import urlsplit

from azem_agent.home.lock import read_settled
from azem_agent.home.paths import Home
from azem_agent.origins.mirror import folder, update
from azem_agent.origins.mirror.client import MirrorClient
from azem_agent.origins.mirror.errors import another_root
from azem_agent.origins.mirror.state import MirrorConnection, load_connection, marketplace_of
from azem_agent.origins.mirror.waiting import importing_while_asking
from azem_core import protocol
from azem_core.errors import ConflictError, InvalidError, RefusedError, VerificationError
from azem_core.net import http
from azem_core.redact import without_credentials


def connect(
    home: Home,
    url: str,
    token: str,
    root_sha256: str | None,
    allow_http: bool,
    taken: set[str],
    is_own: bool = False,
) -> MirrorConnection:
    """`taken` holds the names of the marketplaces that were added directly.

    `is_own` says that this mirror is known to have admitted `token`.
    """
    url = folder.url_of(url.strip()) or checked_url(url, allow_http)
    expected = "" if root_sha256 is None else checked_fingerprint(root_sha256)

    def step(old: MirrorConnection | None) -> MirrorConnection:
        # A stored token belongs to the URL that it was given for.
        credential = token or (old.token if old and old.state.url == url else "")
        # $AZEM_TOKEN may still hold the mirror's token when a home moves to an export.
        on_demand = (
            old is not None
            and not is_own
            and (not old.token or (old.state.url != url and token == old.token))
        )
        with closing(MirrorClient(url, credential, on_demand)) as client:
            root, reply = (
                (client.metadata("1.root.json").body, None) if old else client.first_root()
            )
            credential = client.token_in_use
            check_root(url, protocol.root_fingerprint(root), expected, old)
            if old is None:
                with update.first_contact(home, client, root, credential, reply) as connection:
                    return _without_clash(connection, taken)
            # Carry on from what was trusted, so that reconnecting cannot be used to roll back.
            return update.follow(home, client, old._replace(token=credential))

    with importing_while_asking(url, "azem_agent.origins.mirror.trust", "filelock"):
        return update.advance(home, read_settled(home, lambda: load_connection(home)), step)


def _without_clash(connection: MirrorConnection, taken: set[str]) -> MirrorConnection:
    if clashes := taken.intersection(map(marketplace_of, connection.targets)):
        raise ConflictError(
            connection.state.url,
            f"has a marketplace named {min(clashes)}, and so does this home",
            f"Run `azem-agent marketplace remove {min(clashes)}`, then connect again.",
        )
    return connection


def check_root(url: str, found: str, expected: str, old: MirrorConnection | None) -> None:
    if expected and found != expected:
        raise VerificationError(
            url,
            f"has another root key: its fingerprint is {found}, not {expected}",
            "Check the URL and the fingerprint with the mirror's operator.",
        )
    if old is None or old.state.fingerprint == found:
        return
    if old.state.url == url:
        raise another_root(url, old.state.fingerprint, found)
    raise ConflictError(
        url,
        f"has another root key than {old.state.url}, and a home has one mirror",
        "Run `azem-agent disconnect` first.",
    )


def checked_url(text: str, allow_http: bool) -> str:
    url = text.strip().rstrip("/")
    malformed = InvalidError(
        re.split("[?#]", without_credentials(url))[0].rpartition("@")[2] or repr(text),
        "is not a mirror's URL",
        "Write it as https://host[:port][/path], or give an export's folder as /path or ./path.",
    )
    try:
        parts = urlsplit(url)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise malformed from None
    if not is_whole or re.search(r"[\s?#\\]", url):
        raise malformed
    if "@" in parts.netloc:
        raise RefusedError(
            without_credentials(url),
            "was given with a user name or password",
            "Leave them out, and set AZEM_TOKEN.",
        )
    if parts.scheme == "http" and not allow_http and not http.is_loopback(url):
        raise RefusedError(
            url,
            "is plain HTTP, so anyone on the way could read the token",
            "Use https://, or add --allow-http on a network that you trust.",
        )
    return parts._replace(netloc=parts.netloc.lower()).geturl()


def checked_fingerprint(text: str) -> str:
    fingerprint = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", fingerprint):
        raise InvalidError(
            repr(text[:80]),
            "is not a root fingerprint",
            "Give the 64 hexadecimal digits that `azem-mirror serve` prints.",
        )
    return fingerprint
