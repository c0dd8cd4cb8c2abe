"""One contract for both blob stores."""

import os
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from obstore.store import LocalStore

from azem_core.trees import File, spool
from azem_mirror.config import DataFolder, MirrorConfig
from azem_mirror.jobs.sync_job import run_sync
from azem_mirror.schemas import Addition
from azem_mirror.store import Store, damage, syncs, tables
from azem_mirror.store.audit import Actor
from azem_mirror.store.blobs import BlobsUnavailableError, FolderBlobs, S3Blobs
from tests.support.memory import full_scratch_disk
from tests.support.programs import free_port


@pytest.fixture
def s3_url(s3, monkeypatch):
    for name, value in s3.env.items():
        monkeypatch.setenv(name, value)
    return s3.new_url()


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def stores(request, tmp_path):
    """A blob store, and the objects underneath it."""
    if request.param == "folder":
        return FolderBlobs(tmp_path), LocalStore(tmp_path)
    url = request.getfixturevalue("s3_url")
    return S3Blobs(url), request.getfixturevalue("s3").objects(url)


@pytest.mark.parametrize("size", [1, 6 * 2**20], ids=["small", "multipart"])
def test_a_blob_comes_back_as_it_was_put(stores, size):
    blobs, content = stores[0], b"z" * size

    blobs.check_usable()
    sha256 = blobs.put(content)
    assert blobs.is_intact(sha256)
    blocks = [
        blobs.read_block(sha256, *block) for block in enumerate(blobs.block_checksums(sha256))
    ]
    assert blobs.read(sha256) == blobs.load(sha256).data == b"".join(blocks) == content
    assert [(blob.sha256, blob.size) for blob in blobs.list_all()] == [(sha256, size)]


def test_a_blob_that_is_on_disk_is_not_swapped_for_a_new_copy(tmp_path):
    blobs = FolderBlobs(tmp_path)
    [file] = tmp_path.rglob(blobs.put(b"approved"))
    with file.open() as held:
        blobs.put_all([File(b"approved"), File(b"new")])
        assert os.path.samestat(os.fstat(held.fileno()), file.stat())
    assert len(blobs.list_all()) == 2


def test_a_lack_of_scratch_space_is_blamed_on_no_blob_or_store(stores, tmp_path, monkeypatch):
    blobs, _ = stores
    sha256 = blobs.put(b"whole")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    monkeypatch.setattr("tempfile.tempdir", None)
    # With no folder that takes a write, Python raises what a missing blob does.
    monkeypatch.setattr("tempfile._candidate_tempdir_list", lambda: [str(tmp_path / "absent")])

    with full_scratch_disk():
        with pytest.raises(spool.ScratchError, match="absent: cannot hold a scratch file"):
            blobs.load(sha256)
        with (
            pytest.raises(spool.ScratchError),
            damage.open_zip(SimpleNamespace(blobs=blobs), sha256),
        ):
            pass


def test_a_damaged_or_missing_blob_is_withheld_until_it_is_put_again(stores):
    blobs, objects = stores
    sha256 = blobs.put(b"whole")
    objects.put(f"sha256/{sha256[:2]}/{sha256}", b"torn")
    assert (blobs.read(sha256), blobs.load(sha256), blobs.is_intact(sha256)) == (None, None, False)
    assert blobs.read(blobs.put(b"whole")) == b"whole"
    blobs.remove([sha256])
    assert (blobs.read(sha256), blobs.load(sha256), blobs.is_intact(sha256)) == (None, None, False)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["down", "wrong key", "no bucket"])
def test_a_failing_store_is_not_taken_for_a_missing_blob(s3_url, monkeypatch, fault):
    if fault == "down":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    if fault == "wrong key":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    blobs = S3Blobs("s3://absent" if fault == "no bucket" else s3_url)
    words = r"no answer from http://127.0.0.1:\d+\." if fault == "down" else "S3 answered"
    for ask in (blobs.read, blobs.is_intact):
        with pytest.raises(BlobsUnavailableError, match=f"AZEM_MIRROR_BLOBS_URL.*{words}"):
            ask("0" * 64)


@pytest.mark.slow
def test_an_outage_fails_the_sync_and_blames_no_entry(s3_url, monkeypatch, tmp_path, acme):
    config = MirrorConfig(DataFolder(tmp_path / "data"), allowed_hosts=(), blobs_url=s3_url)
    acme.plugin("one").plugin("two")

    def sync():
        with closing(Store.of(config)) as store:
            with store.write() as db:
                sync_id = syncs.request_addition(db, Addition(str(acme.root)), Actor("tests")).id
            run_sync(store, config, sync_id, threading.Event())
            with store.read() as db:
                return syncs.get(db, sync_id), db.scalar(sa.select(tables.marketplaces.c.failures))

    with monkeypatch.context() as outage:
        outage.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
        failed, failures = sync()
    assert (failed.error.subject, failures) == ("AZEM_MIRROR_BLOBS_URL", 1)
    assert sync()[0].report.staged == ["one@acme", "two@acme"]
