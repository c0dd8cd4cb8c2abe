"""The console after the database has gone back, and only an agent knows what was revoked."""

import pytest
from playwright.sync_api import expect

from tests.mirror.maintenance.places import Place
from tests.mirror.maintenance.rewinding import restart, whole_machine
from tests.mirror.reading import published_versions, sql
from tests.support.agent import Agent
from tests.support.browser import press, signed_in_page

pytestmark = pytest.mark.slow


def revoke(page):
    page.get_by_label("Reason").fill("Once more")
    press(page, "Revoke")


def test_the_warning_leads_to_each_lost_revocation_and_ends_with_recover(
    browser, mirror, acme, tmp_path
):
    mirror.cli("add", acme.plugin("one").plugin("two").root, "--review", "all")
    agent = Agent(tmp_path / "azem")
    agent.connect(mirror)
    agent.cli("install", "one@acme", "two@acme")
    steps = whole_machine(Place(mirror.data, mirror.env))
    mirror.cli("revoke", "one@acme", "two@acme", "--reason", "It leaks")
    agent.cli("sync")
    restart(mirror, *steps)
    agent.cli("sync")

    with signed_in_page(browser, mirror.url, mirror.admin_token) as page:
        warning = page.get_by_role("alert")
        expect(warning).to_contain_text("lost 2 revocations")
        expect(warning).to_contain_text("azem-mirror token list")
        stale = page.context.new_page()
        stale.goto(warning.get_by_role("link", name="two@acme 1.0.0").get_attribute("href"))

        warning.get_by_role("link", name="one@acme 1.0.0").click()
        revoke(page)
        page.get_by_role("button", name="Revoke 1 release").dblclick()
        expect(page.get_by_role("status")).to_contain_text("one@acme")
        expect(warning.get_by_role("link")).to_have_text(["two@acme 1.0.0"])
        assert sql(mirror, "SELECT plugin_id FROM revocations") == [("one@acme",)]

        page.goto("/console/releases")
        assert "Revoked two@acme" in mirror.cli("recover").stdout
        page.go_back()
        expect(page.get_by_role("heading", level=1)).to_contain_text("one@acme")
        expect(warning).to_have_count(0)

        expect(stale.get_by_role("alert")).to_be_visible()
        revoke(stale)
        expect(stale.get_by_role("status")).to_contain_text("already revoked by admin: It leaks")
        expect(stale.get_by_role("alert")).to_have_count(0)
    assert published_versions(mirror) == {}
