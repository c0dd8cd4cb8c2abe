"""What sealing needs of a package ecosystem."""

import threading
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple, Protocol

from azem_core import limits
from azem_core.errors import LimitError
from azem_core.sealing.lock import Artifact, Closure
from azem_core.sealing.model import Launch
from azem_core.sources.downloads import Downloads
from azem_core.trees import File
from azem_mirror.schemas.settings import Seal


class Sealing(NamedTuple):
    """What one sync gives its resolvers."""

    settings: Seal
    downloads: Downloads  # The only way to the network. It requests each URL once.
    published_before: datetime | None  # Set by the cooldown.
    put_blob: Callable[[File], object]


class Resolved(NamedTuple):
    closure: Closure
    program: str  # As `SealedLaunch.program`.


class Resolver(Protocol):
    """Each method raises UnsealableError for what cannot be sealed, and may run on any thread.

    Any other AzemError, such as a wrong hash or a silent registry, fails the entry.
    """

    def current_version(self, launch: Launch) -> str:
        """Say which version of the launched package is due, with one request at most."""

    def resolve(self, launch: Launch, version: str) -> Resolved:
        """Resolve the closure of that version, and store its files."""

    def follow_lock(self, files: Mapping[str, File], path: str) -> Closure:
        """Store the files that a plugin's own lock file lists, from the operator's registry."""


class ClosureBudget:
    """Stores the files of one closure, up to the limits. Threads may share it."""

    def __init__(self, sealing: Sealing, subject: str, packages: int) -> None:
        self._put_blob, self._subject, self._bytes = sealing.put_blob, subject, 0
        self._counting = threading.Lock()
        check_closure_size(subject, packages)

    def store(self, filename: str, file: File) -> Artifact:
        with self._counting:
            self._bytes += file.size
        if self._bytes > limits.CLOSURE_BYTES:
            raise _past(self._subject, limits.in_words(limits.CLOSURE_BYTES))
        self._put_blob(file)
        return Artifact(filename, file.sha256, file.size)


def check_closure_size(subject: str, packages: int) -> None:
    if packages > limits.CLOSURE_PACKAGES:
        raise _past(subject, f"{limits.CLOSURE_PACKAGES:,} packages")


def _past(subject: str, limit: str) -> LimitError:
    fix = "List fewer platforms or pythons in [seal], or exclude the plugin."
    return LimitError(subject, f"needs more than {limit}", fix)
