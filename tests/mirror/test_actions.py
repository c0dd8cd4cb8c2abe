"""The action layer and the jobs, on a mirror in this process whose jobs tick only when told to."""

import inspect
import re
import threading
import time
from contextlib import closing
from typing import get_args

import pytest
from litestar.testing import TestClient

from azem_core.errors import RefusedError
from azem_mirror import actions
from azem_mirror.app import JobName, Mirror
from azem_mirror.auth.principal import Principal
from azem_mirror.config import DataFolder, MirrorConfig
from azem_mirror.jobs.sync_job import run_sync
from azem_mirror.jobs.ticker import Ticker
from azem_mirror.schemas import Addition
from azem_mirror.schemas.settings import SettingsChange
from azem_mirror.store import publications
from azem_mirror.web.app import create_app
from azem_mirror.web.console import session
from azem_mirror.web.repository.files import PublishedFiles
from azem_mirror.web.startup import set_up
from tests.mirror.maintenance.rewinding import DAY, copy_database
from tests.support.databases import migrated

ADMIN = Principal("alice", "admin")
REFUSED_ROLES = {
    "decide": ["enrolment", "reader"],
    "preview_decision": ["enrolment", "reader", "auditor", "publisher"],
    "waive_findings": ["enrolment", "reader"],
    "end_waiver": ["enrolment", "reader"],
    "revoke_uses": ["enrolment", "reader", "auditor", "publisher"],
    "lift_block": ["enrolment", "reader", "auditor", "publisher"],
    "ask": ["enrolment", "auditor"],
    "own_requests": ["enrolment", "auditor"],
    "all_requests": ["enrolment", "reader"],
    "read_policy": ["enrolment", "reader", "publisher"],
    "decline": ["enrolment", "reader", "auditor"],
    "report_inventory": ["enrolment"],
    "report_lost_policy": ["enrolment", "auditor"],
    "enrol": ["reader", "reviewer", "admin"],
}
ACTIONS = [
    name
    for name, function in inspect.getmembers(actions, inspect.isfunction)
    if name != "sync_after_push"
]


@pytest.fixture
def mirror(tmp_path):
    config = MirrorConfig(DataFolder(tmp_path / "data"))
    set_up(migrated(config), None)
    with closing(Mirror(config, anonymous_read=False)) as mirror:
        mirror.refresh()
        yield mirror


def live_publication(mirror):
    with mirror.store.read() as db:
        return publications.live(db)


@pytest.mark.parametrize("name", ACTIONS)
def test_an_action_refuses_the_wrong_role_before_it_touches_anything(name):
    action = getattr(actions, name)
    rest = [None] * (len(inspect.signature(action).parameters) - 2)
    for role in REFUSED_ROLES.get(name, ["enrolment", "reader", "reviewer"]):
        with pytest.raises(RefusedError, match=f"has the role {role}"):
            action(None, Principal("bob", role), *rest)


def test_no_get_publishes_and_a_sync_shows_as_finished_only_once_published(mirror, acme):
    addition = Addition(str(acme.plugin("one").root), settings=SettingsChange(review="all"))
    number = actions.add_marketplace(mirror, ADMIN, addition).id
    run_sync(mirror.store, mirror.config, number, threading.Event())
    before = live_publication(mirror)

    app, token = create_app(mirror, lambda: None), mirror.config.data.admin_token.read_text()
    client = TestClient(app)
    client.headers["authorization"] = f"Bearer {token.strip()}"
    link = client.post("/api/v1/sign-in-links").json()["path"].partition("link=")[2]
    cookie = mirror.auth.cookies.sign("session", mirror.auth.cookies.verify("link", link), 60)
    client.cookies.set(session.SESSION_COOKIE, cookie)
    values = {"number": str(number), "plugin_id": "one@acme", "name": "acme", "path": "acme.git"}
    paths = [
        re.sub(r"\{(\w+):\w+\}", lambda match: values[match[1]], route.path)
        for route in app.routes
        if "GET" in route.methods
    ]
    statuses = {path: client.get(path, follow_redirects=False).status_code for path in paths}
    files = TestClient(PublishedFiles(app))
    assert files.get("/v1/metadata/timestamp.json", headers=client.headers).is_success

    assert statuses["/console/plugins/one@acme"] == statuses["/api/v1/keys"] == 200
    assert statuses[f"/api/v1/syncs/{number}"] == 502
    assert (live_publication(mirror), before.catalogs) == (before, {})
    mirror.jobs["publish"].tick()
    assert client.get(f"/api/v1/syncs/{number}").json()["state"] == "succeeded"
    assert list(mirror.live.served.view("").editions) == ["acme"]


def test_a_served_mirror_has_every_job(mirror):
    create_app(mirror, lambda: None)
    assert set(mirror.jobs) == set(get_args(JobName))


def test_a_woken_job_ticks_at_once_and_its_waiters_hear_of_a_failure():
    divisors = iter([1, 0, 1])
    job = Ticker("test", 3600, lambda: 1 / next(divisors))
    job.start()
    assert job.wait_for(1)
    job.wake()
    assert not job.wait_for(2)
    job.wake()
    assert job.wait_for(3)
    job.stop()
    assert not job.wait_for(4)


def test_a_version_that_comes_twice_after_a_rewind_is_served_anew(mirror, acme, tmp_path):
    database, saved = tmp_path / "data/mirror.db", tmp_path / "saved.db"
    with mirror.store.write() as db:
        publications.outdate(db, int(time.time()) + DAY)
    copy_database(database, saved)
    mirror.publish()
    lost = live_publication(mirror)

    copy_database(saved, database)
    number = actions.add_marketplace(mirror, ADMIN, Addition(str(acme.plugin("one").root))).id
    run_sync(mirror.store, mirror.config, number, threading.Event())
    mirror.publish()
    live = live_publication(mirror)
    assert (live.version, live.timestamp != lost.timestamp) == (lost.version, True)
    assert mirror.live.served.view("").timestamp.content == live.timestamp
