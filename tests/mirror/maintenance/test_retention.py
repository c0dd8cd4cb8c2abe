"""What [retention] drops, what it never does, and what outlives a dropped release."""

import re
import time

import msgspec
import pytest

from azem_core.errors import InvalidError
from azem_core.protocol import Holding, Inventory
from azem_core.sealing.lock import Artifact, Closure, Lock, LockedPackage
from azem_mirror.actions import cleaning
from azem_mirror.maintenance import clean, references, retention
from azem_mirror.policy.file import read_declaration
from azem_mirror.policy.render import as_toml, changes
from azem_mirror.publish.rewinds import HighWaterMark
from azem_mirror.schemas.settings import MirrorPolicy, Retention
from azem_mirror.store import audit, fleet, policy, releases, revocations, rewinds, tables
from azem_mirror.store import vetting as stored_vetting
from tests.mirror.maintenance.places import Place
from tests.mirror.maintenance.rewinding import snapshot
from tests.mirror.reading import digests, last_event, published_versions, sql, states
from tests.support.mirror import eventually, running_mirror

DAY = 86400


def digest(number):
    return f"sha256:{number:x}".ljust(71, "e")


class History:
    """A store whose releases are rows alone, each with a digest made of its number."""

    def __init__(self, store, config):
        self.store, self.config, self._count = store, config, 0

    def add(self, *versions, plugin="one", state="approved", days_ago=100, **fields):
        for version in versions:
            self._count += 1
            text = dict.fromkeys(("description", "license", "icon", "repository", "commit"), "")
            new = {"digest": digest(self._count), "zip_sha256": f"zip-{version}", "zip_length": 1}
            new |= {"dependencies": [], "components": {}, "findings": [], "capabilities": []}
            new |= {"vetted_with": 1, "files_digest": version, "license_inherited": False}
            new |= {"repository_license": "", "entry": {}, "origins": {}, "dependency_ranges": ()}
            release = releases.NewRelease(plugin=plugin, version=version, **text, **new | fields)
            with self.store.write() as db:
                releases.add(db, "acme", [release], audit.MIRROR)
                added = tables.releases.update().filter_by(plugin=plugin, version=version)
                db.execute(added.values(state=state, decided_at=time.time() - days_ago * DAY))

    def due(self, inventory=True, **rules):
        with self.store.write() as db:
            kept = Retention(**{"releases": 2} | rules)
            policy.save(db, MirrorPolicy(inventory=inventory, retention=kept))
            return sorted(release.version for release in retention.due(db))

    def clean(self):
        return [release.version for release in cleaning.clean(self.store, self.config).releases]


@pytest.fixture
def history(place):
    with place.opened() as (store, config):
        with store.write() as db:
            db.execute(tables.releases.delete())
        yield History(store, config)


