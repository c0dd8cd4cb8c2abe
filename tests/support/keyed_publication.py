"""A publication whose TUF roles each have their own keys, threshold and version."""

import json
from datetime import UTC, datetime, timedelta

from securesystemslib.signer import CryptoSigner
from tuf.api.metadata import Metadata, MetaFile, Role, Root

from azem_core import protocol
from tests.support.publication import Publication

ROLES = ("root", "timestamp", "snapshot", "targets")
_KEYS = {letter: CryptoSigner.generate_ed25519() for letter in "RTSGabcdz"}


class KeyedPublication(Publication):
    """Keys are named by letter, and a set of them by a string. R, T, S and G are the first ones.

    `newest` has each role's last file. `hashes` names the algorithms by which a role pins the next.
    """

    def start_afresh(self):
        self.files, self.newest, self._paths, self._versions = {}, {}, {}, {}
        self.version, self.hashes = 0, ["sha256"]
        self.keys, self.signers = dict(_KEYS), {}
        self.root = Root(expires=datetime.now(UTC) + timedelta(days=365))
        for role, letter in zip(ROLES, "RTSG", strict=True):
            self.assign(role, letter)
        self.publish_root().publish()
        self.fingerprint = protocol.root_fingerprint(self.newest["root"])

    def assign(self, role, letters, threshold=1):
        """Give a role these keys in the next root, and sign with all of them from now on."""
        keys = [self.keys[letter].public_key for letter in letters]
        self.root.keys |= {key.keyid: key for key in keys}
        self.root.roles[role] = Role([key.keyid for key in keys], threshold)
        self.signers[role] = letters
        return self

    def publish_root(self, signers=None, **fields):
        self.root.version = self._versions.get("root", 0) + 1
        root = Root.from_dict(json.loads(json.dumps(self.root.to_dict())))
        self._store(root, f"{root.version}.root.json", fields, signers)
        return self

    def publish(self, versions=None, **fields):
        """`versions` numbers roles, as `{"targets": 1}`. `snapshot={...}` sets fields of one."""
        self._next = versions or {}, fields
        super().publish()
        if not self.root.consistent_snapshot:
            for path in [path for path in self.files if path.startswith(protocol.TARGETS_PATH)]:
                folder, _, name = path.rpartition("/")
                if name[64:65] == ".":
                    self.files[f"{folder}/{name[65:]}"] = self.files.pop(path)
        return self

    def rewrite(self, role, change):
        """Let `change` edit a role's last file as JSON, after it was signed."""
        document = json.loads(self.newest[role])
        change(document)
        self.serve(role, json.dumps(document).encode())

    def serve(self, role, data):
        """Serve other bytes as a role's last file, or nothing."""
        self.newest[role] = self.files[self._paths[role]] = data
        if data is None:
            del self.files[self._paths[role]]

    def _sign(self, name, signed):
        (versions, fields), role = self._next, signed.type
        signed.version = versions.get(role, signed.version)
        if role == "snapshot":
            signed.meta = {"targets.json": self._reference("targets")}
        if role == "timestamp":
            signed.snapshot_meta = self._reference("snapshot")
        is_numbered = role != "timestamp" and self.root.consistent_snapshot
        name = f"{signed.version}.{role}.json" if is_numbered else f"{role}.json"
        self._store(signed, name, fields.get(role, {}))

    def _reference(self, role):
        version, data = self._versions[role], self.newest[role]
        return MetaFile.from_data(version, data, self.hashes) if self.hashes else MetaFile(version)

    def _store(self, signed, name, fields, signers=None):
        role, metadata = signed.type, Metadata(signed)
        self._versions[role], self._paths[role] = signed.version, f"{protocol.METADATA_PATH}/{name}"
        for field, value in fields.items():
            setattr(signed, field, value(getattr(signed, field)) if callable(value) else value)
        for letter in self.signers[role] if signers is None else signers:
            metadata.sign(self.keys[letter], append=True)
        self.serve(role, metadata.to_bytes())
