"""The database goes back, or the clock does, and no revocation is hidden."""

import shutil
import time
from datetime import UTC, datetime

import msgspec
import pytest
import sqlalchemy as sa

from azem_core import protocol
from azem_mirror.publish.rewinds import HighWaterMark
from azem_mirror.schemas.rewinds import NOT_RECOVERED, REDO_COMMANDS
from azem_mirror.store import clock, fleet, revocations, rewinds, syncs, tables
from tests.mirror.maintenance.places import KINDS
from tests.mirror.maintenance.rewinding import (
    DAY,
    restart,
    sign_a_day_ahead,
    snapshot,
    version,
    whole_machine,
)
from tests.mirror.reading import digests, fetch, last_event, published_versions, sql, timestamp
from tests.support.agent import Agent
from tests.support.console import signed_in
from tests.support.mirror import eventually

TIMESTAMP = "/v1/metadata/timestamp.json"
slow = pytest.mark.slow


def losses(mirror):
    return mirror.cli("recover", "--dry-run", "--json").json


@pytest.fixture
def place(new_place, backup, request):
    restored = new_place(getattr(request, "param", "folder"))
    restored.cli("restore", backup)
    return restored


@pytest.fixture
def mirror(place):
    with place.served() as running:
        sign_a_day_ahead(running)
        yield running


@pytest.fixture
def agent(mirror, tmp_path):
    agent = Agent(tmp_path / "azem")
    agent.connect(mirror)
    agent.cli("install", "one@acme")
    return agent


@slow
@pytest.mark.parametrize("place", KINDS, indirect=True)
def test_a_failover_is_noticed_before_any_agent_calls(place, mirror):
    put_back = snapshot(place)
    mirror.cli("revoke", "one@acme", "--reason", "It leaks")
    lost = version(mirror)
    eventually(lambda: "It leaks" in (place.data / "published.json").read_text())
    put_back()
    eventually(lambda: version(mirror) > lost and losses(mirror)["revocations"])

    assert "lost 1 revocation" in place.fails("check")
    metrics = fetch(mirror, "/metrics").text
    assert "azem_mirror_rewound 1" in metrics
    assert "azem_mirror_lost_revocations 1" in metrics
    assert "events are missing" in mirror.cli("audit", "verify").output
    assert "lost 1 revocation" in signed_in(mirror, "reviewer").open("/").text
    reviewer = mirror.token("reviewer")
    assert mirror.cli("recover", token=reviewer, check=False).exit_code == 1
    assert published_versions(mirror) == {"one": ["1.0.0"]}

    assert "Revoked one@acme 1.0.0" in mirror.cli("recover").output
    assert published_versions(mirror) == {}
    assert last_event(mirror, "release.revoke")[2]["reason"] == "It leaks"
    assert len(last_event(mirror, "database.recover")[2]["revoked"]) == 1
    assert "azem_mirror_rewound 0" in fetch(mirror, "/metrics").text
    place.cli("check")


@slow
def test_the_operator_is_told_what_recover_does_not_put_back(place, mirror, new_place, backup):
    told = [new_place().cli("restore", backup).stderr, mirror.cli("recover").stderr]
    leaked = mirror.cli("token", "create", "leaked", "--role", "reviewer", "--person", "leaver")
    put_back = snapshot(place)
    names = {"token": "leaked", "person": "leaver", "revoke": "npm:left-pad"}

    def do_all():
        for _, to_list, to_redo in REDO_COMMANDS:
            before, words = mirror.cli(*to_list.split()[1:]).stdout, to_redo.split()[1:]
            mirror.cli(
                *(names[words[0]] if word in ("NAME", "PACKAGE") else word for word in words)
            )
            assert mirror.cli(*to_list.split()[1:]).stdout != before

    do_all()
    mirror.cli("revoke", "one@acme", "--reason", "It leaks")
    eventually(lambda: "It leaks" in (place.data / "published.json").read_text())
    restart(mirror, put_back)
    told.append(signed_in(mirror, "reviewer").open("/").text)
    told += [mirror.cli("recover", flag).stderr for flag in ("--dry-run", "--json")]
    for text in told:
        assert NOT_RECOVERED in text
        assert all(command in text for row in REDO_COMMANDS for command in row)
    mirror.cli("releases", token=leaked.stdout.strip())
    do_all()


@slow
@pytest.mark.parametrize("place", KINDS, indirect=True)
def test_the_console_warns_after_a_restore_before_any_agent_calls(place, mirror, new_place):
    reviewer = signed_in(mirror, "reviewer")
    page = reviewer.open("/").text
    assert "restored from a backup" in page
    assert NOT_RECOVERED in page
    assert "restored from a backup" in mirror.cli("recover", "--dry-run").stdout
    place.cli("check")  # A move loses nothing.

    assert "all the same" not in mirror.cli("recover").output
    assert "restored from a backup" not in reviewer.open("/").text
    assert last_event(mirror, "database.recover")[2]["revoked"] == []

    again = new_place()
    place.cli("backup", place.data.parent / "second.backup")
    again.cli("restore", place.data.parent / "second.backup")
    with again.opened() as (store, _), store.read() as db:
        assert rewinds.losses(db).restored_at


