"""Unattended roll-out: the managed file, and enrolment with a real mirror."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from azem_agent.home.paths import Home
from azem_agent.manager import Manager
from azem_core.errors import ConflictError, LimitError
from azem_core.protocol import Enrolment
from azem_mirror.config import DataFolder
from azem_mirror.schemas import TokenRequest
from azem_mirror.store import Store, enrolments, tokens
from azem_mirror.store.audit import Actor
from tests.support.agent import Agent
from tests.support.browser import sign_in
from tests.support.builder import MarketplaceBuilder
from tests.support.file_server import FileServer
from tests.support.service import running_service

SECRET = "azm_never-to-be-shown"


@pytest.fixture(scope="module")
def mirror(module_mirror):
    return module_mirror


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path / "home")


@pytest.fixture
def manage(tmp_path, monkeypatch, mirror):
    """Write the managed file. A key given as None is left out."""
    path = tmp_path / "agent.toml"
    monkeypatch.setenv("AZEM_MANAGED_FILE", str(path))
    usual = {"format": 1, "url": mirror.url, "root_sha256": mirror.fingerprint}
    usual["enrolment_token"] = mirror.token("enrolment")

    def manage(**changes):
        values = {key: it for key, it in (usual | changes).items() if it is not None}
        path.write_text("".join(f"{key} = {json.dumps(it)}\n" for key, it in values.items()))
        path.chmod(0o644)
        return path

    return manage


def enrolled(mirror):
    lines = mirror.cli("audit", "--match", "token.enrol", "--json").stdout.splitlines()
    return [json.loads(line)["subject"] for line in lines]


def test_a_first_sync_enrols_once_and_the_fleet_shows_the_machine(agent, mirror, manage):
    manage()
    before = enrolled(mirror)
    said = agent.cli("sync").stderr
    (name,) = enrolled(mirror)[len(before) :]
    assert f"as {name}" in said
    assert agent.cli("sync").stderr == ""
    assert "next sync connects" in agent.cli("disconnect").stderr
    assert agent.json("connect")["token_name"] == name
    assert enrolled(mirror) == [*before, name]
    assert name in mirror.cli("fleet").stdout
    assert "keeps no inventory" in mirror.cli("fleet", "--revoked", check=False).stderr
    with mirror.http("") as browser:
        sign_in(browser, token=mirror.admin_token)
        assert name in browser.get("/console/fleet").text
    assert (agent.home / "agent" / "enrolment.json").stat().st_mode & 0o077 == 0


def test_a_machine_that_reports_is_listed_once(agent, mirror, manage, tmp_path):
    manage()
    policy = tmp_path / "mirror.toml"
    try:
        policy.write_text("fleet.inventory = true")
        mirror.cli("apply", policy)
        agent.cli("sync")
        name = enrolled(mirror)[-1]
        (row,) = (it for it in mirror.cli("fleet", "--json").json if it["token"] == name)
        assert row["reported_at"]
    finally:
        policy.write_text("fleet.inventory = false")
        mirror.cli("apply", policy)


def test_a_failed_enrolment_is_told_and_costs_only_the_mirror(agent, manage, acme):
    manage(enrolment_token=SECRET)
    assert "did not enrol this machine" in agent.fails("install", "lint")
    agent.cli("marketplace", "add", acme.plugin("lint").root)
    said = agent.cli("install", "lint").output
    assert "did not enrol this machine" in said
    assert SECRET not in said
    assert [*agent.listed()] == ["lint@acme"]


def test_processes_that_start_together_enrol_once(agent, mirror, manage):
    manage()
    before = len(enrolled(mirror))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Manager(Home(agent.home)).connection.enrol_if_managed(), range(3)))
    assert len(enrolled(mirror)) == before + 1
    agent.cli("sync")


def test_a_revoked_machine_enrols_again_only_when_told_to(agent, mirror, manage):
    manage()
    name = agent.json("connect")["token_name"]
    mirror.cli("token", "revoke", name)
    assert name not in mirror.cli("fleet", check=False).stdout
    for said in (agent.fails("sync"), agent.cli("doctor", check=False).stdout):
        assert f"no longer accepts this machine's token {name}" in said
        assert "--enrol-again" in said
    assert "refused the token" in agent.cli("sync", token="azm_another", check=False).stderr
    agent.cli("disconnect")
    assert "--enrol-again" in agent.fails("sync")
    assert "--enrol-again" in agent.fails("connect")
    assert enrolled(mirror)[-1] == name
    assert agent.json("connect", "--enrol-again")["token_name"] == enrolled(mirror)[-1] != name
    agent.cli("sync")


def test_the_service_needs_only_the_managed_file(agent, mirror, manage, tmp_path):
    mirror.cli(
        "add", MarketplaceBuilder(tmp_path / "kit", "kit").plugin("lint").root, "--review", "all"
    )
    manage()
    before = len(enrolled(mirror))
    with running_service(agent) as service:
        service.logged("Connected to")
        (name,) = enrolled(mirror)[before:]
        assert f"INFO    Connected to {mirror.url} as {name}" in service.log
        agent.cli("install", "lint@kit")
        mirror.cli("token", "revoke", name)
        service.logged("--enrol-again")
        assert enrolled(mirror)[-1] == name
        agent.cli("connect", "--enrol-again")
        service.logged("Syncing works again")
        mirror.cli("revoke", "lint@kit", "--reason", "It leaks keys")
        service.logged("It leaks keys")
        assert "azm_" not in service.log


def test_revoking_the_enrolment_token_stops_new_machines_only(agent, mirror, manage, tmp_path):
    manage(enrolment_token=mirror.cli("token", "create", "wave", "--role", "enrolment").stdout)
    agent.cli("sync")
    mirror.cli("token", "revoke", "wave")
    assert "did not enrol this machine" in Agent(tmp_path / "late").fails("sync")
    assert "did not enrol this machine" in agent.fails("connect", "--enrol-again")
    agent.cli("sync")
    agent.cli("disconnect")
    agent.cli("sync")


def test_another_root_gets_no_token(agent, manage):
    with FileServer() as other:
        other.put("v1/enrolment/root.json", "{}")
        manage(url=other.base)
        assert "has another root key" in agent.fails("sync")
        (request,) = other.requests
        assert "authorization" not in map(str.lower, request.headers)


def test_a_connection_to_another_mirror_stays(agent, mirror, manage):
    agent.connect(mirror)
    manage(url="http://127.0.0.1:1", root_sha256="0" * 64)
    assert f"stays connected to {mirror.url}" in agent.cli("sync").stderr
    assert "azem-agent disconnect" in agent.fails("connect")
    manage(url=7)
    assert "was not applied" in agent.cli("sync").stderr


def test_a_home_follows_a_mirror_that_moves(agent, mirror, manage):
    manage()
    name = agent.json("connect")["token_name"]
    moved = mirror.url.replace("127.0.0.1", "localhost")
    manage(url=moved)
    assert f"Connected to {moved} as {name}" in agent.cli("sync").stderr


def test_an_export_needs_no_enrolment_token(agent, mirror, manage, tmp_path):
    mirror.cli("export", tmp_path / "export")
    manage(url=str(tmp_path / "export"), enrolment_token=None)
    assert "Connected to file:" in agent.cli("sync").stderr


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2, "novelty": 1}, "Upgrade azem-agent"),
        ({"root_sha256": None}, "has no root_sha256"),
        ({"root_sha256": SECRET}, "is not a root fingerprint"),
        ({"url": SECRET}, "is not a mirror's URL"),
        ({"token": SECRET}, "unknown key 'token'"),
        ({"allow_http": "no"}, "wrong kind of allow_http"),
        ({"enrolment_token": None}, "has no enrolment_token"),
    ],
)
def test_a_faulty_file_is_explained_without_its_values(agent, manage, changes, message):
    path = manage(**changes)
    said = agent.fails("sync")
    assert message in said
    assert str(path) in said
    assert SECRET not in said


@pytest.mark.parametrize("fault", ["file", "folder", "owner"])
def test_a_file_that_others_can_write_is_refused(agent, manage, monkeypatch, fault):
    path = manage()
    if fault == "owner" and os.geteuid() == 0:
        os.chown(path, 12345, -1)
    elif fault == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    else:
        (path if fault == "file" else path.parent).chmod(0o775)
    assert "can be written by others" in agent.fails("connect")


def test_connect_without_a_url_needs_a_managed_file(agent):
    assert "azem-agent connect URL" in agent.fails("connect")


def test_only_a_newly_pinned_fingerprint_is_to_be_compared(agent, mirror):
    assert "Compare that" in agent.cli("connect", mirror.url, token=mirror.token()).stderr
    assert "Compare that" not in agent.cli("connect", mirror.url).stderr


def test_enrolments_are_bounded_and_take_over_no_token(tmp_path, monkeypatch):
    monkeypatch.setattr(enrolments, "PER_TOKEN", 1)
    with closing(Store.open(DataFolder(tmp_path))) as store, store.write() as db:
        tokens.create(db, TokenRequest("wave", "enrolment"), "sponsor", Actor("admin"))

        def enrol(secret):
            request = Enrolment(token_sha256=tokens.hash_of(secret), host="<Büro 1>.lan", user="")
            return enrolments.enrol(db, request, tokens.hash_of("sponsor"), Actor("wave"))

        name = enrol("first")
        assert name.startswith("b-ro-1-")
        assert enrol("first") == name
        tokens.revoke(db, name, Actor("admin"))
        for secret in ("first", "sponsor"):
            with pytest.raises(ConflictError):
                enrol(secret)
        with pytest.raises(LimitError):
            enrol("second")
