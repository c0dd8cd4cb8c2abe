"""The pages for marketplaces, the fleet, the audit log and tokens, and the link that leads in."""

import json
import re
import shutil
import stat
import webbrowser
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.browser import sign_in, submit, text_of
from tests.support.builder import write
from tests.support.mirror import eventually

HOSTILE = '<img src=x onerror="alert(1)">\N{RIGHT-TO-LEFT OVERRIDE}'
SPELT_OUT = '<img src=x onerror="alert(1)"><U+202E>'


@pytest.fixture
def mirror(own_mirror):
    """Its own, since these tests change the policy."""
    return own_mirror


@pytest.fixture
def admin(mirror):
    with mirror.http("") as client:
        yield sign_in(client, token=mirror.admin_token)


@pytest.fixture
def inventory(mirror, tmp_path):
    write(tmp_path, {"on.toml": "[fleet]\ninventory = true", "off.toml": "[fleet]"})
    mirror.cli("apply", tmp_path / "on.toml")
    with mirror.http() as agent:

        def report(number, host, *releases):
            held = {"version": "1.0.0", "scope": "user", "origin": "mirror", "enabled": True}
            plugins = [
                {"id": release["id"], "digest": release["digest"], **held} for release in releases
            ]
            body = {"agent": f"{number:032x}", "host": host, "user": f"user{number}"}
            agent.post("/v1/inventory", json=body | {"plugins": plugins}).raise_for_status()

        yield report
    mirror.cli("apply", tmp_path / "off.toml")


def read(client, path, **query):
    page = client.get(path, params=query)
    assert page.status_code == 200, page.text
    assert "<img src=x" not in page.text
    return text_of(page)


def test_empty_pages_say_what_to_do(admin):
    assert "azem-mirror add" in read(admin, "/console/marketplaces")
    assert "inventory = true" in read(admin, "/console/fleet")
    assert "No event matches" in read(admin, "/console/audit", q="no-such-word")
    assert "No token matches" in read(admin, "/console/tokens", q="no-such-word")


def test_a_marketplace_shows_its_state_and_settings(mirror, admin, acme):
    acme.catalog["description"] = HOSTILE
    mirror.cli("add", acme.plugin("lint").root, "--every", "6h", "--exclude", "old-*")
    assert "synced 0 approved 1 pending manual" in read(admin, "/console/marketplaces")
    page = read(admin, "/console/marketplaces/acme")
    for expected in ("<img src=x", "Every 6h", "Exclude old-*", "Next in 5 hours", "No entry fail"):
        assert expected in page
    assert "Did you mean" in text_of(admin.get("/console/marketplaces/acne"))


def test_failed_entries_are_grouped_by_cause_and_paged(mirror, admin, acme):
    for number in range(60):
        url = f"https://git.example.invalid/{number}.git"
        acme.entry(f"far-{number:02}", {"source": "url", "url": url})
    mirror.cli("add", acme.entry("absent", "./absent").plugin("lint").root, check=False)
    [listed] = mirror.cli("list", "--json").json
    errors = {entry["name"]: entry["error"] for entry in listed["failed_entries"]}
    assert "61 entries failed" in read(admin, "/console/marketplaces")

    first, second = (read(admin, "/console/marketplaces/acme", page=page) for page in (1, 2))
    assert first.count("Add git.example.invalid to “More hosts”") == 1
    assert f"60 entries : {errors['far-00']['cause']}" in second
    assert re.findall(r"far-\d\d", first + second) == [f"far-{number:02}" for number in range(60)]
    assert first.index(errors["absent"]["cause"]) < first.index("far-00")


def test_sync_now_syncs_and_a_failure_shows_its_cause(mirror, admin, acme):
    mirror.cli("add", acme.plugin("lint").root)
    acme.plugin("docs")
    assert "Queued a sync of acme" in text_of(submit(admin, "/console/marketplaces/acme/syncs"))
    eventually(lambda: "synced 0 approved 2 pending" in read(admin, "/console/marketplaces"))

    shutil.rmtree(acme.root)
    submit(admin, "/console/marketplaces/acme/syncs")
    eventually(lambda: "sync failed" in read(admin, "/console/marketplaces"))
    [listed] = mirror.cli("list", "--json").json
    for path in ("/console/marketplaces/acme", "/console/audit"):
        assert listed["error"]["cause"].rstrip(".") in read(admin, path)


def test_only_an_admin_is_offered_a_sync(mirror, admin, acme):
    mirror.cli("add", acme.plugin("lint").root)
    with mirror.http("") as reviewer:
        sign_in(reviewer, token=mirror.token("reviewer"))
        for path in ("/console/marketplaces", "/console/marketplaces/acme"):
            assert "Sync now" in read(admin, path)
            assert "Sync now" not in read(reviewer, path)


