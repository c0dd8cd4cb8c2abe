"""One run of `git upload-pack`, streamed to the client that asked for it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from litestar.response.base import ASGIResponse
from litestar.types import Receive, Scope, Send

from azem_core.errors import InvalidError, NotFoundError, UnreachableError
from azem_core.system.processes import kill_tree
from azem_mirror.app import Mirror
from azem_mirror.publish.git_remote.cache import Built, Edition
from azem_mirror.publish.git_remote.repository import environment_for
from azem_mirror.web.git.negotiation import commits_had, with_bases

RESULT_TYPE = "application/x-git-upload-pack-result"
_ADVERTISEMENT_TYPE = "application/x-git-upload-pack-advertisement"
_CHUNK_BYTES = 256 * 1024
_STALL_SECONDS = 60
# A new clone is turned away soon. One that has begun waits for its turn.
_FIRST_WAIT_SECONDS = 2
_LATER_WAIT_SECONDS = 30


def packet(text: str) -> bytes:
    return b"%04x%s" % (len(text.encode()) + 4, text.encode())


class Transfer(ASGIResponse):
    """With no `request`, this is the advertisement that begins a clone."""

    def __init__(
        self, mirror: Mirror, team: str, name: str, is_v2: bool, request: bytes | None
    ) -> None:
        media_type = _ADVERTISEMENT_TYPE if request is None else RESULT_TYPE
        super().__init__()
        self._headers = [(b"content-type", media_type.encode()), (b"cache-control", b"no-store")]
        self._mirror, self._name, self._is_v2, self._request = mirror, name, is_v2, request
        self._team = team

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending = asyncio.create_task(self._send(send))
        leaving = asyncio.create_task(_disconnection(receive))
        try:
            await asyncio.wait((sending, leaving), return_when=asyncio.FIRST_COMPLETED)
        finally:
            leaving.cancel()
            sending.cancel()
            with suppress(asyncio.CancelledError, TimeoutError):
                await sending

    async def _send(self, send: Send) -> None:
        async with self._repository() as built, self._upload_pack(built) as process:
            assert process.stdout
            chunk = await asyncio.wait_for(process.stdout.read(_CHUNK_BYTES), _STALL_SECONDS)
            if not chunk and await process.wait():
                raise InvalidError("the request", "is not one that git understands", "Use git.")
            if self._request is None and not self._is_v2:
                chunk = packet("# service=git-upload-pack\n") + b"0000" + chunk
            await send({"type": "http.response.start", "status": 200, "headers": self._headers})
            while chunk:
                async with asyncio.timeout(_STALL_SECONDS):
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
                    chunk = await process.stdout.read(_CHUNK_BYTES)
            await process.wait()
        await send({"type": "http.response.body", "body": b"", "more_body": False})

    @asynccontextmanager
    async def _repository(self) -> AsyncIterator[Built]:
        """Wait for the repository and for a turn, and again if it was replaced meanwhile."""
        while True:
            edition = self._live_edition()
            with self._mirror.repositories.reading(edition) as building:
                built = await asyncio.shield(asyncio.wrap_future(building))
                async with self._turn():
                    if edition == self._live_edition():
                        yield built
                        return

    def _live_edition(self) -> Edition:
        edition = self._mirror.live.served.view(self._team).editions.get(self._name)
        if edition is None:
            fix = "The mirror's /console/setup page lists the remotes."
            raise NotFoundError(f"{self._name}.git", "is not a marketplace of this mirror", fix)
        return edition

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        turns = self._mirror.clone_turns
        try:
            seconds = _FIRST_WAIT_SECONDS if self._request is None else _LATER_WAIT_SECONDS
            async with asyncio.timeout(seconds):
                await turns.acquire()
        except TimeoutError:
            cause = "is serving as many clones as it can"
            raise UnreachableError("the mirror", cause, "Try again in a few seconds.") from None
        try:
            yield
        finally:
            turns.release()

    @asynccontextmanager
    async def _upload_pack(self, built: Built) -> AsyncIterator[asyncio.subprocess.Process]:
        folder, commit = built
        bases, view = self._mirror.repositories.bases, self._mirror.live.served.view(self._team)
        bases.note_served(view.folder, commit)
        had = commits_had(self._request or b"", commit)
        options, variables = with_bases(bases.among(view.folder, had))
        variables["GIT_PROTOCOL"] = "version=2" if self._is_v2 else ""
        advertise = ["--advertise-refs"] if self._request is None else []
        process = await asyncio.create_subprocess_exec(
            *(
                "git",
                *options,
                "upload-pack",
                "--strict",
                "--stateless-rpc",
                *advertise,
                str(folder),
            ),
            env=environment_for(folder) | variables,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            limit=_CHUNK_BYTES,
            start_new_session=True,  # So that pack-objects is killed with it.
        )
        try:
            assert process.stdin
            if not process.stdin.is_closing():  # uvloop raises where git has already exited.
                process.stdin.write(self._request or b"")
            process.stdin.close()
            yield process
        finally:
            if process.returncode is None:
                kill_tree(process)
                assert process.stdout
                await process.stdout.read()
                await process.wait()


async def _disconnection(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