def test_only_old_approved_and_superseded_releases_past_the_bound_are_due(history):
    for state in ("approved", "superseded", "rejected", "revoked", "pending"):
        history.add(state, state=state)
    history.add("unhashed", files_digest="")
    history.add("lately-current", "fallback")
    with history.store.read() as db:
        assert retention.due(db) == []
    assert history.due() == ["approved", "superseded"]
    history.add("withdrawn", state="revoked")
    history.add("passed-over", state="superseded")
    assert history.due() == ["approved", "superseded"]
    history.add("current", days_ago=1)
    history.add("current-again", digest=digest(11), days_ago=1)
    assert history.due() == ["approved", "lately-current", "superseded"]
    assert history.due(releases=3) == ["approved", "superseded"]
    assert history.due(min_age_seconds=101 * DAY) == []
    history.add("newest", days_ago=1)
    assert "fallback" not in history.due()  # It was handed out until a day ago.
    assert "fallback" in history.due(min_age_seconds=DAY // 2)


def test_what_is_held_or_kept_stays_and_so_does_everything_while_that_is_unknown(history):
    history.add("1", "2", "3", "4", "5", "6")
    held = [Holding("copy@local", "1", digest(1), "user", "mirror", True)]
    held.append(Holding("one@elsewhere", "2", None, "user", "client", True))
    with history.store.write() as db:
        report = Inventory(agent="a" * 32, host="host", user="user", plugins=tuple(held))
        fleet.record(db, report, "token")
    assert history.due() == ["3", "4"]
    assert history.due(keep=(digest(3)[:19],)) == ["4"]
    assert history.due(keep=("o*",)) == []
    assert history.due(inventory=False) == []
    assert history.due(inventory=False, without_inventory=True) == ["3", "4"]
    with history.store.write() as db:
        audit.record(db, audit.MIRROR, "policy.change", "", changes=[{"key": "fleet.inventory"}])
    assert history.due() == []


def test_nothing_is_due_between_a_rewind_and_its_recovery(history):
    history.add("1", "2", "3")
    with history.store.write() as db:
        rewinds.note_publication(db, 1, 0, "the data folder")
    assert history.due() == []
    with history.store.write() as db:
        rewinds.settle(db)
    assert history.due() == ["1"]


def test_clean_says_why_retention_is_paused(history, place):
    def paused():
        cause = place.cli("clean", "--dry-run", "--json").json["retention_paused"]
        for flags in (["--dry-run"], []) if cause else (["--dry-run"],):
            said = place.cli("clean", *flags).stderr
            assert ("Retention is paused" in said, cause in said) == (bool(cause), True)
        return cause

    history.add("1", "2", "3")
    assert paused() == ""
    history.due(inventory=False)
    assert "without_inventory = true" in paused()
    assert (history.due(), paused()) == (["1"], "")
    with history.store.write() as db:
        audit.record(db, audit.MIRROR, "policy.change", "", changes=[{"key": "fleet.inventory"}])
        rewinds.note_publication(db, 1, 0, "the data folder")
    assert re.search(r"azem-mirror recover.* machines have until 20.* UTC to report", paused())


@pytest.mark.parametrize("place", ["folder"], indirect=True)
def test_clean_drops_nothing_after_a_rewind_that_no_server_has_seen(history, place):
    history.add("1", "2", "3")
    assert history.due() == ["1"]
    put_back = snapshot(place)
    with history.store.write() as db:
        revocations.append(db, digest(3), "one@acme", "3", "It leaks", reinstated=False)
    HighWaterMark(history.store, history.config.data.high_water_mark).tick()
    put_back()
    assert history.clean() == []


def test_a_range_keeps_its_choice_and_its_fallback_and_an_unread_one_keeps_all(history):
    history.add("1.9.0", "1.0.0", "1.1.0", "1.2.0", "1.5.0", "2.0.0", "3.0.0", "4.0.0")
    needs = {"plugin": "app", "dependencies": ["one@acme"]}
    history.add("a", **needs, dependency_ranges=(("one@acme", "^1"),))
    assert history.due() == ["1.0.0", "1.1.0", "1.2.0", "2.0.0"]
    history.add("b", **needs, state="pending", dependency_ranges=(("one", "<1.3"),))
    assert history.due() == ["1.0.0", "2.0.0"]
    history.add("c", **needs, dependency_ranges=None)
    assert history.due() == []


def test_a_dropped_release_needs_no_blob_that_another_does_not_and_is_not_vetted(history):
    def lock(*hashes):
        files = tuple(Artifact("a.tgz", sha256, 1) for sha256 in hashes)
        package = LockedPackage(name="a", version="1.0.0", artifacts=files)
        closure = Closure(
            ecosystem="npm", name="a", version="1.0.0", platforms=(), packages=(package,)
        )
        return Lock(closures=(closure,))

    own, shared = "0" * 64, "1" * 64
    history.add("1", lock=lock(own, shared))
    history.add("2", "3", lock=lock(shared))
    assert history.due() == history.clean() == ["1"]
    assert history.clean() == []
    with history.store.read() as db:
        assert references.releases_by_blob(db).keys() == {"zip-2", "zip-3", shared}
        assert references.needed_blobs(db) & {"zip-1", own, shared} == {shared}
        assert stored_vetting.outdated(db, 99, "superseded", 10) == []


def test_the_mirror_cleans_hourly_under_retention(place, monkeypatch):
    runs, start = [], time.time()
    monkeypatch.setattr(cleaning, "clean", lambda *_: runs.append(1) or clean.Cleaned())
    with place.opened() as (store, config):
        job = cleaning.DailyCleaning(store, config)

        def runs_by(minutes):
            monkeypatch.setattr(time, "time", lambda: start + minutes * 60)
            job.tick()
            return len(runs)

        assert [runs_by(1), runs_by(11), runs_by(100)] == [0, 1, 1]
        History(store, config).due()
        assert [runs_by(101), runs_by(150), runs_by(162)] == [2, 2, 3]


def declared(tmp_path, text):
    (tmp_path / "mirror.toml").write_text(text)
    return read_declaration(tmp_path / "mirror.toml")


def test_the_setting_is_shown_as_it_is_read_and_absent_from_json_while_unset(tmp_path):
    unset = declared(tmp_path, "# Defaults")
    assert b"retention" not in msgspec.json.encode(unset)
    kept = declared(tmp_path, '[retention]\nreleases = 5\nmin_age = 0\nkeep = ["ABCDEF012345"]')
    assert {change.key: change.after for change in changes(unset, kept)} == {
        "retention.releases": 5,
        "retention.min_age": "0d",
        "retention.keep": ("sha256:abcdef012345",),
    }
    assert declared(tmp_path, as_toml(kept)) == kept


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("retention = 5", r"the table \[retention\]"),
        ("[retention]", "is missing"),
        ("[retention]\nreleases = 1", "from 2 to"),
        ('[retention]\nreleases = "5"', "without quotes"),
        ("[retention]\nreleases = 5\nmin_age = 90", "not a duration"),
        ('[retention]\nreleases = 5\nkeep = ["sha256:abc"]', "12 to 64 hex digits"),
    ],
)
def test_a_wrong_setting_is_refused(tmp_path, text, said):
    with pytest.raises(InvalidError, match=said):
        declared(tmp_path, text)


