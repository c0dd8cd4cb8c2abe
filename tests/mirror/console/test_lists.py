"""Filters and orders, which the console, the API and the command line share."""

import re

import pytest

from tests.support.builder import MarketplaceBuilder
from tests.support.console import signed_in

HOOK = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo done"}]}]}}
REMOTE = {"mcpServers": {"docs": {"type": "http", "url": "https://docs.example.com/mcp"}}}
ALL = ["hooked@acme", "leaky@acme-2", "plain@acme", "remote@acme"]


@pytest.fixture(scope="module")
def mirror(shared_mirror, tmp_path_factory):
    root = tmp_path_factory.mktemp("lists")
    acme = MarketplaceBuilder(root / "acme")
    acme.plugin("plain", description="Has no hook").plugin("remote", files={".mcp.json": REMOTE})
    acme.plugin("hooked", files={"hooks/hooks.json": HOOK})
    other = MarketplaceBuilder(root / "acme-2", "acme-2")
    other.plugin("leaky", files={".env": "DB_PASSWORD=hunter2hunter2\n"})
    for marketplace in (acme, other):
        shared_mirror.cli("add", marketplace.root)
    yield shared_mirror
    shared_mirror.remove_marketplaces()


@pytest.fixture(scope="module")
def reviewer(mirror):
    return signed_in(mirror, "reviewer")


def listed(page):
    assert page.status == 200, page.text
    links = " ".join(page.attributes("a", "href"))
    return re.findall(r"/console/plugins/([^/?]+)", links)


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"capability": "code"}, ["hooked@acme", "remote@acme"]),
        ({"capability": "no-code", "marketplace": "acme"}, ["plain@acme"]),
        ({"capability": "remote-host"}, ["remote@acme"]),
        ({"finding": "key"}, ["leaky@acme-2"]),
        ({"finding": "warning"}, ["leaky@acme-2"]),
        ({"finding": "block"}, []),
        ({"finding": "none", "sort": "name"}, ["hooked@acme", "plain@acme", "remote@acme"]),
        ({"marketplace": "acm"}, []),
        ({"sort": "capabilities"}, ["hooked@acme", "remote@acme", "leaky@acme-2", "plain@acme"]),
        ({"sort": "findings"}, ["leaky@acme-2", "hooked@acme", "plain@acme", "remote@acme"]),
        ({"sort": "marketplace"}, ["hooked@acme", "plain@acme", "remote@acme", "leaky@acme-2"]),
        ({"sort": "newest", "capability": "no-code"}, ["leaky@acme-2", "plain@acme"]),
    ],
)
def test_every_list_is_filtered_and_sorted_alike(mirror, reviewer, filters, expected):
    options = [f"--{name}={value}" for name, value in filters.items()]
    assert [
        row["release"]["id"] for row in mirror.cli("queue", *options, "--json").json
    ] == expected
    assert [row["id"] for row in mirror.cli("releases", *options, "--json").json] == expected
    for path in ("/console/review", "/console/releases"):
        assert listed(reviewer.open(path, **filters)) == expected


@pytest.mark.parametrize(
    ("capability", "said"),
    [("code", "2 of 2 releases run code"), ("no-code", "Nothing here declares")],
)
def test_the_filter_and_the_confirmation_agree_on_what_runs_code(reviewer, capability, said):
    queue = reviewer.open("/console/review", capability=capability)
    assert said in reviewer.propose(queue, "approve").text


def test_an_empty_form_keeps_everything_and_a_page_past_the_end_is_the_last(reviewer):
    empty = dict.fromkeys(("q", "state", "marketplace", "capability", "finding", "sort"), "")
    for path in ("/console/review", "/console/releases"):
        assert listed(reviewer.open(path, page=9, **empty)) == ALL
    assert "Page 9" not in reviewer.open("/", page=9).text


@pytest.mark.parametrize("query", ["state=lost", "capability=x", "sort=x", "marketplace=%00"])
def test_a_bad_filter_is_refused(reviewer, query):
    assert reviewer.open(f"/console/releases?{query}").status == 400


@pytest.mark.parametrize(
    ("path", "name"),
    [("releases", "state"), ("releases", "sort"), ("plugins/plain@acme/files", "release")],
)
def test_a_bad_parameter_is_named_as_it_was_sent(mirror, reviewer, path, name):
    with mirror.http() as client:
        assert client.get(f"/api/v1/{path}?{name}=x").json()["cause"].startswith(f"{name}: ")
    assert f" {name}: " in reviewer.open(f"/console/{path}?{name}=x").text


def test_the_cooldown_is_listed_as_a_state(mirror, reviewer, set_policy):
    assert mirror.cli("releases", "--state=cooldown", "--json").json == []
    set_policy(cooldown_seconds=3600)
    cooling = mirror.cli("releases", "acme-2", "--state=cooldown", "--json").json
    assert [release["id"] for release in cooling] == ["leaky@acme-2"]
    assert listed(reviewer.open("/console/releases", state="cooldown")) == ALL


def test_a_limited_reviewer_cannot_filter_past_their_marketplaces(mirror):
    token = mirror.cli("token", "create", "own", "--role=reviewer", "--marketplace=acme").stdout
    queue = mirror.cli("queue", "--marketplace=acme-2", "--json", token=token.strip())
    assert queue.json == []


def test_a_number_that_does_not_fit_the_digest_opens_nothing(mirror, reviewer):
    [release] = mirror.cli("releases", "plain@acme", "--json").json
    for tab in ("", "/diff", "/files", "/history"):
        path = f"/console/plugins/plain@acme{tab}"
        assert reviewer.open(path, digest=release["digest"], release=1).status == 200
        assert reviewer.open(path, digest=release["digest"], release=2).status == 404


def test_the_command_line_masks_a_file_as_it_masks_its_diff(mirror):
    for command in (("files", "leaky@acme-2", ".env"), ("diff", "leaky@acme-2")):
        output = mirror.cli(*command).output
        assert "DB_PASSWORD=***" in output
        assert "hunter2" not in output
