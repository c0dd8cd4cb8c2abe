"""Every route of the app, tried by every kind of visitor."""

import hashlib
import re
import time
import zipfile
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from azem_mirror.app import Mirror
from azem_mirror.config import DataFolder, MirrorConfig
from azem_mirror.store import Store, tables
from azem_mirror.web.app import create_app
from azem_mirror.web.repository import files
from azem_mirror.web.startup import set_up
from tests.mirror.console.routes import (
    AUDIENCE,
    FORMS,
    ROLES,
    attempt,
    expected_outcomes,
    is_console,
    outcomes,
)
from tests.support.browser import csrf_of, sign_in
from tests.support.builder import MarketplaceBuilder, write
from tests.support.databases import migrated
from tests.support.mirror import running_mirror

pytestmark = pytest.mark.slow

STRANGERS = ("nobody", "unknown", "expired", "revoked")
WITHHELD = ("pending", "rejected", "revoked")


def files_saying(word):
    icon = f'<svg xmlns="http://www.w3.org/2000/svg"><title>{word}</title></svg>'
    return {"README.md": word, f"{word}.txt": word, "assets/icon.svg": icon}


def stock(mirror, folder):
    """Give `tool` and a plugin of its own a release in each state. Return them by marker word."""
    acme, logo = MarketplaceBuilder(folder), {"logo": "./assets/icon.svg"}
    releases = {}
    for state in ("approved", "revoked", "rejected", "pending"):
        for name in ("tool", state):
            acme.plugin(name, files=files_saying(f"marker-{state}"), interface=logo)
        mirror.cli("add", acme.root)
        staged = mirror.cli("releases", "--state", "pending", "--json").json
        releases[state] = [{"id": release["id"], "digest": release["digest"]} for release in staged]
        verdicts = {"approved": ["approve"], "revoked": ["approve", "revoke"]}
        for verdict in (verdicts | {"rejected": ["reject"]}).get(state, []):
            decision = {"verdict": verdict, "releases": releases[state], "reason": "A test"}
            with mirror.http() as admin:
                admin.post("/api/v1/decisions", json=decision).raise_for_status()
    return releases


def expire(mirror, name):
    """Backdate a token in place of waiting. Its new time has the mirror load all tokens again."""
    store = Store.open(DataFolder(mirror.data))
    with closing(store), store.write() as db:
        db.execute(
            tables.tokens.update().filter_by(name=name).values(expires_at=1, created_at=time.time())
        )


@pytest.fixture(scope="module", params=[False, True], ids=["closed", "anonymous-read"])
def site(request, tmp_path_factory):
    folder, args = tmp_path_factory.mktemp("roles"), ["--anonymous-read"] * request.param
    with running_mirror(folder, args=args) as mirror, ExitStack() as stack:
        visitors = {}

        def visitor(name, token, has_session=True):
            api, browser = (stack.enter_context(mirror.http(secret)) for secret in (token, ""))
            visitors[name] = SimpleNamespace(api=api, browser=browser)
            if has_session:
                sign_in(browser, token=token)

        def create(name):
            return mirror.cli("token", "create", name, "--role", "admin").stdout.strip()

        visitor("expired", create("expired"))
        expire(mirror, "expired")
        visitor("revoked", create("revoked"))
        mirror.cli("token", "revoke", "revoked")
        visitor("nobody", "", has_session=False)
        visitor("unknown", "azm_unknown", has_session=False)
        visitors["unknown"].browser.cookies.set("azem_session", "made.9999999999.up")
        visitor("enrolment", mirror.token("enrolment"), has_session=False)
        for role in ROLES:
            visitor(role, mirror.token(role))
        releases = stock(mirror, folder / "acme")
        policy = write(folder, {"mirror.toml": "[fleet]\ninventory = true"}) / "mirror.toml"
        mirror.cli("apply", policy)
        yield SimpleNamespace(
            mirror=mirror, visitors=visitors, releases=releases, is_open=request.param
        )


def test_every_route_of_the_app_has_an_expectation(tmp_path):
    config = migrated(MirrorConfig(DataFolder(tmp_path / "data")))
    set_up(config, None)
    with closing(Mirror(config, anonymous_read=False)) as mirror:
        app = create_app(mirror, lambda: None)
    routes = {
        f"{method} {re.sub(r':[a-z]+}', '}', route.path)}"
        for route in app.routes
        for method in route.methods - {"OPTIONS"}
    }
    routes |= {f"{method} {path}" for path in files.ROUTES.values() for method in files.METHODS}
    assert routes == set(AUDIENCE)


@pytest.mark.parametrize("who", [*sorted(ROLES), *STRANGERS, "enrolment"])
def test_each_route_admits_the_roles_that_it_should_and_no_other(site, who):
    visitor = site.visitors[who]
    expected = expected_outcomes(who, *["guest"] * site.is_open)
    assert outcomes(visitor.api, visitor.browser, site.mirror.admin_token) == expected


def test_a_session_is_no_token_for_the_api(site):
    for route, audience in AUDIENCE.items():
        if not is_console(route) and not audience & {"anyone", "guest"}:
            assert attempt(site.visitors["admin"].browser, route).status_code == 401, route


@pytest.mark.parametrize("route", FORMS)
def test_a_form_is_refused_without_its_own_csrf_token(site, route):
    admin = site.visitors["admin"].browser
    own, anothers = (
        csrf_of(client.get("/")) for client in (admin, site.visitors["reader"].browser)
    )
    for fields, headers in (
        ({"name": "x"}, {}),
        ({"csrf": ""}, {}),
        ({"csrf": anothers}, {}),
        ({"csrf": own}, {"sec-fetch-site": "cross-site"}),
    ):
        response = attempt(admin, route, data=fields, headers=headers)
        assert response.status_code == 403
        assert "was not sent from this console" in response.text
    assert attempt(admin, route, data={"csrf": own}).status_code != 403


def readers(site):
    return [site.visitors[who] for who in ("reader", "nobody")[: 1 + site.is_open]]


@pytest.mark.parametrize("state", ["approved", *WITHHELD])
def test_a_reader_fetches_only_an_approved_package_even_by_its_hash(site, state):
    zips = [
        file
        for file in site.mirror.data.rglob("*")
        if zipfile.is_zipfile(file) and f"marker-{state}.txt".encode() in file.read_bytes()
    ]
    assert len(zips) == 2
    for file in zips:
        path = f"/v1/packages/{hashlib.sha256(file.read_bytes()).hexdigest()}.zip"
        for reader in readers(site):
            for method in ("GET", "HEAD"):
                status = reader.api.request(method, path).status_code
                assert status == (200 if state == "approved" else 404)


@pytest.mark.parametrize("state", ["approved", *WITHHELD])
@pytest.mark.parametrize("tab", ["", "/files", "/file", "/icon"])
def test_a_reader_sees_the_contents_of_approved_releases_only(site, state, tab):
    def shows(visitor, plugin_id, digest):
        query = {"digest": digest, "name": "README.md"}
        page = visitor.browser.get(f"/console/plugins/{plugin_id}{tab}", params=query)
        return f"marker-{state}" in page.text

    assert len(site.releases[state]) == 2
    for release in site.releases[state]:
        assert shows(site.visitors["reviewer"], *release.values())
        for reader in readers(site):
            for plugin_id in (release["id"], "approved@acme", "tool@acme"):
                for digest in (release["digest"], ""):
                    is_allowed = state == "approved" and (plugin_id == release["id"] or not digest)
                    assert shows(reader, plugin_id, digest) == is_allowed