@slow
def test_the_console_links_only_to_releases_that_the_mirror_still_has(place, mirror, acme):
    put_back = snapshot(place)
    mirror.cli("add", acme.plugin("late").root, "--name", "later", "--review", "all")
    mirror.cli("revoke", "one@acme", "late@later", "--reason", "It leaks")
    eventually(lambda: "late@later" in (place.data / "published.json").read_text())
    restart(mirror, put_back)

    reviewer = signed_in(mirror, "reviewer")
    page = reviewer.open("/console/audit")
    links = [link for link in page.attributes("a", "href") if "?digest=" in link]
    assert [reviewer.open(link).status for link in links] == [200]
    assert "late@later 1.0.0 (the release was lost too)" in page.text


@slow
@pytest.mark.parametrize("lost_publications", [1, 3])
def test_a_revocation_arrives_though_its_version_was_used(place, mirror, agent, lost_publications):
    steps = whole_machine(place)
    for _ in range(lost_publications):
        sql(mirror, "UPDATE publication SET policy_revision = ''")
        eventually(lambda: sql(mirror, "SELECT policy_revision FROM publication") != [("",)])
    mirror.cli("token", "create", "late", "--role", "reader")  # This has it load the publication.
    agent.cli("sync")
    restart(mirror, *steps)
    mirror.cli("revoke", "one@acme", "--reason", "It leaks")
    agent.cli("sync")
    assert agent.listed() == {}
    assert last_event(mirror, "database.rewind")[2]["witness"] == "an agent's poll"


@slow
def test_an_agent_tells_a_restored_mirror_what_it_revoked(place, mirror, agent, tmp_path):
    place.cli("backup", tmp_path / "backup")
    mirror.cli("revoke", "one@acme", "--reason", "It leaks")
    agent.cli("sync")
    restore = (lambda: shutil.rmtree(place.data), lambda: place.cli("restore", tmp_path / "backup"))
    restart(mirror, *restore)
    assert losses(mirror)["noticed_at"] is None

    # An earlier policy that the mirror refuses does not hold up this one.
    unsigned = protocol.SignedPolicy(b"{}", b"{}")
    kept = {"format": 1, "fingerprint": mirror.fingerprint, "policies": [unsigned]}
    (agent.home / "agent/lost-policies.json").write_bytes(msgspec.json.encode(kept))
    agent.cli("sync")
    found = losses(mirror)
    assert [(one["id"], one["reason"]) for one in found["revocations"]] == [
        ("one@acme", "It leaks")
    ]
    assert found["unnamed"] == []
    assert published_versions(mirror) == {"one": ["1.0.0"]}
    mirror.cli("recover")
    assert published_versions(mirror) == {}

    mirror.cli("reinstate", "one@acme", "--reason", "A mistake")
    assert "nothing lost" in mirror.cli("recover").output
    agent.cli("sync")
    agent.cli("install", "one@acme")


@slow
@pytest.mark.parametrize("revokes_first", [True, False])
def test_a_lost_reinstatement_outranks_no_later_revocation(place, mirror, agent, revokes_first):
    steps = whole_machine(place)
    # Later lines of this digest follow one that is dated tomorrow.
    (digest,), columns = digests(mirror), "digest, reinstated, plugin_id, version, reason, at"
    line = (digest, True, "one@acme", "1.0.0", "", time.time() + DAY)
    sql(mirror, f"INSERT INTO revocations ({columns}) VALUES (?, ?, ?, ?, ?, ?)", *line)
    mirror.cli("revoke", "one@acme", "--reason", "It leaks")
    if not revokes_first:
        steps = whole_machine(place)
    mirror.cli("reinstate", "one@acme", "--reason", "A mistake")
    agent.cli("sync")
    assert agent.listed() == {"one@acme": "1.0.0"}
    restart(mirror, *steps)
    if not revokes_first:
        agent.cli("sync")
        assert "Stays revoked here" in mirror.cli("recover").output
    mirror.cli("revoke", "one@acme", "--digest", digest, "--reason", "It does leak")
    eventually(lambda: agent.cli("sync") and agent.listed() == {})


@slow
def test_a_poll_alone_shows_that_revocations_were_lost(place, mirror):
    steps = whole_machine(place)
    mirror.cli("revoke", "one@acme", "--reason", "It leaks")
    etag, lost = fetch(mirror, TIMESTAMP).headers["etag"], version(mirror)
    restart(mirror, *steps)

    before = version(mirror)
    altered = etag.replace(f".{lost}.", f".{lost + 1000}.")
    assert fetch(mirror, TIMESTAMP, **{"if-none-match": altered}).status_code == 200
    assert (version(mirror), losses(mirror)["noticed_at"]) == (before, None)

    as_a_proxy_has_it = {"if-none-match": f'W/{etag[:-1]}-gzip"', "prefer": "wait=25"}
    assert fetch(mirror, TIMESTAMP, **as_a_proxy_has_it).json()["signed"]["version"] == lost + 1
    assert len(losses(mirror)["unnamed"]) == 1
    assert "no agent has named" in place.fails("check")
    mirror.cli("recover", "--above", lost + 50)
    fetch(mirror, TIMESTAMP, **as_a_proxy_has_it)
    assert (version(mirror), losses(mirror)["noticed_at"]) == (lost + 51, None)


