"""Downloaded tarballs and wheels. Each use verifies them again."""

from collections.abc import Iterable
from contextlib import suppress

from azem_agent.home import disk
from azem_agent.home.paths import Home
from azem_agent.origins.base import Offer
from azem_agent.parallel import in_parallel
from azem_core.errors import VerificationError
from azem_core.sealing.lock import Artifact
from azem_core.trees import File
from azem_core.trees.spool import Spool, chunks_of, chunks_up_to, scratch_file


def download(home: Home, offer: Offer, artifacts: Iterable[Artifact]) -> None:
    """Bring into the cache those that it lacks, or has damaged."""

    def fetch(artifact: Artifact) -> None:
        if _cached(home, artifact) is None:
            with scratch_file() as file:
                offer.origin.download_artifact(
                    offer, artifact.filename, artifact.sha256, artifact.length, file
                )
                disk.write_private(home.artifacts / artifact.sha256, chunks_of(file))

    list(in_parallel(fetch, [*{artifact.sha256: artifact for artifact in artifacts}.values()]))


def read(home: Home, artifact: Artifact) -> File:
    if (copy := _cached(home, artifact)) is None:
        cause = "changed in the download cache while it was being installed"
        raise VerificationError(artifact.filename, cause, "Run the command again.")
    return copy


def _cached(home: Home, artifact: Artifact) -> File | None:
    """Return a private copy, so that what was checked cannot change before it is used."""
    bound = artifact.length + 1
    with suppress(OSError), (home.artifacts / artifact.sha256).open("rb") as file:
        copy = File(Spool().add(chunks_up_to(file, bound), bound))
        if copy.size == artifact.length and copy.sha256 == artifact.sha256:
            return copy
    return None
