"""Downloads a lost tarball or wheel again."""

from azem_core.errors import AzemError, NotFoundError
from azem_core.trees import File
from azem_mirror.intake.sealing.npm.registry import Registry
from azem_mirror.intake.sealing.python_index import PythonIndex
from azem_mirror.intake.sealing.resolver import Sealing
from azem_mirror.store.sealing import SealedFile


def download_again(sealing: Sealing, lost: SealedFile) -> File:
    """Return exactly the bytes that were sealed. The cooldown has no bearing on those."""
    sealing = sealing._replace(published_before=None)
    cause = "the registry has other bytes for it now"
    try:
        if lost.ecosystem == "npm":
            registry = Registry(sealing)
            found = registry.tarball(registry.describe(lost.name, lost.version))
        else:
            index = PythonIndex(sealing)
            same = (f for f in index.files(lost.name) if f.hashes.get("sha256") == lost.sha256)
            found = index.download(file) if (file := next(same, None)) else File(b"")
        if found.sha256 == lost.sha256:
            return found
    except AzemError as error:
        cause = f"{error.subject} {error.cause}"
    raise NotFoundError(
        f"{lost.name}@{lost.version}",
        f"its sealed file is damaged or missing, and {cause}",
        f"Restore the blob {lost.sha256} from a backup.",
    )
