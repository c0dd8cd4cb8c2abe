import io
import os
import threading
import time

import pytest

from azem_core.errors import InvalidError
from azem_mirror.actions.cleaning import DailyCleaning
from azem_mirror.intake.clones import cache_folder
from azem_mirror.jobs.sync_job import run_sync
from azem_mirror.keys.ring import Keyring
from azem_mirror.maintenance import clean
from azem_mirror.maintenance.backup import back_up
from azem_mirror.publish import publisher
from azem_mirror.schemas import Addition
from azem_mirror.store import marketplaces, publications, releases, syncs, tables
from azem_mirror.store.audit import Actor
from azem_mirror.store.blobs import Blobs
from tests.support.mirror import running_mirror


def remove_acme(store, config):
    with store.write() as db:
        marketplaces.remove(db, "acme", Actor("admin"))
    publisher.publish(store, Keyring(store, config.keys).signer())


def test_only_what_nothing_refers_to_is_removed(place):
    kept = place.blobs()
    with place.opened() as (store, config):
        unused = store.blobs.put(b"unused")
    sources = (place.rows()["marketplaces"][0].source, "https://example.org/removed")
    followed, stale = (cache_folder(config, source) for source in sources)
    for folder in (followed, stale, config.data.cache / "served"):
        folder.mkdir(parents=True)

    assert "Would remove 1 blob (6 bytes) and 1 clone" in place.cli("clean", "--dry-run").stdout
    assert place.blobs() == kept | {unused}
    assert stale.exists()
    assert "Removed 1 blob (6 bytes) and 1 clone" in place.cli("clean").stdout
    assert place.blobs() == kept
    assert {path.name for path in config.data.cache.iterdir()} == {followed.name, "served"}


def test_a_replaced_publication_keeps_its_blobs_for_its_grace_time(place, monkeypatch):
    published = {place.zip_of("one"), place.zip_of("two")}
    with place.opened() as (store, config):
        remove_acme(store, config)
    place.cli("clean")
    assert place.blobs() == published
    monkeypatch.setattr(publications, "GRACE_SECONDS", 0)
    place.cli("clean")
    assert place.blobs() == set()


@pytest.mark.parametrize("ending", ["succeeds", "fails"])
def test_a_running_sync_keeps_only_the_blobs_that_it_packed(place, acme, monkeypatch, ending):
    put_all, packed = Blobs.put_all, []

    def put_and_then_clean(blobs, contents):
        packed.extend(put_all(blobs, contents))
        assert clean.clean(store, config) == clean.Cleaned(blobs=1, bytes=6)
        return packed

    def fail(*_):
        raise InvalidError("acme", "could not be staged")

    before = place.blobs()
    with place.opened() as (store, config):
        store.blobs.put(b"unused")
        monkeypatch.setattr(Blobs, "put_all", put_and_then_clean)
        if ending == "fails":
            monkeypatch.setattr(releases, "add", fail)
        with store.write() as db:
            addition = Addition(source=str(acme.plugin("new").root), name="other")
            sync = syncs.request_addition(db, addition, Actor("admin"))
        run_sync(store, config, sync.id, threading.Event())
    assert place.blobs() == before | {packed[0]}
    place.cli("clean")
    assert place.blobs() == (before if ending == "fails" else before | {place.zip_of("new")})


def test_a_worker_removes_the_clones_that_nobody_follows(acme, tmp_path):
    with running_mirror(tmp_path / "mirror", queue="rq") as mirror:
        stale = mirror.data / "cache" / ("0" * 32)
        stale.mkdir(parents=True)
        mirror.cli("add", acme.plugin("one").root)
        assert not stale.exists()


def test_an_unused_blob_that_a_sync_takes_up_during_the_run_is_kept(place, monkeypatch):
    remove = clean._remove

    def sync_and_then_remove(*args):
        with store.write() as db:
            update = tables.releases.update().filter_by(plugin="three")
            db.execute(update.values(zip_sha256=store.blobs.put(b"wanted again")))
        remove(*args)

    monkeypatch.setattr(clean, "_remove", sync_and_then_remove)
    with place.opened() as (store, config):
        wanted, unused = store.blobs.put(b"wanted again"), store.blobs.put(b"unused")
        clean.clean(store, config)
    assert place.blobs() & {wanted, unused} == {wanted}


def test_a_running_backup_keeps_the_blobs_of_its_moment(place, monkeypatch):
    class Meddling(io.BytesIO):
        def writelines(self, lines):
            if not self.tell():
                remove_acme(store, config)
                assert "a backup or a check is running" in place.fails("clean")
            super().writelines(lines)

    monkeypatch.setattr(publications, "GRACE_SECONDS", 0)
    with place.opened() as (store, config):
        assert back_up(store, config, Meddling(), with_keys=True, skip_damaged=False).packages == 3
    place.cli("clean")
    assert place.blobs() == set()


def test_the_blobs_of_a_lost_database_are_spared(backup, new_place):
    place = new_place()
    place.cli("restore", backup)
    with place.opened() as (store, _):
        older = store.blobs.put(b"from before this mirror")
    os.utime(next(place.data.rglob(older)), (0, time.time() - 86400))
    place.cli("clean")
    assert older in place.blobs()


def test_a_server_cleans_soon_after_its_start_and_then_daily(backup, new_place, monkeypatch):
    place, start = new_place(), time.time()
    place.cli("restore", backup)
    with place.opened() as (store, config):
        daily, survived = DailyCleaning(store, config), []
        for hours in (0, 1, 2, 26):
            unused = store.blobs.put(b"unused")
            monkeypatch.setattr(time, "time", lambda hours=hours: start + hours * 3600)
            daily.tick()
            survived.append(store.blobs.is_intact(unused))
    assert survived == [True, False, True, False]
