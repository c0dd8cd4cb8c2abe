"""The client workflow of the TUF specification: what is refused, and which roles are then held."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from tuf.api.metadata import Metadata, MetaFile

from azem_agent.home.paths import Home
from azem_agent.manager import Manager
from azem_agent.origins.policy import load_policy
from azem_core import protocol
from tests.support.publication import TIMESTAMP

ROLES = ("root", "timestamp", "snapshot", "targets")
YESTERDAY = datetime.now(UTC) - timedelta(days=1)


def state(agent):
    return json.loads((agent.home / "agent/mirror/state.json").read_text())


def versions(agent):
    held = state(agent)["newer_roles"] or state(agent)["trusted"]["metadata"]
    return {role: json.loads(text)["signed"]["version"] for role, text in held.items()}


def path_of(mirror, role):
    number = {"timestamp": "", "root": f"{mirror._root_version}."}.get(role, f"{mirror.version}.")
    return f"{protocol.METADATA_PATH}/{number}{role}.json"


def resign(mirror, role, **fields):
    path = path_of(mirror, role)
    signed = Metadata.from_bytes(mirror.files[path]).signed
    for name, value in fields.items():
        setattr(signed, name, value)
    mirror._sign(path.rpartition("/")[2], signed)


def unsign(mirror, role):
    path = path_of(mirror, role)
    mirror.files[path] = json.dumps(json.loads(mirror.files[path]) | {"signatures": []}).encode()


def lose(mirror, role):
    del mirror.files[path_of(mirror, role)]


def expire(mirror, role):
    resign(mirror, role, expires=YESTERDAY)


def misnumber(mirror, role):
    resign(mirror, role, version=mirror.version + 1)


def mistype(mirror, role):
    mirror.files[path_of(mirror, role)] = mirror.files[path_of(mirror, "root")]


@pytest.mark.parametrize(
    ("spoil", "role", "cause"),
    [
        (unsign, "root", "tampered"),
        (unsign, "timestamp", "tampered"),
        (expire, "timestamp", "expired metadata"),
        (mistype, "timestamp", "tampered"),
        (lose, "snapshot", "does not have"),
        (expire, "snapshot", "expired metadata"),
        (misnumber, "snapshot", "version"),
        (unsign, "targets", "tampered"),
        (lose, "targets", "does not have"),
        (misnumber, "targets", "v[0-9]|version"),
    ],
)
def test_the_roles_before_a_refused_one_are_kept(agent, mirror, spoil, role, cause):
    before, publication = versions(agent), state(agent)["trusted"]
    mirror.rotate_keys()
    whole = dict(mirror.files)
    spoil(mirror, role)
    assert re.search(cause, agent.fails("sync"))
    expected = before | {kept: before[kept] + 1 for kept in ROLES[: ROLES.index(role)]}
    if role == "snapshot":
        del expected["snapshot"]  # Its key is retired.
    assert versions(agent) == expected
    assert state(agent)["trusted"] == publication
    mirror.files = whole
    agent.cli("sync")
    assert versions(agent) == {name: version + 1 for name, version in before.items()}
    assert not state(agent)["newer_roles"]


def test_a_retired_key_is_refused_after_a_refresh_that_failed(agent, mirror):
    retired, files = mirror._signer, dict(mirror.files)
    mirror.rotate_keys()
    lose(mirror, "snapshot")
    agent.fails("sync")
    mirror._signer, mirror.files = retired, files
    assert "retired key" in agent.fails("sync")
    mirror.publish()
    for command in (("sync",), ("connect", mirror.url), ("doctor",)):
        assert "retired key" in agent.cli(*command, check=False).output


def test_a_kept_timestamp_is_not_taken_for_its_publication(agent, mirror):
    agent.cli("install", "lint")
    earlier = mirror.files[TIMESTAMP]
    mirror.revoke("lint@acme")
    mirror.override = lambda path: (503, {}, b"") if "/targets/" in path else None
    for _ in range(2):
        assert "HTTP 503" in agent.fails("sync")
    mirror.override = lambda path: (200, {}, earlier) if path == TIMESTAMP else None
    assert "replayed" in agent.fails("sync")
    mirror.override = None
    assert "revoked" in agent.cli("sync").output.lower()


def test_an_unsigned_view_does_not_erase_the_held_versions(agent, mirror):
    before = versions(agent)
    resign(mirror, "timestamp", snapshot_meta=MetaFile(mirror.version, 1, {"sha256": "0" * 64}))
    unsign(mirror, "timestamp")
    assert "tampered" in agent.fails("sync")
    assert versions(agent) == before


@pytest.mark.parametrize("role", ["timestamp", "snapshot"])
def test_a_newer_role_cannot_name_an_older_one(agent, mirror, role):
    before, older = versions(agent), MetaFile(mirror.version - 1)
    mirror.publish()
    fields = {"snapshot_meta": older} if role == "timestamp" else {"meta": {"targets.json": older}}
    resign(mirror, role, **fields)
    assert "replayed" in agent.fails("sync")
    assert versions(agent)[role] == before[role]


def test_new_keys_undo_versions_that_ran_ahead(agent, mirror):
    mirror.version = 1000
    mirror.publish()
    agent.cli("sync")
    mirror.version = 0
    mirror.rotate_keys()
    agent.cli("sync")
    assert versions(agent) == {"root": 2, "timestamp": 1, "snapshot": 1, "targets": 1}


def test_an_expired_root_names_its_cure_and_leads_to_the_renewed_one(agent, mirror):
    mirror.rotate_keys(lifetime=timedelta(days=-1))
    assert "`azem-mirror keys renew`" in agent.fails("sync")
    assert versions(agent)["root"] == 2
    mirror.rotate_keys()
    agent.cli("sync")


def take_revocations(agent):
    assert Manager(Home(agent.home)).updates.take_revocations(lambda outcome: None) is None


def test_keeping_roles_does_not_undo_a_new_team(agent, mirror):
    agent.cli("install", "lint")
    mirror.set_policy(team=protocol.TeamView("web", allow=("docs@*",)))
    mirror.revoke("docs@acme")
    mirror.override = lambda path: (503, {}, b"") if "/catalogs/" in path else None
    agent.fails("sync")
    assert load_policy(Home(agent.home)).team == "web"
    assert not agent.package("lint@acme").exists()


def test_keeping_roles_does_not_drop_the_rules_of_a_lost_policy_file(agent, mirror):
    mirror.set_policy(exclusive=True)
    agent.cli("sync")
    sha256 = state(agent)["trusted"]["hashes"][protocol.POLICY_TARGET]
    (agent.home / f"agent/mirror/targets/{sha256}.json").unlink()
    mirror.publish()
    lose(mirror, "targets")
    agent.fails("sync")
    assert load_policy(Home(agent.home)).exclusive_to == mirror.fingerprint


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda mirror: mirror.set_policy(team=protocol.TeamView("web")), "azem-mirror recover"),
        (lambda mirror: mirror.revoke("lint@acme"), "azem-mirror recover"),
        (lambda mirror: mirror.rotate_keys(), "retired key"),
    ],
    ids=["team", "revocation", "root"],
)
def test_what_a_poll_took_cannot_be_replayed_away(agent, mirror, change, cause):
    earlier = dict(mirror.files)
    change(mirror)
    take_revocations(agent)
    policy, later, mirror.files = load_policy(Home(agent.home)), mirror.files, earlier
    assert cause in agent.fails("sync")
    assert load_policy(Home(agent.home)) == policy
    mirror.files = later
    agent.cli("sync")
    assert not state(agent)["newer_roles"]
