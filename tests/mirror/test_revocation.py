import sqlite3

import psycopg
import pytest

from tests.mirror.reading import (
    digests,
    last_event,
    published,
    published_policy,
    published_versions,
    sql,
    states,
)
from tests.support.mirror import eventually


@pytest.fixture
def mirror(own_mirror):
    """Its own, since one test writes a line from the future into the revocations."""
    return own_mirror


@pytest.fixture
def offer(mirror, acme, request):
    """Offer versions whose bytes no other test has."""

    def add(*versions, review="all"):
        for version in versions:
            acme.plugin("one", version, body=request.node.name)
            added = mirror.cli("add", acme.root, "--name", "acme", "--review", review)
        return added

    yield add
    # A standing revocation would hold the next test's plugin for a person.
    mirror.cli("reinstate", "*", check=False)


def lines(mirror, digest):
    return [line for line in published_policy(mirror).revocations if line.digest == digest]


def test_revoking_withdraws_every_approved_release_and_signs_why(mirror, offer):
    offer("1.0.0", "2.0.0")
    offer("3.0.0", review="manual")
    for _ in range(2):
        assert mirror.cli("revoke", "one", "--reason", "leaks").stdout.count("Revoked") == 2
    assert (states(mirror), published_versions(mirror)) == (["revoked", "revoked", "pending"], {})
    [line] = lines(mirror, digests(mirror)[0])
    assert (line.id, line.version, line.reason, line.reinstated) == (
        "one@acme",
        "1.0.0",
        "leaks",
        False,
    )
    actor, subject, details = last_event(mirror, "release.revoke")
    assert (actor, subject, details["reason"]) == ("admin", "one@acme", "leaks")


def test_a_reader_gets_only_approved_zips_even_ones_just_served(mirror, offer):
    offer("1.0.0", "2.0.0")
    offer("3.0.0", "4.0.0", review="manual")
    mirror.cli("reject", "one")
    zips = [row[0] for row in sql(mirror, "SELECT zip_sha256 FROM releases ORDER BY sequence")]
    with mirror.http(mirror.token()) as http:

        def statuses(method="GET", **headers):
            return [
                http.request(method, f"/v1/packages/{archive}.zip", headers=headers).status_code
                for archive in zips
            ]

        assert statuses() == [200, 200, 404, 404]
        mirror.cli("revoke", "one", "--digest", digests(mirror)[1][:19])
        assert statuses() == statuses("HEAD") == [200, 404, 404, 404]
        assert statuses(**{"if-none-match": "*"}) == [304, 404, 404, 404]
        assert http.get("/api/v1/plugins/one@acme/diff").status_code == 403
    assert published(mirror).plugins[0].current.version == "1.0.0"


def test_a_revocation_covers_the_digest_everywhere_and_later(mirror, acme, offer):
    offer("1.0.0")
    mirror.cli("add", acme.root, "--name", "copy")
    assert "Revoked one@copy" in mirror.cli("revoke", "one@acme").stdout
    mirror.cli("add", acme.root, "--name", "later", "--review", "all")
    assert states(mirror, "one@*") == ["revoked"] * 3
    forced = ("--digest", digests(mirror)[0], "--override", "--reason", "please")
    assert "is revoked" in mirror.cli("approve", "one@later", *forced, check=False).stderr
    mirror.cli("reinstate", "one@later")
    assert [states(mirror, f"one@{name}") for name in ("acme", "copy")] == [
        ["approved"],
        ["pending"],
    ]


def test_after_a_revocation_a_person_is_needed_even_if_the_marketplace_is_added_anew(mirror, offer):
    offer("1.0.0")
    mirror.cli("revoke", "one")
    assert "release 1 was revoked" in offer("2.0.0").stdout
    mirror.cli("remove", "acme")
    assert "an earlier release was revoked" in offer("3.0.0").stdout
    mirror.cli("approve", "one")
    offer("4.0.0")
    assert states(mirror) == ["approved", "approved"]


def test_reinstating_restores_each_decision(mirror, offer):
    offer("1.0.0")
    offer("2.0.0", review="manual")
    mirror.cli("reject", "one", "--reason", "too broad")
    offer("3.0.0", review="manual")
    for digest in digests(mirror):
        mirror.cli("revoke", "one@acme", "--digest", digest)
    offer("4.0.0", review="manual")
    mirror.cli("approve", "one")
    mirror.cli("reinstate", "one", "--reason", "a false alarm")
    assert states(mirror) == ["approved", "rejected", "superseded", "approved"]
    assert (
        mirror.cli("show", "one", "--digest", digests(mirror)[1], "--json").json["reason"]
        == "too broad"
    )
    assert published_versions(mirror) == {"one": ["4.0.0", "1.0.0"]}
    assert last_event(mirror, "release.reinstate")[2]["reason"] == "a false alarm"
    assert (
        "has no revoked release"
        in mirror.cli("reinstate", "one", "--digest", digests(mirror)[0], check=False).stderr
    )


def test_a_removed_marketplaces_release_can_be_revoked_and_reinstated(mirror, offer):
    offer("1.0.0")
    [digest] = digests(mirror)
    mirror.cli("remove", "acme")
    assert "whole --digest" in mirror.cli("revoke", "one@acme", check=False).stderr
    assert "never had" in mirror.cli("revoke", "one@acme", "--digest", "0" * 64, check=False).stderr
    assert "Revoked one@acme 1.0.0" in mirror.cli("revoke", "one@acme", "--digest", digest).stdout
    mirror.cli("reinstate", "one@acme", "--digest", digest[:19])
    assert [line.reinstated for line in lines(mirror, digest)] == [False, True]
    for change in ("DELETE FROM revocations", "UPDATE revocations SET reinstated = true"):
        with pytest.raises(
            (sqlite3.IntegrityError, psycopg.errors.RaiseException), match="append-only"
        ):
            sql(mirror, change)


def test_a_digests_times_increase_when_the_clock_has_gone_back(mirror, offer):
    offer("1.0.0")
    [digest] = digests(mirror)
    insert = "INSERT INTO revocations (digest, reinstated, plugin_id, version, reason, at)"
    sql(mirror, f"{insert} VALUES (?, true, 'one@acme', '', '', 4e9)", digest)
    mirror.cli("revoke", "one")
    mirror.cli("reinstate", "one", "--digest", digest)
    first, second, third = (line.at for line in lines(mirror, digest))
    assert first < second < third


def test_each_change_of_fleet_policy_is_published(mirror, set_policy):
    for field, value in (("required", ("one@acme",)), ("exclusive", True), ("inventory", True)):
        set_policy(**{field: value})
        eventually(
            lambda field=field, value=value: getattr(published_policy(mirror), field) == value
        )
    assert not published_policy(mirror).exclusive
