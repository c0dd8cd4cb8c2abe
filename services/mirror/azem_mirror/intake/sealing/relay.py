"""Runs npm or uv with one way out: a server on loopback that stands for the registry.

The tool sees no token, no settings of the mirror's user and no file of a plugin. Whatever it asks
for is fetched by our own client, under the marketplace's hosts, proxy and CA settings. The relay
is also the tool's proxy, and so refuses every other address that a package's metadata names.
"""

import contextvars
import os
import secrets
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import TracebackType
from typing import NamedTuple, Self

from azem_core.errors import NotFoundError, UnreachableError
from azem_core.sealing.model import UnsealableError
from azem_core.sources.addresses import shown
from azem_core.system.processes import Process, kill_tree, process_tree
from azem_core.trees import File

TOOL_SECONDS = 300


class Answer(NamedTuple):
    body: File
    media_type: str = "application/json"


class Finished(NamedTuple):
    succeeded: bool
    output: str


def find_tool(name: str) -> str:
    if found := shutil.which(name):
        return found
    fix = f"Install {name} where the mirror's workers run. The mirror's image has it."
    raise UnsealableError("the mirror", f"has no {name}, which sealing needs", fix)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # The tools open dozens of connections at once.


class Relay:
    """`answer` gets the relay's URL and the path that the tool asked for below it."""

    def __init__(self, subject: str, answer: Callable[[str, str], Answer]) -> None:
        self._subject = subject
        self._answer = answer
        self._context = contextvars.copy_context()
        self._failures: list[Exception] = []
        self._running: list[Process] = []
        # The answers may come from a private registry, so other local users must not guess this.
        self._prefix = f"/{secrets.token_hex(16)}/"
        self._server = _Server(("127.0.0.1", 0), self._handler())
        self._origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self._origin + self._prefix

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._server.shutdown()
        self._server.server_close()

    def run(self, argv: Sequence[str], folder: Path, settings: Mapping[str, str]) -> Finished:
        """Run a tool in a scratch folder. A failure of the relay outranks the tool's own."""
        proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"), self._origin)
        environment = {"PATH": os.environ.get("PATH", ""), "HOME": str(folder)}
        environment |= {"TMPDIR": str(folder), **proxies, **settings}
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        with process_tree(
            argv, tied=True, cwd=folder, env=environment, stderr=subprocess.STDOUT, **streams
        ) as process:
            self._running = [process]
            try:
                output = process.communicate(timeout=TOOL_SECONDS)[0]
            except subprocess.TimeoutExpired:
                cause = f"was not resolved within {TOOL_SECONDS} s"
                self._failures.append(UnreachableError(self._subject, cause, "Try again later."))
        if self._failures:
            raise self._failures[0]
        # A message must not differ from one sync to the next, since a lock may hold it.
        said = output.decode(errors="replace").replace(self._prefix, "/")
        return Finished(process.returncode == 0, said.replace(self._origin, "relay"))

    def _respond(self, target: str) -> tuple[HTTPStatus, Answer]:
        path = target.removeprefix(self._origin)
        try:
            if path.startswith(self._prefix):
                below = path.removeprefix(self._prefix)
                return HTTPStatus.OK, self._context.copy().run(self._answer, self.url, below)
            if not path.startswith("/"):
                cause = f"depends on a URL or a repository ({shown(path)})"
                raise UnsealableError(self._subject, cause, "Ask its author to publish that.")
        except NotFoundError:
            pass  # Whether that matters is for the tool to say.
        except Exception as error:  # noqa: BLE001
            # `run` raises it. The tool itself would skip an optional package and succeed.
            self._failures.append(error)
            for process in self._running:
                kill_tree(process)
            return HTTPStatus.FORBIDDEN, Answer(File(b"{}"))
        return HTTPStatus.NOT_FOUND, Answer(File(b"{}"))

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        respond = self._respond

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                status, answer = respond(self.path)
                with suppress(ConnectionError):  # The tool has given up, or has been ended.
                    self.send_response(status)
                    self.send_header("content-type", answer.media_type)
                    self.send_header("content-length", str(answer.body.size))
                    if status is HTTPStatus.OK:  # uv runs once for each target, with one cache.
                        self.send_header("cache-control", "max-age=86400")
                    self.end_headers()
                    if self.command == "GET":
                        self.wfile.writelines(answer.body.chunks())

            do_HEAD = do_CONNECT = do_GET  # noqa: N815

            def log_message(self, *_: object) -> None:
                """Log nothing: the paths hold the relay's secret."""

        return Handler