@pytest.mark.slow
def test_a_dropped_release_frees_its_zip_and_can_still_be_revoked(tmp_path, acme):
    file = tmp_path / "mirror.toml"
    text = f'[marketplaces.acme]\nsource = "{acme.root}"\nreview = "all"\n'
    text += '[retention]\nreleases = 2\nmin_age = "0"\nkeep = ["typo"]\n'
    with running_mirror(tmp_path / "mirror") as mirror:
        place = Place(mirror.data, mirror.env)
        file.write_text(text)
        for number in range(1, 5):
            acme.plugin("one", f"{number}.0.0", body=f"Take {number}.")
            warned = mirror.cli("apply", file).stderr
            mirror.cli("sync")
        assert "[retention] drops nothing" in warned
        assert "typo, which matches no stored release" in warned
        file.write_text(text + "without_inventory = true")
        mirror.cli("apply", file)
        first, second, *_ = digests(mirror)

        assert f"one@acme 1.0.0 {first}" in place.cli("clean", "--dry-run").stdout
        assert states(mirror) == ["approved"] * 4
        assert "Dropped 2 releases" in place.cli("clean").stdout
        eventually(lambda: published_versions(mirror) == {"one": ["4.0.0", "3.0.0"]})
        assert last_event(mirror, "release.drop")[2]["digest"] in (first, second)
        assert len(place.blobs()) == 4
        sql(mirror, "UPDATE published_files SET replaced_at = 1 WHERE replaced_at IS NOT NULL")
        place.cli("clean")
        assert len(place.blobs()) == 2
        place.cli("check")
        place.cli("backup", tmp_path / "backup")
        assert "superseded (dropped)" in mirror.cli("releases").stdout
        for command in ("approve", "reject", "diff"):
            refused = mirror.cli(command, "one@acme", "--digest", first, check=False)
            assert "were dropped under [retention]" in refused.stderr
        shown = mirror.cli("show", "one@acme", "--digest", first, "--json").json
        assert [decision["action"] for decision in shown["decisions"]] == ["approve"]

        acme.plugin("one", "2.0.0", body="Take 2.")
        mirror.cli("sync")
        assert digests(mirror)[-1] == second
        assert "Take 2." in mirror.cli("diff", "one@acme").stdout

        mirror.cli("revoke", "one@acme", "--reason", "It steals")
        assert states(mirror) == ["revoked"] * 5
        acme.plugin("one", "7.0.0", body="Take 1.").drop("one").entry("copy", "./plugins/one")
        mirror.cli("sync")
        assert states(mirror, "copy@acme") == ["pending"]
        mirror.cli("reinstate", "one@acme")
        assert published_versions(mirror)["one"] == ["2.0.0", "4.0.0", "3.0.0"]
        assert sql(mirror, "SELECT * FROM damaged_blobs") == []
