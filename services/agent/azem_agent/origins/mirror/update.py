"""Refreshes the stored connection, and waits for the mirror to publish.

Revocations and the team are stored as soon as they verify. The catalogs and the rest of the policy
follow in one commit. A refresh that stops short of that keeps the TUF roles that it verified.
"""

import json
import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime

from msgspec.structs import replace

from azem_agent.home.lock import locked, read_settled
from azem_agent.home.paths import Home
from azem_agent.origins.mirror.client import MirrorClient, Reply
from azem_agent.origins.mirror.errors import MissingFileError
from azem_agent.origins.mirror.folder import is_folder
from azem_agent.origins.mirror.lost_policies import keep_if_lost
from azem_agent.origins.mirror.state import (
    MirrorConnection,
    MirrorState,
    is_connected,
    load_connection,
    load_unfinished,
    read_catalogs,
    removal_writes,
    state_write,
    unfinished_write,
    writes_between,
)
from azem_agent.origins.mirror.targets import TargetFetcher, Verified
from azem_core import bundle, protocol
from azem_core.errors import AzemError, VerificationError

_TIMESTAMP = "timestamp.json"
# A mirror that is stopping answers at once, and must not be asked in a tight loop.
_SHORTEST_ROUND_SECONDS = 1.0


class Watch:
    """What a long poll has seen. It goes on from there while a sync still fetches the catalogs."""

    def __init__(self) -> None:
        self.woken_by: Reply | None = None  # Not verified yet.
        self._stored = self._timestamp = self._etag = ""

    def move_ahead(self, state: MirrorState, timestamp: str, etag: str) -> None:
        self._stored = state.trusted.metadata["timestamp"]
        self._timestamp, self._etag = timestamp, etag

    def newest_timestamp(self, stored: str) -> str:
        return self._timestamp if stored == self._stored else stored

    def newest(self, state: MirrorState) -> tuple[str, str]:
        """Return the last timestamp whose revocations were stored, and its ETag."""
        stored = state.trusted.metadata["timestamp"]
        return (self._timestamp, self._etag) if stored == self._stored else (stored, state.etag)


def advance(
    home: Home,
    old: MirrorConnection | None,
    step: Callable[[MirrorConnection | None], MirrorConnection],
) -> MirrorConnection:
    """Store what `step` makes of the connection, starting over if another process got in first."""
    while True:
        try:
            new = step(old)
        except MissingFileError:
            # The mirror may have published anew between two of our requests.
            old = read_settled(home, lambda: load_connection(home))
            new = step(old)
        with locked(home) as journal:
            stored = load_connection(home)
            if _without_check_time(stored) in (_without_check_time(old), _without_check_time(new)):
                journal.apply(*writes_between(home, stored, new), *keep_if_lost(home, stored, new))
                return new
        old = stored


@contextmanager
def first_contact(
    home: Home, client: MirrorClient, root: bytes, token: str, reply: Reply | None = None
) -> Iterator[MirrorConnection]:
    """Verify a mirror for a home that has none. `reply` has the timestamp, if that came along.

    If this fails, or the caller refuses the result, the next attempt starts from what verified.
    """
    fingerprint = protocol.root_fingerprint(root)
    kept = read_settled(home, lambda: load_unfinished(home, fingerprint))
    start = {"root": root.decode(errors="replace")} | kept
    roles = dict(start)
    try:
        verified = _verify(client, fingerprint, roles, reply or client.metadata(_TIMESTAMP))
        yield _complete(client, verified, token, TargetFetcher(client, verified, None))
    except AzemError:
        if roles != start:
            with suppress(AzemError, OSError), locked(home) as journal:
                # Otherwise another process has moved on, and may hold later ones.
                if not is_connected(home) and load_unfinished(home, fingerprint) == kept:
                    journal.apply(unfinished_write(home, fingerprint, roles))
        raise


def follow(
    home: Home,
    client: MirrorClient,
    old: MirrorConnection,
    on_removals: Callable[[], None] = lambda: None,
) -> MirrorConnection:
    """Catch up with the mirror. When nothing changed, that is one request, or two without ETags.

    New revocations are stored, and `on_removals` is called, before any catalog is asked for.
    """
    state, trusted, now = old.state, old.state.trusted, datetime.now(UTC)
    # "Not modified" is unsigned, so it counts only while what we hold is whole and unexpired.
    is_good = now < trusted.expires_at and old.targets.keys() == trusted.hashes.keys()
    is_good &= not state.newer_roles
    # An ETag means something only to the server that gave it.
    asked_with = state.etag if is_good and state.url == client.url else ""
    client.held_etag = state.etag
    reply = client.timestamp(asked_with, _held_policy(old))
    is_same = is_good and _is_same(reply, asked_with, trusted.metadata["timestamp"])
    # A mirror signs a timestamp with each root, so "not modified" is spared this second request.
    if is_same and not (reply.body and _has_next_root(client, trusted.metadata["root"])):
        return old._replace(state=replace(state, url=client.url, etag=reply.etag, checked_at=now))
    with _keeping_roles(home, state) as roles:
        verified = _verify(client, state.fingerprint, roles, reply)
        targets = TargetFetcher(client, verified, old)
        if _store_removals(home, verified, targets):
            on_removals()
        return _complete(client, verified, old.token, targets)