def test_the_fleet_is_searched_and_puts_holders_of_a_revoked_release_first(
    mirror, admin, acme, inventory
):
    assert "No machine has reported yet" in read(admin, "/console/fleet")
    mirror.cli("add", acme.plugin("bad").plugin("good").root)
    mirror.cli("approve", "*")
    bad, good = sorted(mirror.cli("releases", "--json").json, key=lambda release: release["id"])
    for number in range(51):
        inventory(number, f"host-{number:02}", good)
    inventory(99, f"zulu{HOSTILE}", good, bad)
    assert "zulu" not in read(admin, "/console/fleet")
    assert f"zulu{SPELT_OUT[:20]}" in read(admin, "/console/fleet", page=2)
    for search in ("bad@acme", bad["digest"], "zulu*", "user99", "UL", "ba ser9"):
        assert re.findall(r"user\d+", read(admin, "/console/fleet", q=search))[-1:] == ["user99"]
        assert "host-" not in read(admin, "/console/fleet", q=search)

    assert "No machine matches" in read(admin, "/console/fleet", q="bad host-")
    assert "No machine matches" in read(admin, "/console/fleet", holds="ad@acme")
    assert "Page 2 of 2" in read(admin, "/console/fleet", page=9)

    mirror.cli("revoke", "bad@acme", "--reason", "It leaks")
    page = read(admin, "/console/fleet")
    assert page.index("1 machine still holds") < page.index("zulu") < page.index("host-00")
    assert "host-" not in read(admin, "/console/fleet", revoked="true")


def test_the_audit_log_is_searched_and_paged_newest_first(mirror, admin, acme, inventory):
    for number in range(51):
        acme.plugin(f"audited-{number:02}")
    mirror.cli("add", acme.root)
    mirror.cli("reject", "audited-07@acme", "--reason", HOSTILE)
    page = read(admin, "/console/audit", q="audited-")
    assert "52 events" in page
    assert page.index("release.reject") < page.index(SPELT_OUT) < page.index("release.stage")
    assert read(admin, "/console/audit", q="audited-", page=2).count("release.stage") == 2
    assert "fleet.inventory default → true" in read(admin, "/console/audit", q="policy.change")


def test_a_token_is_shown_once_and_works_until_it_is_revoked(mirror, admin):
    page = submit(admin, "/console/tokens", name=" ci ", role="reviewer", expires="90d")
    [secret] = re.findall(r"azm_[\w-]{43}", page.text)
    assert page.headers["cache-control"] == "no-store"
    mirror.cli("releases", token=secret)
    assert re.search(r"ci reviewer active [\w ]+? in 89 days", read(admin, "/console/tokens"))
    for path in ("/console/tokens", "/console/audit"):
        assert secret not in read(admin, path)
    assert secret not in mirror.log()

    assert "ci reviewer revoked" in text_of(submit(admin, "/console/tokens/revocations", name="ci"))
    assert "revoked" in mirror.cli("releases", token=secret, check=False).stderr


@pytest.mark.parametrize(
    ("name", "expires", "cause"),
    [
        ("admin", "1d", "already exists"),
        (HOSTILE, "1d", "is not a valid token name"),
        ("later", "soon", "is not a duration"),
    ],
)
def test_a_refused_token_keeps_what_was_typed(mirror, admin, name, expires, cause):
    before = mirror.cli("token", "list", "--json").json
    page = submit(admin, "/console/tokens", name=name, role="reviewer", expires=expires)
    assert page.is_client_error
    assert cause in text_of(page)
    assert f'value="{expires}"' in page.text
    assert "<option selected>reviewer" in page.text
    assert "<img src=x" not in page.text
    assert mirror.cli("token", "list", "--json").json == before


def test_the_last_admin_token_cannot_be_revoked(admin):
    page = submit(admin, "/console/tokens/revocations", name="admin")
    assert "is the last live admin token" in text_of(page)


def test_the_console_command_prints_a_link_with_the_role_of_its_token(mirror):
    token = mirror.token("reviewer")
    link = mirror.cli("console", token=token).stdout.strip()
    assert link.startswith(f"{mirror.url}/console/sign-in?")
    assert token not in link
    with mirror.http("") as client:
        sign_in(client, link=parse_qs(urlsplit(link).query)["link"][0])
        assert client.get("/console/audit").status_code == 200
        assert client.get("/console/tokens").status_code == 403


def test_open_keeps_the_link_out_of_the_browsers_arguments(mirror, monkeypatch):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    result = mirror.cli("console", "--open")
    page = Path(opened[0].removeprefix("file://"))
    assert result.stdout.strip() in page.read_text()
    assert stat.S_IMODE(page.stat().st_mode) == 0o600
    assert "No browser could be started" in result.stderr
    page.unlink()


def test_the_audit_log_gives_every_expiry_in_one_form(mirror, admin, tmp_path):
    mirror.cli("token", "create", "expiring", "--role", "reader", "--expires", "1d")
    mirror.cli("export", tmp_path / "export")
    mirror.cli("keys", "renew")
    for action in ("token.create", "export.sign", "keys.renew"):
        *_, line = mirror.cli("audit", "--match", action, "--json").stdout.splitlines()
        expires = datetime.fromisoformat(json.loads(line)["details"]["expires_at"])
        assert f"expires {expires:%Y-%m-%d %H:%M} UTC" in read(admin, "/console/audit", q=action)
