"""What every action starts from: the home, the project at hand, their packages and origins."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from azem_agent.home.config import Config, load_config
from azem_agent.home.lock import read_settled
from azem_agent.home.paths import Home
from azem_agent.home.scopes import Scope, ScopeName, find_project
from azem_agent.installed import lock_file
from azem_agent.installed.precedence import with_policy, with_precedence
from azem_agent.installed.scan import Install, placeholder, scan, sealed_launches
from azem_agent.installed.tombstones import load_tombstones, project_of
from azem_agent.installed.trust import with_other_digests, with_trust
from azem_agent.origins.base import Origin, Provenance
from azem_agent.origins.direct import direct_origins
from azem_agent.origins.index import Index
from azem_agent.origins.policy import FleetPolicy, load_policy
from azem_core.errors import AzemError, InvalidError, NotFoundError
from azem_core.names import PluginId

if TYPE_CHECKING:
    from azem_agent.manager.clients import ClientChanges
    from azem_agent.runtime.context import RuntimeContext
    from azem_agent.runtime.snapshot import Snapshot

_Result = TypeVar("_Result")


class Context:
    def __init__(self, home: Home, workspace: Path | None, token: str) -> None:
        self.home = home
        self.workspace = workspace
        self.token = token
        # What deliveries did that no interface has shown yet. `Manager.conclude` hands it out.
        self.client_changes: deque[ClientChanges] = deque()
        # Likewise, what the user should hear of an enrolment or a report.
        self.notices: deque[str] = deque()
        self.has_disclosed = False  # A connection's terms have said what a report holds.

    def take_notices(self) -> list[str]:
        taken = []
        with contextlib.suppress(IndexError):  # The service's threads share the queue.
            while True:
                taken.append(self.notices.popleft())
        return taken

    @property
    def scopes(self) -> list[Scope]:
        project = self.project
        return [Scope.of_user(self.home), *([Scope.of_project(project)] if project else [])]

    @property
    def project(self) -> Path | None:
        """Looked for afresh: a folder can become a project while a host runs in it."""
        return find_project(self.home, self.workspace) if self.workspace else None

    def scope(self, name: ScopeName) -> Scope:
        for scope in self.scopes:
            if scope.name == name:
                return scope
        raise NotFoundError(
            str(self.workspace or "the working folder"),
            "is not in a project: no folder from here upward has .azem or .git",
            "Change to the project's folder, or run `mkdir .azem` to make this one a project.",
        )

    def read(self, read: Callable[[], _Result]) -> _Result:
        """Read the home between changes. Not for use while holding the lock."""
        return read_settled(self.home, read)

    def config(self) -> Config:
        return self.read(lambda: load_config(self.home))

    def policy(self) -> FleetPolicy:
        return self.read(lambda: load_policy(self.home))

    def installs(self) -> list[Install]:
        return self.read(self.scan)

    def scan(self) -> list[Install]:
        """Like `installs`, for whoever holds the lock or is inside `read`."""
        policy = load_policy(self.home)
        found = packages(self.home, self.scopes, policy)
        held = [with_policy(with_trust(self.home, install), policy) for install in found]
        return with_precedence(held, load_config(self.home))

    def snapshot(self) -> "Snapshot":
        from azem_agent.runtime.snapshot import Snapshot

        return Snapshot(self.read(lambda: self._runtime_context(self.scan())))

    def with_status(self, installs: list[Install]) -> list[Install]:
        """Add what each plugin waits for: trust in its hooks, a credential, an option."""
        installs = [self._with_sealed_launches(install) for install in installs]
        loaded = (install for install in installs if not (install.held_back or install.problem))
        waiting = [install for install in loaded if install.may_need_setup]
        if not waiting:
            return installs
        from azem_agent.runtime.status import with_status

        runtime = self.read(lambda: self._runtime_context(waiting))
        read = [*(with_status(runtime, plugin) for plugin in runtime.plugins), *runtime.unreadable]
        by_path = {install.path: install for install in read}
        return [by_path.get(install.path, install) for install in installs]

    @contextlib.contextmanager
    def origins(self) -> Iterator[list[Origin]]:
        with contextlib.closing(Index(self.read(self._open_origins))) as index:
            yield index.origins

    @contextlib.contextmanager
    def index(self, enrol: bool = False) -> Iterator[Index]:
        """Like `origins`, but a damaged marketplaces.json costs only what it lists.

        With `enrol`, a home without a mirror first connects as the managed file says. If that
        fails, it costs only the mirror.
        """
        from azem_agent.origins.mirror.state import is_connected

        unenrolled = None
        if enrol and not is_connected(self.home):
            from azem_agent.manager.connection import Connection

            try:
                Connection(self).enrol_if_unconnected()
            except AzemError as error:
                unenrolled = error

        def open_all() -> Index:
            mirror = self._mirror()
            if load_policy(self.home).exclusive_to:
                return Index(mirror)
            try:
                return Index([*mirror, *direct_origins(self.home)], unreadable=unenrolled)
            except InvalidError as error:
                return Index(mirror, unreadable=error)

        with contextlib.closing(self.read(open_all)) as index:
            yield index

    def absent(self, installs: list[Install]) -> list[Install]:
        """Describe what the mirror requires or the lock file lists, and `installs` lacks."""
        user, *projects = self.scopes
        required = set(map(PluginId.parse, load_policy(self.home).required))
        lacking = sorted(required - {install.id for install in installs if install.scope == user})
        cause, fix = "is required by the mirror, and is not installed", "Run `azem-agent sync`."
        return [
            *(placeholder(user, plugin, "", cause, fix) for plugin in lacking),
            *(entry for scope in projects for entry in lock_file.absent(scope, installs)),
        ]

    def revoked(self) -> list[Install]:
        """Describe what a revocation removed from the scopes at hand."""
        return [
            tombstone.placeholder(scope)
            for scope in self.scopes
            for tombstone in load_tombstones(self.home)
            if tombstone.project == project_of(scope)
        ]

    def owner_of(self, marketplace: str) -> Provenance | None:
        """Find the origin that a marketplace's name belongs to. It reads without the lock."""
        owners = (origin for origin in self._open_origins() if marketplace in origin.marketplaces)
        return next((origin.provenance for origin in owners), None)

    def _with_sealed_launches(self, install: Install) -> Install:
        try:
            return install._replace(sealed_launches=sealed_launches(self.home, install))
        except AzemError as error:
            return install._replace(problem=install.problem or error)

    def _runtime_context(self, installs: list[Install]) -> "RuntimeContext":
        from azem_agent.runtime.context import load_context

        workspace = self.project or self.workspace or Path.home()
        return load_context(self.home, workspace, load_config(self.home), installs)

    def _open_origins(self) -> list[Origin]:
        return [*self._mirror(), *direct_origins(self.home)]

    def _mirror(self) -> list[Origin]:
        from azem_agent.origins.mirror.origin import MirrorOrigin
        from azem_agent.origins.mirror.state import load_connection

        connection = load_connection(self.home)
        return [MirrorOrigin(self.home, connection, self.token)] if connection else []


class ActionGroup:
    """The base of each group of the manager's actions."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._home = context.home


def packages(home: Home, scopes: Iterable[Scope], policy: FleetPolicy) -> list[Install]:
    """Scan scopes, with the digests by which a revocation could name each package."""
    found = [install for scope in scopes for install in scan(scope)]
    return [with_other_digests(home, install) for install in found] if policy.revoked() else found
