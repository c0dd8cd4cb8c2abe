"""Reads the tarballs and wheels that a stored release's lock lists."""

from azem_core.sealing.lock import Artifact, Lock
from azem_core.trees import File
from azem_core.vetting.sealed import SealedContents
from azem_mirror.store import Store, damage


def sealed_contents(store: Store, lock: Lock | None) -> SealedContents | None:
    def read(artifact: Artifact) -> File:
        content = store.blobs.load(artifact.sha256)
        if content is None:
            raise damage.report_artifact(store, artifact.sha256)
        return content

    return None if lock is None else SealedContents(lock, read)