def take_revocations(home: Home, client: MirrorClient, old: MirrorConnection, watch: Watch) -> None:
    """Store the mirror's revocations, and leave its catalogs to `follow`."""
    state, reply, watch.woken_by = old.state, watch.woken_by, None
    timestamp, etag = watch.newest(state)
    if reply:
        client.bundled = reply.bundled
    else:
        is_good = datetime.now(UTC) < state.trusted.expires_at
        reply = client.timestamp(etag if is_good else "", _held_policy(old))
        if is_good and _is_same(reply, etag, timestamp):
            return
    with _keeping_roles(home, state) as roles:
        verified = _verify(client, state.fingerprint, roles, reply)
        has_removals = _store_removals(home, verified, TargetFetcher(client, verified, old))
    # Otherwise the earlier publication, replayed, would still pass for the current one.
    if has_removals or roles["root"] != state.newest_roles()["root"]:
        _keep_roles(home, state, roles)
    watch.move_ahead(state, verified.trusted.metadata["timestamp"], verified.etag)


def _is_same(reply: Reply, asked_with: str, timestamp: str) -> bool:
    not_modified = bool(asked_with) and (reply.body, reply.etag) == (b"", asked_with)
    return not_modified or reply.body == timestamp.encode()


def _has_next_root(client: MirrorClient, root: str) -> bool:
    return client.has_root(json.loads(root)["signed"]["version"] + 1)


def _held_policy(connection: MirrorConnection) -> str:
    is_held = protocol.POLICY_TARGET in connection.targets
    return connection.state.trusted.hashes[protocol.POLICY_TARGET] if is_held else bundle.NO_POLICY


@contextmanager
def _keeping_roles(home: Home, state: MirrorState) -> Iterator[dict[str, str]]:
    roles = state.newest_roles()
    try:
        yield roles
    except AzemError:
        if roles != state.newest_roles():
            with suppress(AzemError, OSError):  # The refresh's own error says more.
                _keep_roles(home, state, roles)
        raise


def _keep_roles(home: Home, start: MirrorState, roles: dict[str, str]) -> None:
    """Store roles ahead of their catalogs, so that retired keys and replays stay refused."""
    with locked(home) as journal:
        stored = load_connection(home)
        # Otherwise another process has moved on, and may hold later ones.
        if stored and stored.state.newest_roles() == start.newest_roles():
            journal.apply(state_write(home, replace(stored.state, newer_roles=roles)))


def _verify(
    client: MirrorClient, fingerprint: str, known: dict[str, str], reply: Reply
) -> Verified:
    from azem_agent.origins.mirror.trust import verify_publication  # TUF is slow to import.

    try:
        trusted, lengths = verify_publication(client, fingerprint, known, reply.body)
    except VerificationError:
        # We ask for the timestamp before the roots, so a rotation in between retires its key.
        failed, reply = reply, client.metadata(_TIMESTAMP)
        if reply.body == failed.body and not failed.bundled:
            raise
        trusted, lengths = verify_publication(client, fingerprint, known, reply.body)
    return Verified(fingerprint, trusted, lengths, reply.etag)


def _store_removals(home: Home, verified: Verified, targets: TargetFetcher) -> bool:
    """Store what the policy takes away from this home. Says whether any of it is new."""
    if protocol.POLICY_TARGET not in verified.trusted.hashes:
        return False
    policy = targets.policy()
    if not read_settled(home, lambda: removal_writes(home, verified.fingerprint, policy)):
        return False
    with locked(home) as journal:
        stored = load_connection(home)
        if stored and stored.state.fingerprint == verified.fingerprint:
            journal.apply(*removal_writes(home, verified.fingerprint, policy))
    return True


def _complete(
    client: MirrorClient, verified: Verified, token: str, fetcher: TargetFetcher
) -> MirrorConnection:
    fingerprint, trusted, _, etag = verified
    targets = {name: fetcher.get(name) for name in trusted.hashes}
    # A publication that cannot be read must not replace one that can.
    read_catalogs(targets, client.url)
    state = MirrorState(client.url, fingerprint, trusted, etag, datetime.now(UTC))
    return MirrorConnection(state, token, targets)


def _without_check_time(connection: MirrorConnection | None) -> object:
    """Everything about a connection but when it was last checked."""
    if connection is None:
        return None
    state = connection.state
    return state.url, state.trusted, state.newer_roles, connection.token


def wait_for_change(
    home: Home, token: str, seconds: float, watch: Watch | None = None
) -> bool | None:
    """Long-poll the mirror. An answer that ends the wait is left in `watch`, to be verified."""
    deadline = time.monotonic() + seconds
    while True:
        started = time.monotonic()
        asked = min(max(math.ceil(deadline - started), 0), protocol.LONGEST_WAIT_SECONDS)
        changed = _wait_once(home, token, asked, watch or Watch())
        if changed is not False:
            return changed
        time.sleep(max(min(started + _SHORTEST_ROUND_SECONDS, deadline) - time.monotonic(), 0))
        if time.monotonic() >= deadline:
            return False


def _wait_once(home: Home, token: str, seconds: int, watch: Watch) -> bool | None:
    # Read for each round: another command may have synced or disconnected meanwhile.
    held = read_settled(home, lambda: load_connection(home))
    if held is None or is_folder(held.state.url):
        return None
    timestamp, etag = watch.newest(held.state)
    with closing(MirrorClient(held.state.url, token or held.token, not held.token)) as client:
        reply = client.next_timestamp(etag, seconds, _held_policy(held))
    if not reply.can_wait:
        return None
    if not reply.body:
        return False
    if reply.body == timestamp.encode():
        return None  # A proxy drops or rewrites ETags, so nothing can wait.
    watch.woken_by = reply
    return True
