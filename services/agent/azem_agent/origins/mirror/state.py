"""What a home keeps of its mirror in `agent/mirror/`, and the catalogs among it."""

import contextlib
import hashlib
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from azem_agent.home.journal import Drop, PutFile, Write
from azem_agent.home.paths import Home
from azem_agent.home.records import Record, encode, read_record
from azem_agent.origins.policy import load_policy, store_policy
from azem_core import protocol
from azem_core.errors import InvalidError
from azem_core.names import PluginId
from azem_core.protocol import Policy, PublishedCatalog, Sha256

_STATE = "state.json"
_TOKEN = "token.json"
_UNFINISHED = "unfinished"
_RECONNECT = "Run `azem-agent disconnect`, then connect again."


class Trusted(msgspec.Struct, frozen=True):
    """A publication that passed verification."""

    metadata: dict[str, str]  # Each TUF role's file, as it was signed.
    expires_at: datetime  # When the first of those runs out.
    hashes: dict[str, Sha256]  # By target name.


class MirrorState(Record, frozen=True):
    url: str
    fingerprint: str
    trusted: Trusted
    etag: str
    checked_at: datetime
    # The TUF roles that were verified ahead of their catalogs. Empty if `trusted` is the newest.
    newer_roles: dict[str, str] = msgspec.field(default_factory=dict)

    def newest_roles(self) -> dict[str, str]:
        """Copy the TUF roles that the next refresh starts from."""
        return dict(self.newer_roles or self.trusted.metadata)


class _Credential(Record, frozen=True):
    token: str


class _Unfinished(Record, frozen=True):
    """The TUF roles that verified in a first connection that then failed. They pin nothing."""

    roles: dict[str, str]


class MirrorConnection(NamedTuple):
    state: MirrorState
    token: str
    # By target name. A copy that was lost or damaged here is absent, and so is fetched again.
    targets: dict[str, bytes]


def is_connected(home: Home) -> bool:
    return (home.mirror / _STATE).exists()


def load_connection(home: Home) -> MirrorConnection | None:
    state = read_record(home.mirror / _STATE, MirrorState, _RECONNECT)
    if state is None:
        return None
    credential = read_record(home.mirror / _TOKEN, _Credential, _RECONNECT)
    targets = {}
    for name, sha256 in state.trusted.hashes.items():
        with contextlib.suppress(FileNotFoundError):
            data = _target_path(home, sha256).read_bytes()
            if hashlib.sha256(data).hexdigest() == sha256:
                targets[name] = data
    return MirrorConnection(state, credential.token if credential else "", targets)


def load_unfinished(home: Home, fingerprint: str) -> dict[str, str]:
    record = read_record(_unfinished_path(home, fingerprint), _Unfinished, _RECONNECT)
    return record.roles if record else {}


def unfinished_write(home: Home, fingerprint: str, roles: dict[str, str]) -> PutFile:
    return PutFile(_unfinished_path(home, fingerprint), encode(_Unfinished(roles)))


def writes_between(home: Home, old: MirrorConnection | None, new: MirrorConnection) -> list[Write]:
    """List what turns the stored connection into a new one."""
    hashes = new.state.trusted.hashes
    writes: list[Write] = [
        PutFile(_target_path(home, hashes[name]), data)
        for name, data in new.targets.items()
        if old is None or old.targets.get(name) != data
    ]
    if new.token != (old.token if old else ""):
        path = home.mirror / _TOKEN
        writes.append(PutFile(path, encode(_Credential(new.token))) if new.token else Drop(path))
    writes.append(state_write(home, new.state))
    writes += _policy_writes(home, new)
    if old is None and (home.mirror / _UNFINISHED).exists():
        writes.append(Drop(home.mirror / _UNFINISHED))
    unused = set(old.state.trusted.hashes.values() if old else ()) - set(hashes.values())
    return writes + [Drop(_target_path(home, sha256)) for sha256 in unused]


def state_write(home: Home, state: MirrorState) -> PutFile:
    return PutFile(home.mirror / _STATE, encode(state))


def removal_writes(home: Home, fingerprint: str, signed: Policy) -> list[PutFile]:
    """List what stores a policy's revocations and team, which need no catalog to be obeyed."""
    rules = load_policy(home)
    new = rules.updated(fingerprint, signed)
    ahead = msgspec.structs.replace(rules, revocations=new.revocations, teams=new.teams)
    return store_policy(home, rules, ahead)


def marketplace_of(target: str) -> str:
    """Name the marketplace whose catalog a target is, or return "" for any other target."""
    folder, _, file = target.partition("/")
    return file.removesuffix(".json") if folder == protocol.CATALOGS_FOLDER else ""


def describe(target: str, url: str) -> str:
    marketplace = marketplace_of(target)
    return f"the catalog of {marketplace} at {url}" if marketplace else f"{target} at {url}"


def read_catalogs(targets: Mapping[str, bytes], url: str) -> dict[str, PublishedCatalog]:
    """Read every target, refusing one that this release cannot honour."""
    catalogs = {}
    for target, data in targets.items():
        subject = describe(target, url)
        if target == protocol.POLICY_TARGET:
            for required in protocol.decode_target(data, protocol.Policy, subject).required:
                _check_id(PluginId(*required.partition("@")[::2]), subject)
            continue
        marketplace = marketplace_of(target)
        catalogs[marketplace] = protocol.decode_target(data, PublishedCatalog, subject)
        for plugin in catalogs[marketplace].plugins:
            _check_id(PluginId(plugin.name, marketplace), subject)
    return catalogs


def _check_id(plugin: PluginId, subject: str) -> None:
    """Names become folders, so not even a signed one is taken on trust."""
    try:
        is_plain = PluginId.parse(str(plugin)) == plugin
    except InvalidError:
        is_plain = False
    if not is_plain:
        cause = f"lists {str(plugin)[:80]!r}, which is not a valid plugin name"
        raise InvalidError(subject, cause, "Tell the mirror's operator.")
    if plugin.marketplace == "local":
        cause = "uses a marketplace name that is reserved for local plugins"
        raise InvalidError(subject, cause, "Ask the mirror's operator to rename it.")


def _policy_writes(home: Home, new: MirrorConnection) -> list[PutFile]:
    """The whole policy commits with the publication that carries it."""
    signed = new.targets.get(protocol.POLICY_TARGET)
    policy = protocol.decode_target(signed, Policy, new.state.url) if signed else Policy()
    rules = load_policy(home)
    return store_policy(home, rules, rules.updated(new.state.fingerprint, policy))


def _unfinished_path(home: Home, fingerprint: str) -> Path:
    return home.mirror / _UNFINISHED / f"{fingerprint}.json"


def _target_path(home: Home, sha256: str) -> Path:
    return home.mirror / "targets" / f"{sha256}.json"
