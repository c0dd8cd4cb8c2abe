"""Gets a verified publication's targets, each in the cheapest way that gives its signed hash."""

import hashlib
import json
from functools import cached_property
from typing import NamedTuple

from azem_agent.origins.mirror.client import MirrorClient
from azem_agent.origins.mirror.state import MirrorConnection, Trusted, describe, marketplace_of
from azem_core import protocol


class Verified(NamedTuple):
    """A publication's metadata."""

    fingerprint: str
    trusted: Trusted
    lengths: dict[str, int]  # By target name.
    etag: str


class TargetFetcher:
    def __init__(self, client: MirrorClient, new: Verified, old: MirrorConnection | None) -> None:
        self._client = client
        self._new = new
        self._earlier = old.targets if old else {}
        hashes = old.state.trusted.hashes if old else {}
        self._by_hash = {hashes[name]: data for name, data in self._earlier.items()}

    def get(self, name: str) -> bytes:
        sha256 = self._new.trusted.hashes[name]
        if sha256 not in self._by_hash:
            self._by_hash[sha256] = self._fetch(name, sha256, self._new.lengths[name])
        return self._by_hash[sha256]

    def policy(self) -> protocol.Policy:
        subject = describe(protocol.POLICY_TARGET, self._client.url)
        return protocol.decode_target(self.get(protocol.POLICY_TARGET), protocol.Policy, subject)

    @cached_property
    def _has_consistent_snapshots(self) -> bool:
        root = json.loads(self._new.trusted.metadata["root"])
        return bool(root["signed"].get("consistent_snapshot"))

    def _fetch(self, name: str, sha256: str, length: int) -> bytes:
        client, (folder, slash, file) = self._client, name.rpartition("/")
        prefix = f"{sha256}." if self._has_consistent_snapshots else ""
        path = f"{protocol.TARGETS_PATH}/{folder}{slash}{prefix}{file}"
        data = client.bundled.files.get(path) if client.bundled else None
        if data is None and marketplace_of(name) and name in self._earlier:
            data = client.changed_catalog(path, length, self._earlier[name])
        if data and len(data) == length and hashlib.sha256(data).hexdigest() == sha256:
            return data
        return client.signed_file(path, sha256, length, describe(name, client.url))
