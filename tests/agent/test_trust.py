"""A mirror that lies is refused with the reason, and only verified TUF roles are kept."""

import io
import json
import zipfile
from datetime import UTC, datetime, timedelta

import pytest

from azem_agent.origins.mirror import client, update
from tests.support.builder import MarketplaceBuilder
from tests.support.publication import TIMESTAMP


def without_newer_roles(agent):
    files = agent.snapshot()
    state = json.loads(files.pop("agent/mirror/state.json"))
    return files, state | {"newer_roles": None}


def refused(agent, *args):
    before = without_newer_roles(agent)
    result = agent.cli(*args, check=False)
    assert result.exit_code == 1
    assert without_newer_roles(agent) == before
    return result.stderr


@pytest.fixture
def next_month(monkeypatch):
    class Later(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(UTC) + timedelta(days=30, minutes=1)

    def travel():
        monkeypatch.setattr(update, "datetime", Later)
        monkeypatch.setattr("azem_agent.ui.wording.datetime", Later)
        monkeypatch.setattr(
            "tuf.api.metadata.Signed.is_expired", lambda s, _: s.expires < Later.now()
        )

    return travel


def test_a_sync_with_no_change_is_one_conditional_request(agent, mirror):
    assert "up to date" in agent.cli("sync").stdout
    [request] = mirror.requests
    assert (request.path, mirror.answer(request)[0]) == (f"/{TIMESTAMP}", 304)


@pytest.mark.parametrize("absent", [404, 403])
def test_a_server_without_etags_is_asked_for_the_next_root_too(agent, mirror, absent):
    files = mirror.files
    mirror.override = lambda path: (200, {}, files[path]) if path in files else (absent, {}, b"")
    assert agent.json("sync")["origins"][0]["changed"] == []
    names = [request.path.rpartition("/")[2] for request in mirror.requests]
    assert names == ["timestamp.json", "2.root.json"]


def test_only_changed_catalogs_are_downloaded_and_old_ones_are_dropped(agent, mirror, tmp_path):
    beta = MarketplaceBuilder(tmp_path / "beta", "beta")
    for version in ("1.0.0", "2.0.0"):
        mirror.approve(beta.plugin("fmt", version)).requests.clear()
        assert agent.json("sync")["origins"][0]["changed"] == ["beta"]
        fetched = [r.path for r in mirror.requests if r.path.startswith("/v1/targets")]
        assert [path.split(".", 1)[1] for path in fetched] == ["beta.json"]
    assert len(agent.snapshot("agent/mirror/targets")) == 3


def test_a_catalog_damaged_on_disk_is_fetched_again(agent):
    for path in (agent.home / "agent/mirror/targets").iterdir():
        path.write_text("{}")
    assert len(agent.json("discover")) == 2


def test_rotated_keys_are_followed_from_the_pinned_root(agent, mirror):
    mirror.rotate_keys()
    agent.cli("install", "lint")
    agent.connect(mirror)


def test_a_store_that_answers_403_for_a_missing_root_works(agent, mirror):
    mirror.publish().override = lambda path: None if path in mirror.files else (403, {}, b"")
    agent.cli("sync")


@pytest.mark.parametrize("command", [("sync",), ("install", "lint"), ("discover",)])
def test_a_tampered_catalog_is_refused(agent, mirror, acme, command):
    mirror.approve(acme.plugin("new"))
    for path in [path for path in mirror.files if "/catalogs/" in path]:
        mirror.files[path] = mirror.files[path].replace(b"1.0.0", b"6.6.6")
    message = refused(agent, *command)
    assert "the catalog of acme" in message
    assert "tampered" in message


@pytest.mark.parametrize("role", ["timestamp", "snapshot", "targets"])
def test_tampered_metadata_is_refused(agent, mirror, role):
    mirror.publish()
    for path in [path for path in mirror.files if path.endswith(f"{role}.json")]:
        mirror.files[path] = mirror.files[path].replace(b'"expires":"2', b'"expires":"3')
    assert "tampered" in refused(agent, "sync")


def test_replayed_metadata_is_refused_even_when_reconnecting(agent, mirror):
    earlier = mirror.files[TIMESTAMP]
    mirror.publish()
    agent.cli("sync")
    mirror.files[TIMESTAMP] = earlier
    for command in (("sync",), ("install", "lint"), ("connect", mirror.url)):
        assert "replayed" in refused(agent, *command)


def test_expired_metadata_is_refused(agent, mirror):
    mirror.publish(lifetime=timedelta(hours=-1))
    assert "expired" in refused(agent, "sync")


def test_not_modified_does_not_hide_expiry(agent, mirror, next_month):
    agent.cli("install", "lint")
    agent.cli("uninstall", "lint")
    next_month()
    message = refused(agent, "sync")
    assert "expired" in message
    assert "30 days ago" in message
    assert "expired" in refused(agent, "install", "docs")
    assert "stale" in agent.cli("install", "lint").stderr


def test_another_root_key_is_refused_until_the_user_disconnects(agent, mirror):
    mirror.start_afresh()
    for command in (("sync",), ("install", "lint"), ("connect", mirror.url)):
        assert "another root key" in refused(agent, *command)
    agent.cli("disconnect")
    agent.connect(mirror)


def test_a_newer_publication_format_leaves_the_last_catalog(agent, mirror):
    mirror.publish(catalog_format=2)
    assert "Upgrade azem-agent" in refused(agent, "sync")


@pytest.mark.parametrize(("marketplace", "name"), [("acme", "../out"), ("..", "x"), ("local", "x")])
def test_a_signed_name_cannot_choose_a_folder(agent, mirror, marketplace, name):
    mirror.offer(marketplace, name, b"zip", "sha256:" + "0" * 64)
    mirror.publish()
    assert "name" in refused(agent, "sync")


def install_is_refused(agent, name):
    result = agent.cli("install", name, check=False)
    assert result.exit_code == 1
    assert {path.split("/")[1] for path in agent.snapshot() if "/" in path} == {"mirror"}
    return result.stderr


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-1] + b"!", lambda data: data[:-1], lambda data: data + b"!"]
)
def test_a_tampered_zip_is_refused(agent, mirror, damage):
    path = mirror.zip_path("lint@acme")
    mirror.files[path] = damage(mirror.files[path])
    assert "the zip of lint@acme: was tampered with" in install_is_refused(agent, "lint")


