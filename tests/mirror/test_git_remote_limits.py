"""Requests to a git remote that are too large, too many or abandoned."""

import gzip
import random
import socket
from contextlib import ExitStack

import psutil
import pytest

from azem_core import limits
from azem_mirror.app import CONCURRENT_CLONES
from azem_mirror.web.git.upload_pack import RESULT_TYPE, packet
from tests.support.mirror import eventually

REFS = "/git/acme.git/info/refs?service=git-upload-pack"
PACK = "/git/acme.git/git-upload-pack"
GZIP = {"content-encoding": "gzip"}


@pytest.fixture
def http(mirror):
    with mirror.http() as client:
        yield client


def clone_request(http):
    """The request for everything, in protocol v0."""
    head = http.get(REFS).text.splitlines()[1][8:48]
    return packet(f"want {head} side-band-64k\n") + b"0000" + packet("done\n")


def upload_packs(mirror):
    children = set(psutil.Process(mirror.server.pid).children(recursive=True))
    running = (
        process.info["cmdline"]
        for process in psutil.process_iter(["cmdline"])
        if process in children
    )
    return sum("upload-pack" in (words or ()) for words in running)


def test_a_request_may_be_compressed_but_not_large_or_malformed(mirror, acme, http):
    mirror.cli("add", acme.plugin("lint").root, "--review", "all")
    assert (
        b"PACK" in http.post(PACK, content=gzip.compress(clone_request(http)), headers=GZIP).content
    )
    large = b"0" * (limits.MIB + 1)
    for content, headers, status in (
        (large, {}, 413),
        (iter([large]), {}, 413),
        (gzip.compress(large * 50), GZIP, 413),
        (b"nonsense", GZIP, 400),
        (b"nonsense", {}, 400),
    ):
        refusal = http.post(PACK, content=content, headers=headers)
        assert (refusal.status_code, refusal.headers["connection"]) == (status, "close")
    to_git = http.post(PACK, content=gzip.compress(large), headers=GZIP | {"accept": RESULT_TYPE})
    assert to_git.text[4:].startswith("ERR the request: is larger than 1 MiB")


def test_a_password_is_taken_on_git_routes_only(mirror):
    with mirror.http("") as http:
        login = ("anyone", mirror.admin_token)
        assert http.get(REFS).headers["www-authenticate"].startswith("Basic ")
        assert http.get(REFS, headers={"authorization": "Basic /w=!"}).status_code == 401
        assert http.get(REFS, auth=login).status_code == 404
        for path in ("/api/v1/tokens", "/v1/metadata/timestamp.json"):
            assert http.get(path, auth=login).status_code == 401


@pytest.mark.slow
def test_clones_are_bounded_and_end_when_their_clients_leave(mirror, acme, http):
    acme.plugin("large", files={"noise.bin": random.Random(0).randbytes(16 * limits.MIB)})
    mirror.cli("add", acme.root, "--review", "all")
    body = clone_request(http)
    head = f"POST {PACK} HTTP/1.1\r\nhost: mirror\r\ncontent-length: {len(body)}\r\n"
    head += f"authorization: Bearer {mirror.admin_token}\r\n\r\n"
    with ExitStack() as clients:
        for _ in range(CONCURRENT_CLONES):
            client = socket.create_connection((http.base_url.host, http.base_url.port), 60)
            clients.enter_context(client).sendall(head.encode() + body)
            assert client.recv(12) == b"HTTP/1.1 200"
        busy = http.get(REFS)
        assert (busy.status_code, busy.headers.get("retry-after")) == (503, "5")
        assert upload_packs(mirror) == CONCURRENT_CLONES
    eventually(lambda: not upload_packs(mirror))
    assert http.get(REFS).status_code == 200
