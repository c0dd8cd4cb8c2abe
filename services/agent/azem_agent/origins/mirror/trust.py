"""Verifies a publication with TUF. Slow to import, and needed only when something changed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tuf.api import exceptions
from tuf.api.metadata import Metadata, Root, Targets, Timestamp  # type: ignore[attr-defined]
from tuf.ngclient.fetcher import FetcherInterface
from tuf.ngclient.updater import Updater

from azem_agent.origins.base import ExpiredError
from azem_agent.origins.mirror.client import MirrorClient
from azem_agent.origins.mirror.errors import MissingFileError, TokenError, another_root, tampered
from azem_agent.origins.mirror.state import Trusted
from azem_core import protocol
from azem_core.errors import AzemError, InvalidError, VerificationError
from azem_core.temporary import temporary_folder

_ROLES = ("root", "timestamp", "snapshot", "targets")
_CATALOG = re.compile(rf"{protocol.CATALOGS_FOLDER}/[\w.-]+\.json", re.ASCII)
_SHA256 = re.compile(r"[0-9a-f]{64}")
# python-tuf has one exception for a rollback and for a file of another version than was named.
_ROLLBACK = re.compile(r"must be >=|\.json version")


def verify_publication(
    client: MirrorClient, fingerprint: str, known: dict[str, str], timestamp: bytes
) -> tuple[Trusted, dict[str, int]]:
    """Go from the metadata already trusted to the mirror's. Also returns each target's length.

    Each role that verifies replaces its entry in `known`, even if a later one is refused.
    """
    with temporary_folder() as scratch:
        for role, text in known.items():
            Path(scratch, f"{role}.json").write_bytes(text.encode())
        if _is_another_view(known.get("timestamp", "").encode(), timestamp):
            Path(scratch, "timestamp.json").unlink()
        fetcher = _Fetcher(client, timestamp)
        try:
            _Updater(str(scratch), "/", fetcher=fetcher, bootstrap=known["root"].encode()).refresh()
        except (exceptions.RepositoryError, exceptions.DownloadError) as error:
            raise _explain(error, client, fingerprint, _saved_roles(scratch)["root"]) from None
        finally:
            saved = _saved_roles(scratch)
            # What was set aside is forgotten only once another timestamp has verified.
            if "timestamp" in saved:
                known.clear()
            known.update(saved)

    roles = {role: Metadata[Any].from_bytes(text.encode()).signed for role, text in known.items()}
    _check_delegations(roles["targets"], client.url)
    wanted = {name: file for name, file in roles["targets"].targets.items() if _is_wanted(name)}
    trusted = Trusted(
        metadata=dict(known),
        expires_at=min(role.expires for role in roles.values()),
        hashes={name: _sha256(name, file.hashes) for name, file in wanted.items()},
    )
    return trusted, {name: file.length for name, file in wanted.items()}


def _saved_roles(scratch: Path) -> dict[str, str]:
    """Read the updater's folder, in which it saves each role once that has verified."""
    paths = {role: scratch / f"{role}.json" for role in _ROLES}
    return {role: path.read_bytes().decode() for role, path in paths.items() if path.exists()}


def _is_another_view(held: bytes, offered: bytes) -> bool:
    """Whether two timestamps differ at one version, which TUF would take for no change.

    The held one may then be set aside: whatever verifies at its version is no rollback.
    """
    try:
        old, new = (Metadata[Timestamp].from_bytes(data).signed for data in (held, offered))
    except exceptions.RepositoryError:
        return False
    if not (isinstance(old, Timestamp) and isinstance(new, Timestamp)):
        return False
    versions = {(role.version, role.snapshot_meta.version) for role in (old, new)}
    return len(versions) == 1 and old.snapshot_meta != new.snapshot_meta


def _is_wanted(target: str) -> bool:
    if not target.startswith(f"{protocol.CATALOGS_FOLDER}/"):
        return target == protocol.POLICY_TARGET
    # The name becomes part of a URL or of a path.
    if not _CATALOG.fullmatch(target):
        raise tampered(repr(target[:80]), "no catalog has such a name")
    return True


def _check_delegations(targets: Targets, url: str) -> None:
    """Refuse a delegation that could hold the policy or a catalog, which would seem to be gone."""
    if (delegations := targets.delegations) is None:
        return
    patterns = ["*"] if delegations.succinct_roles else []
    for role in (delegations.roles or {}).values():
        patterns += ["*"] if role.paths is None else role.paths  # Hash bins can hold any name.
    ours = (protocol.POLICY_TARGET, protocol.CATALOGS_FOLDER)
    if any(fnmatchcase(name, pattern.partition("/")[0]) for pattern in patterns for name in ours):
        raise InvalidError(
            url,
            "delegates its catalogs or its policy to another TUF role, which this release does "
            "not follow",
            "The publication was not used. Upgrade azem-agent, or tell the mirror's operator.",
        )