def test_a_signed_zip_of_another_digest_is_refused(agent, mirror):
    docs = mirror.files[mirror.zip_path("docs@acme")]
    mirror.offer("acme", "lint", docs, mirror.catalogs["acme"]["lint"].digest)
    mirror.publish()
    assert "digest" in install_is_refused(agent, "lint")


@pytest.mark.parametrize("member", ["../out", "{tmp}/out"])
def test_a_signed_zip_that_escapes_is_refused(agent, mirror, tmp_path, member):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(member.format(tmp=tmp_path), "x")
    mirror.offer("acme", "lint", data.getvalue(), "sha256:" + "0" * 64)
    mirror.publish()
    assert "/out" in install_is_refused(agent, "lint")
    assert not list(tmp_path.rglob("out"))


def test_without_the_mirror_what_was_verified_still_works_and_is_marked_stale(agent, mirror):
    agent.cli("install", "lint")
    agent.cli("uninstall", "lint")
    mirror.stop()
    assert "last checked less than a minute ago" in refused(agent, "sync")
    assert "up to date" not in agent.cli("sync", check=False).output
    assert [row["stale"] for row in agent.json("discover")] == [True, True]
    result = agent.cli("install", "lint", "docs", check=False)
    assert "docs@acme: is not in the download cache" in result.stderr
    assert "stale" in result.stderr
    assert [row["id"] for row in agent.json("list")] == ["lint@acme"]


def test_a_silent_mirror_is_given_up_on(agent, mirror, monkeypatch):
    monkeypatch.setattr(client, "METADATA_SILENCE_SECONDS", 0.1)
    mirror.hanging = True
    assert "did not answer in time" in agent.cli("discover").stderr


def test_a_refresh_that_fails_half_way_keeps_the_old_catalog(agent, mirror, acme):
    mirror.approve(acme.plugin("new"))
    mirror.override = lambda path: (503, {}, b"") if "/catalogs/" in path else None
    assert "HTTP 503" in refused(agent, "sync")
    assert len(agent.json("discover")) == 2