@slow
def test_only_a_policy_that_the_mirror_signed_is_noted(mirror):
    targets = fetch(mirror, f"/v1/metadata/{version(mirror)}.targets.json")
    sha256 = targets.json()["signed"]["targets"]["policy.json"]["hashes"]["sha256"]
    policy = fetch(mirror, f"/v1/targets/{sha256}.policy.json").content
    altered = policy.replace(b'"at":"2', b'"at":"3')
    with mirror.http(mirror.token()) as reader:

        def send(*parts):
            body = msgspec.json.encode(protocol.SignedPolicy(*parts))
            return reader.post("/v1/lost-policy", content=body).status_code

        assert send(targets.content, policy) == 204
        for bad in (targets.content, timestamp(mirror), b"", b"[]", b"\xff"):
            assert send(bad, altered) == 400
    assert losses(mirror)["noticed_at"] is None


@pytest.mark.parametrize("place", KINDS, indirect=True)
def test_stored_times_come_back_with_the_clock(place):
    now = time.time()
    with place.opened() as (store, _):
        with store.write() as db:
            assert not clock.is_ahead(db, now)
            ahead = {"synced_at": now + DAY, "next_sync_at": now + DAY + 600}
            db.execute(tables.marketplaces.update().values(ahead))
            db.execute(tables.publication.update().values(signed_at=now + DAY, policy_revision="1"))
            db.execute(
                tables.webhook_cursor.insert().values(id=1, sent_id=0, due_at=now + DAY, failures=1)
            )
        assert syncs.due(store) == []
        with store.write() as db:
            assert clock.is_ahead(db, now)
            clock.pull_back(db, now)
            assert not clock.is_ahead(db, now)
        (due,) = syncs.due(store)
        with store.write() as db:
            syncs.claim(db, due.sync_id)
            db.execute(
                tables.syncs.update().filter_by(id=due.sync_id).values(lease_until=now + DAY)
            )
            assert clock.is_ahead(db, now)
            clock.pull_back(db, now)
            assert db.scalar(sa.func.max(tables.syncs.c.lease_until)) == now + syncs.LEASE_SECONDS
    rows = place.rows()
    assert rows["marketplaces"][0].synced_at == rows["webhook_cursor"][0].due_at == now
    assert rows["publication"][0].policy_revision == ""


def test_a_clock_that_is_behind_ages_no_release_and_no_report(place):
    with place.opened() as (store, _), store.write() as db:
        fleet.record(db, protocol.Inventory(agent="a" * 32, host="h", user="u", plugins=()), "t")
        columns = (tables.releases.c.first_seen, tables.agents.c.reported_at)
        before = [db.scalar(sa.func.min(column)) for column in columns]
        behind = time.time() - 60 * DAY
        assert clock.is_ahead(db, behind)
        clock.pull_back(db, behind)
        assert [db.scalar(sa.func.min(column)) for column in columns] == before


def test_a_line_dated_at_the_end_of_time_is_not_noted(place):
    digest = "sha256:" + "0" * 64
    line = protocol.Revocation(digest, datetime(9999, 12, 31, 23, 59, 59, 999900, UTC))
    with place.opened() as (store, _), store.write() as db:
        rewinds.note_lines(db, [line], 1, "a retired key")
        revocations.append(db, digest, "one@acme", "1.0.0", "It leaks", reinstated=False)
        assert revocations.published(db)[-1].at <= datetime.now(UTC)


def test_the_record_is_written_once_the_disk_takes_it(place, tmp_path):
    file = tmp_path / "folder" / "published.json"
    file.parent.touch()
    with place.opened() as (store, _):
        mark = HighWaterMark(store, file)
        with pytest.raises(OSError, match="folder"):
            mark.tick()
        file.parent.unlink()
        file.parent.mkdir()
        mark.tick()
    assert file.exists()


@slow
def test_a_running_mirror_resumes_its_retries(mirror):
    later = time.time() + DAY
    sql(mirror, "UPDATE marketplaces SET failures = 1, next_sync_at = ?", later)
    eventually(lambda: sql(mirror, "SELECT failures FROM marketplaces") == [(0,)])


@slow
def test_agents_follow_a_restore_to_a_new_address(mirror, agent, new_place, backup):
    moved = new_place()
    moved.cli("restore", backup)
    with moved.served() as restored:
        assert version(restored) < version(mirror)
        agent.connect(restored)
        restored.cli("revoke", "one@acme", "--reason", "It leaks")
        agent.cli("sync")
    assert agent.listed() == {}
