"""Start-up: prepare the data folder, check what could go wrong, and hand over to granian."""

import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout
from granian import Granian
from granian.constants import Interfaces, Loops
from granian.log import LogLevels
from litestar.types import ASGIApp

from azem_core.errors import ConflictError
from azem_mirror.app import Mirror
from azem_mirror.auth.addresses import TrustedProxies
from azem_mirror.config import DataFolder, MirrorConfig
from azem_mirror.disk import write_private
from azem_mirror.log import granian_logging, start_logging
from azem_mirror.web import orphans
from azem_mirror.web.app import create_app
from azem_mirror.web.middleware import ReadYourWrites, observed
from azem_mirror.web.repository.files import PublishedFiles
from azem_mirror.web.startup import Prepare, set_up

_BACKLOG = 8192  # The kernel lowers it to its own limit.

# The second is as far as some versions of macOS go.
_OPEN_FILES = (65_536, 10_240)
_KEPT_FOR_OTHER_FILES = 512
_STDERR = 2

_HANDOVER_SECONDS = 2
_EVERY_ADDRESS = "*"
# Where this machine reaches a wildcard, best first. IPv6 may be off, or be all that there is.
_LOOPBACKS = {
    _EVERY_ADDRESS: ("127.0.0.1", "::1"),
    "0.0.0.0": ("127.0.0.1",),
    "::": ("::1", "127.0.0.1"),
}

Announce = Callable[[str, str], None]


class _Address(NamedTuple):
    host: str
    port: int

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def serve(
    config: MirrorConfig,
    host: str,
    port: int,
    anonymous_read: bool,
    announce: Announce,
    prepare: Prepare,
) -> None:
    """Serve until SIGTERM or SIGINT.

    `prepare` may change the store before anything is published. `announce` gets the URL and the
    fingerprint once the mirror listens.
    """
    start_logging()
    TrustedProxies()  # A wrong value stops us here, not in granian's worker.
    with _sole_server(config.data):
        bound = _free_address(host, port)
        loopbacks = _LOOPBACKS.get(host) or _LOOPBACKS.get(bound.host, ())
        local = _Address(next(filter(_is_assigned, loopbacks), bound.host), bound.port)
        fingerprint = set_up(config, prepare)

        ready = partial(announce, local.url, fingerprint)
        announcer = partial(_announce_once_listening, config.data, local, ready)
        server = Granian(
            "azem-mirror",
            address=bound.host,
            port=bound.port,
            interface=Interfaces.ASGI,
            loop=Loops.uvloop,
            websockets=False,
            backlog=_BACKLOG,
            backpressure=make_room_for_connections(),
            log_level=LogLevels.error,
            log_dictconfig=granian_logging(),
            workers_kill_timeout=orphans.DRAIN_SECONDS,
        )
        load = partial(_load, config, anonymous_read, os.getpid(), announcer)
        server.serve(target_loader=load, wrap_loader=False)


def make_room_for_connections() -> int:
    """Raise the soft limit on open files, and return how many connections fit under it.

    Every waiting agent keeps one open.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _OPEN_FILES:
        reachable = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft != resource.RLIM_INFINITY and soft < reachable:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (reachable, hard))
                soft = reachable
    allowed = _OPEN_FILES[0] if soft == resource.RLIM_INFINITY else min(soft, _OPEN_FILES[0])
    return max(allowed - _KEPT_FOR_OTHER_FILES, allowed // 2)


@contextmanager
def _sole_server(data: DataFolder) -> Iterator[None]:
    """Hold the data folder, and with it the `url` file. A killed server's lock dies with it."""
    data.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(data.serve_lock)
    try:
        lock.acquire(timeout=_HANDOVER_SECONDS)
    except Timeout:
        cause = "has a mirror that is starting"
        with suppress(FileNotFoundError):
            cause = f"is already served at {data.url.read_text().strip()}"
        fix = "Use that mirror, stop it, or set AZEM_MIRROR_DATA to another folder."
        raise ConflictError(str(data.root), cause, fix) from None
    try:
        data.url.unlink(missing_ok=True)
        yield
    finally:
        data.url.unlink(missing_ok=True)
        lock.release()


def _load(
    config: MirrorConfig, anonymous_read: bool, parent: int, announcer: Callable[[], None]
) -> ASGIApp:
    """Build the application. This runs in granian's worker, which is another process."""
    orphans.end_with(parent)
    _keep_files_from_children()
    start_logging()
    mirror = Mirror(config, anonymous_read)
    app = create_app(mirror, threading.Thread(target=announcer, daemon=True).start)
    files = PublishedFiles(app)
    current = ReadYourWrites(files, mirror.refresh) if config.database_url else files
    return observed(current, app.state.metrics, mirror.auth.proxies)


def _keep_files_from_children() -> None:
    """uvloop has no `close_fds`, so git would get whatever this process was handed.

    Except on Linux that includes the listener, and git would keep the port after a kill.
    """
    with suppress(OSError):
        for descriptor in [int(entry.name) for entry in Path("/dev/fd").iterdir()]:
            if descriptor > _STDERR:
                with suppress(OSError):  # The listing's own is closed by now.
                    os.set_inheritable(descriptor, False)


def _announce_once_listening(
    data: DataFolder, address: _Address, ready: Callable[[], None]
) -> None:
    while True:
        with suppress(OSError), socket.create_connection(address, timeout=1):
            break
        time.sleep(0.01)
    write_private(data.url, f"{address.url}\n".encode())
    ready()


def _is_dual_stack() -> bool:
    """Tell whether an IPv6 socket takes IPv4 too by default, which granian does not override."""
    with suppress(OSError), socket.socket(socket.AF_INET6) as probe:
        return not probe.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
    return False


def _is_assigned(host: str) -> bool:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.socket(family) as probe:
        probe.bind((host, 0))
        return True
    return False


def _free_address(host: str, port: int) -> _Address:
    """Try the port first: granian would share one that another mirror listens on."""
    is_dual_stack = _is_dual_stack()
    if host == _EVERY_ADDRESS:
        host = "::" if is_dual_stack else "0.0.0.0"
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        takes_both = is_dual_stack and family == socket.AF_INET6
        wanted = (str(address[0]), port)
        with socket.create_server(wanted, family=family, dualstack_ipv6=takes_both) as probe:
            return _Address(*probe.getsockname()[:2])
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "no such host"
        raise ConflictError(
            f"{host}:{port}", f"cannot be listened on: {cause}", "Choose another --host or --port."
        ) from None
