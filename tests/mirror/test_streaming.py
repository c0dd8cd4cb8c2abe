"""The git remote and the views of a release hold no large package or file whole."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from litestar.testing import TestClient

from azem_core.package import digest_of, list_files, write_zip
from azem_core.protocol import PublishedCatalog, PublishedPlugin, PublishedRelease, Zip
from azem_core.trees import File, spool
from azem_core.vetting import changes
from azem_mirror import actions
from azem_mirror.app import Mirror
from azem_mirror.auth.principal import Principal
from azem_mirror.config import DataFolder, MirrorConfig
from azem_mirror.jobs.sync_job import run_sync
from azem_mirror.publish.git_remote.repository import repository_files, write_repository
from azem_mirror.schemas import Addition
from azem_mirror.store.blobs import FolderBlobs
from azem_mirror.web.app import create_app
from azem_mirror.web.console import listings, readme, session
from azem_mirror.web.startup import set_up
from tests.support.builder import git
from tests.support.databases import migrated
from tests.support.memory import SIZE, large, never_held_whole, on_disk

LINE = "x" * 99
TEXT = f"{LINE}\n".encode() * (SIZE // 100 + 1)


def test_the_git_remote_streams_a_package(tmp_path):
    files = {"plugin.json": File(b'{"name": "big"}'), "data.bin": File(large())}
    blobs, data = FolderBlobs(tmp_path / "blobs"), write_zip(files)
    stored = Zip(blobs.put(data), len(data))
    release = PublishedRelease("1.0.0", digest_of(list_files(files)), 1, stored, "", ())
    catalog = PublishedCatalog(name="acme", plugins=(PublishedPlugin("big", (release,)),))
    write_repository(tmp_path / "first", [], "")  # It imports GitPython.

    with never_held_whole():
        served = repository_files(SimpleNamespace(blobs=blobs), catalog, set())
        write_repository(tmp_path / "served", served, "")

    (tmp_path / "data.bin").write_bytes(large())
    expected = git(tmp_path, "hash-object", "data.bin")
    assert git(tmp_path / "served", "rev-parse", "HEAD:plugins/big/data.bin") == expected


@pytest.mark.slow
def test_the_console_gives_a_size_without_reading_the_file(tmp_path, acme, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_BYTES", 0)
    config = MirrorConfig(DataFolder(tmp_path / "data"))
    set_up(migrated(config), None)
    addition = Addition(str(acme.plugin("one", files={"tool": large()}).root))
    with closing(Mirror(config, anonymous_read=False)) as mirror:
        mirror.refresh()
        sync = actions.add_marketplace(mirror, Principal("alice", "admin"), addition)
        run_sync(mirror.store, config, sync.id, threading.Event())
        client = TestClient(create_app(mirror, lambda: None))
        client.headers["authorization"] = f"Bearer {config.data.admin_token.read_text().strip()}"
        link = client.post("/api/v1/sign-in-links").json()["path"].partition("link=")[2]
        cookie = mirror.auth.cookies.sign("session", mirror.auth.cookies.verify("link", link), 60)
        client.cookies.set(session.SESSION_COOKIE, cookie)
        for page in ("files", "file?name=tool"):
            path = f"/console/plugins/one@acme/{page}"
            client.get(path)  # It compiles the templates.
            with never_held_whole():
                assert "3.1 MB" in client.get(path).text


def test_a_page_of_a_large_text_is_read_in_parts(monkeypatch):
    monkeypatch.setattr(listings, "_PART_BYTES", 64 * 1024)
    file = on_disk(TEXT)
    with never_held_whole():
        page = listings.file_page("data.csv", file, None, 30_000)

    assert (page.first_line, page.lines, page.paging.last) == (28_001, [LINE] * 2000, 16)


def test_a_large_readme_is_read_only_as_far_as_it_is_shown():
    file = on_disk(b"Hello" + b" " * SIZE)
    with never_held_whole():
        shown = readme.of({"README.md": file})

    assert (shown.html, shown.is_cut) == ("<p>Hello</p>\n", True)


def test_a_diff_reads_no_file_whole_that_it_does_not_show():
    old = {"tool": on_disk(large())}
    new = {"tool": on_disk(large(), executable=True), "data.csv": on_disk(TEXT + b"end")}
    allowed = changes.DiffLimits(1000, 1000, 1000, 1000, 1000)
    with never_held_whole():
        text, tool = changes.file_changes(old, new, allowed)

    assert (text.is_cut, text.lines_added, text.lines_removed) == (True, TEXT.count(b"\n") + 1, 0)
    assert tool.lines == ["\\ Now executable"]


@pytest.mark.parametrize("part_bytes", [1, 7, 1000])
def test_pages_do_not_depend_on_where_parts_end(monkeypatch, part_bytes):
    lines = [
        "\ufeffé\r",
        "A" * 64,
        "word " * 400,
        "w" * 900,
        *["\ufeffя"] * 300,
        "PRIVATE KEY-----",
    ]
    file = File("\n".join(lines).encode() + b"\xe2\x82\n\xac")
    monkeypatch.setattr(listings, "_PAGE_CHARACTERS", 400)
    whole = [listings.file_page("a.txt", file, page, 1) for page in range(1, 12)]

    monkeypatch.setattr(listings, "_PART_BYTES", part_bytes)

    assert [listings.file_page("a.txt", file, page, 1) for page in range(1, 12)] == whole
    assert whole[0].lines == ["é", "***"]
    assert whole[-1].lines[-2:] == ["PRIVATE KEY-----\ufffd", "\ufffd"]
    assert 5 < whole[0].paging.last <= len(whole)