def _sha256(target: str, hashes: dict[str, str]) -> str:
    if not _SHA256.fullmatch(hashes.get("sha256", "")):
        raise tampered(target, "it is listed without a SHA-256")
    return hashes["sha256"]


def _explain(error: Exception, client: MirrorClient, fingerprint: str, root: str) -> AzemError:
    if isinstance(error, exceptions.ExpiredMetadataError):
        newest = Metadata[Root].from_bytes(root.encode()).signed
        if newest.is_expired(datetime.now(UTC)):
            return ExpiredError(
                client.url,
                f"has a root that expired at {newest.expires:%Y-%m-%d %H:%M} UTC",
                "Unless this machine's date is wrong, ask the mirror's operator to run "
                "`azem-mirror keys renew`. If this is an export, export again after that.",
            )
        return ExpiredError(
            client.url,
            f"serves expired metadata ({error})",
            "Check this machine's clock, then ask the operator whether the mirror is running. "
            "If this is an export, export again.",
        )
    if isinstance(error, exceptions.BadVersionNumberError) and _ROLLBACK.search(str(error)):
        return VerificationError(
            client.url,
            f"replayed older metadata than this home has seen ({error})",
            "It was not used. If this is an export, export again with `azem-mirror export`. "
            "Otherwise look for a stale proxy. If the mirror's database went back, its operator "
            "runs `azem-mirror recover --above VERSION` with the higher of these versions.",
        )
    if isinstance(error, exceptions.UnsignedMetadataError):
        with suppress(AzemError):  # A bad signature must not pass for a mirror that is away.
            found = protocol.root_fingerprint(client.metadata("1.root.json").body)
            if found != fingerprint:
                return another_root(client.url, fingerprint, found)
            version = Metadata[Root].from_bytes(root.encode()).signed.version
            if not client.has_root(version):
                return VerificationError(
                    client.url,
                    f"lacks root {version}, which this home has verified, and may be signed with "
                    f"a retired key ({error})",
                    "It was not used. If this is an export, export again with `azem-mirror "
                    "export`. Otherwise tell the mirror's operator: it was restored with an old "
                    "key folder, or something else answers for it.",
                )
    detail = ": ".join(filter(None, (str(error), str(error.__cause__ or ""))))
    return tampered(f"the metadata of {client.url}", detail[:300])


class _Updater(Updater):
    def _load_timestamp(self) -> None:
        """Start without the held timestamp and snapshot if either has lost its keys (TUF 5.3.11).

        python-tuf ignores only that one, and the other would keep versions that ran ahead.
        """
        held = {role: Path(self._dir, f"{role}.json") for role in ("timestamp", "snapshot")}
        if any(path.exists() and not self._is_signed(role) for role, path in held.items()):
            for path in held.values():
                path.unlink(missing_ok=True)
        super()._load_timestamp()

    def _is_signed(self, role: str) -> bool:
        try:
            held = Metadata[Any].from_bytes(self._load_local_metadata(role))
            self._trusted_set.root.verify_delegate(role, held.signed_bytes, held.signatures)
        except exceptions.RepositoryError:
            return False
        return True

    def _load_snapshot(self) -> None:
        """Replace a held snapshot of the right version and the wrong hash, such as another view's.

        python-tuf would go on with it. It still bounds the versions in the new one.
        """
        super()._load_snapshot()
        trusted = self._trusted_set
        named = trusted.timestamp.snapshot_meta
        try:
            named.verify_length_and_hashes(self._load_local_metadata("snapshot"))
        except exceptions.LengthOrHashMismatchError:
            length = named.length or self.config.snapshot_max_length
            version = named.version if trusted.root.consistent_snapshot else None
            data = self._download_metadata("snapshot", length, version)
            trusted.update_snapshot(data)
            self._persist_metadata("snapshot", data)

    def _update_root_symlink(self) -> None:
        """Copy the trusted root to root.json. Not every user or file system can make a link."""
        name = f"{self._trusted_set.root.version}.root.json"
        Path(self._dir, "root.json").write_bytes(Path(self._dir, "root_history", name).read_bytes())


class _Fetcher(FetcherInterface):
    def __init__(self, client: MirrorClient, timestamp: bytes) -> None:
        self._client = client
        self._timestamp = timestamp

    def _fetch(self, url: str) -> Iterator[bytes]:
        # As a generator, this runs outside the handler in `fetch` that would wrap our errors.
        name = url.removeprefix("/")
        try:
            yield self._timestamp if name == "timestamp.json" else self._client.metadata(name).body
        except (MissingFileError, TokenError):
            if not name.endswith(".root.json"):
                raise
            # There is no newer root. Object stores say so with 403, to a token that just worked.
            raise exceptions.DownloadHTTPError(name, 404) from None
