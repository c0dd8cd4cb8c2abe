"""Shows that work streams a file, with one of a few MiB."""

import errno
import io
import random
import tracemalloc
from contextlib import contextmanager
from unittest.mock import patch

from azem_core.limits import MIB
from azem_core.trees import File, memory, spool

SIZE = 3 * MIB
_CHUNK_BYTES = 64 * 1024


def large(seed=0):
    """Bytes that do not compress, and that no reader takes for text."""
    return b"\x7fELF\0\0\0\0" + random.Random(seed).randbytes(SIZE - 8)


def on_disk(data, executable=False):
    return File(spool.Spool().add([data], spool.MEMORY_BYTES + 1), executable)


@contextmanager
def never_held_whole(size=SIZE):
    """Fail if Python holds so many bytes at once. Spools are scaled down to suit."""
    with (
        patch.multiple(spool, MEMORY_BYTES=_CHUNK_BYTES, CHUNK_BYTES=_CHUNK_BYTES),
        patch.object(memory, "CHUNK_BYTES", _CHUNK_BYTES),
    ):
        tracemalloc.start()
        try:
            yield
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert peak < size, f"{peak:,} bytes were held at once"


class _Full(io.BytesIO):
    def write(self, _):
        raise OSError(errno.ENOSPC, "No space left on device")


@contextmanager
def full_scratch_disk():
    """Send even the smallest content to a scratch file, which buffers it and cannot write it."""
    with (
        patch.multiple(spool, MEMORY_BYTES=0, CHUNK_BYTES=1),
        patch("tempfile.TemporaryFile", lambda **_: io.BufferedRandom(_Full())),
    ):
        yield
