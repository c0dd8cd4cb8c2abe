import codecs
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from azem_mirror.keys.ring import Keyring
from azem_mirror.maintenance.backup import back_up
from azem_mirror.schemas.keys import Rotation
from azem_mirror.store import audit, schema, tables
from azem_mirror.store.audit import Actor
from tests.mirror.maintenance.places import KINDS
from tests.mirror.reading import published_versions
from tests.support.memory import never_held_whole


def with_header(backup, **changes):
    changed = io.BytesIO()
    with tarfile.open(backup) as old, tarfile.open(fileobj=changed, mode="w") as new:
        for member in old:
            content = old.extractfile(member).read()
            if member.name == "backup.json":
                content = json.dumps(json.loads(content) | changes).encode()
                member.size = len(content)
            new.addfile(member, io.BytesIO(content))
    return changed.getvalue()


def test_a_backup_is_private(backup):
    assert backup.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_a_mirror_moves_to_postgresql_and_s3_and_back(backup, new_place):
    first, cluster, last = new_place(), new_place("cluster"), new_place()
    first.cli("restore", backup)
    cluster.cli("restore", backup)
    assert cluster.rows()["releases"] == first.rows()["releases"]
    with cluster.served() as mirror:
        assert published_versions(mirror) == {"one": ["1.0.0"]}
        # Between them these take a new id from every sequence.
        mirror.cli("sync", "acme")
        mirror.cli("reinstate", "two@acme", "--reason", "A mistake")
        assert published_versions(mirror) == {"one": ["1.0.0"], "two": ["1.0.0"]}
        command = [sys.executable, "-m", "azem_mirror", "backup", "-"]
        piped = subprocess.run(command, env=mirror.env, capture_output=True, check=True).stdout
    last.cli("restore", "-", input=piped)

    before, after = cluster.rows(), last.rows()
    for grown in ("audit", "audit_links", "tokens"):
        old, new = before.pop(grown), after.pop(grown)
        assert old == [row for row in new if row in old] != new
    assert [len(rows.pop("rewinds")) for rows in (before, after)] == [1, 1]  # The last restore.
    assert after.pop("publication")[0].timestamp == before.pop("publication")[0].timestamp
    assert after == before
    assert last.keys() == first.keys() != {}
    assert last.cli("check", "--json").json == {"blobs": 3, "problems": []}


@pytest.mark.slow
def test_a_package_is_never_held_whole(new_place, backup, tmp_path):
    old, new = new_place(), new_place()
    content = bytes(32 * 2**20)  # A store is written to in parts of 5 MiB, a few at a time.
    old.cli("restore", backup)
    with old.opened() as (store, _), store.write() as db:
        sha256 = store.blobs.put(content)
        db.execute(tables.releases.update().filter_by(plugin="three").values(zip_sha256=sha256))

    with never_held_whole(len(content)):
        old.cli("backup", tmp_path / "large.backup")
        new.cli("restore", tmp_path / "large.backup")

    with new.opened() as (store, _):
        assert store.blobs.read(sha256) == content


def test_what_is_written_during_a_backup_is_no_part_of_it(place, new_place):
    class Meddling(io.BytesIO):
        def writelines(self, lines):
            with store.write() as db:
                audit.record(db, Actor("admin"), "late", "late")
            super().writelines(lines)

    with place.opened() as (store, config):
        back_up(store, config, output := Meddling(), with_keys=True, skip_damaged=False)
    copy = new_place()
    copy.cli("restore", "-", input=output.getvalue())
    assert "late" in {row.action for row in place.rows()["audit"]}
    assert "late" not in {row.action for row in copy.rows()["audit"]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_or_altered_backup_is_refused_and_blocks_no_second_try(backup, new_place, kind):
    whole, empty = backup.read_bytes(), new_place(kind)
    with tarfile.open(backup) as tar:
        members = tar.getmembers()
    key, rows, blob = (
        next(member for member in members if member.name.startswith(folder))
        for folder in ("keys", "rows", "blobs")
    )
    cut = [whole[:end] for end in (rows.offset_data + 9, blob.offset + 9, members[-1].offset)]
    places = [member.offset_data + 9 for member in (members[0], key, rows, blob)] + [blob.offset]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in places]
    dropped = whole[: blob.offset] + whole[members[-1].offset :]
    for bad in (*cut, *flipped, dropped, with_header(backup, fingerprint="0" * 64)):
        assert "stdin: is damaged" in empty.fails("restore", "-", input=bad)
        assert empty.keys() == {}
    empty.cli("restore", backup)
    empty.cli("check")


@pytest.mark.parametrize("content", [b"", b"hello\n" * 1000])
def test_another_kind_of_file_is_named(new_place, content):
    assert "is not a backup" in new_place().fails("restore", "-", input=content)


@pytest.mark.parametrize("newer", [{"format": 2}, {"schema": "9999"}])
def test_a_backup_from_a_newer_release_is_refused_untouched(backup, new_place, newer):
    empty = new_place()
    assert "newer azem-mirror" in empty.fails("restore", "-", input=with_header(backup, **newer))
    assert not empty.data.exists()


@pytest.mark.parametrize("kind", KINDS)
def test_a_later_release_migrates_what_it_restores(backup, new_place, tmp_path, monkeypatch, kind):
    later = shutil.copytree(Path(schema.__file__).with_name("migrations"), tmp_path / "migrations")
    (later / "versions" / "next.py").write_text(
        "from alembic import op\n"
        f"revision, down_revision = 'next', {schema.revisions()[0]!r}\n"
        "def upgrade():\n"
        "    op.execute(\"UPDATE releases SET license = 'migrated'\")\n"
    )
    monkeypatch.setattr(schema, "__file__", str(tmp_path / "schema.py"))
    empty = new_place(kind)
    empty.cli("restore", backup)
    assert {row.license for row in empty.rows()["releases"]} == {"migrated"}


def test_a_store_that_holds_a_mirror_is_refused(place, backup):
    before = place.rows()
    assert "already holds a mirror. Stop the mirror" in place.fails("restore", backup)
    assert place.rows() == before


@pytest.mark.parametrize("command", [["backup", "file"], ["check"], ["clean"]])
def test_a_mistyped_data_folder_is_not_taken_for_an_empty_mirror(new_place, command):
    nowhere = new_place()
    assert "holds no mirror" in nowhere.fails(*command)
    assert not nowhere.data.exists()


def test_a_damaged_zip_keeps_the_last_backup_unless_it_is_skipped(backup, new_place, tmp_path):
    place, file = new_place(), tmp_path / "out" / "backup"
    place.cli("restore", backup)
    place.spoil(place.zip_of("one"))
    file.parent.mkdir()
    file.write_text("the last one")
    assert "one@acme 1.0.0: its zip is damaged" in place.fails("backup", file)
    assert [path.read_text() for path in file.parent.iterdir()] == ["the last one"]

    assert "one@acme" in place.cli("backup", file, "--skip-damaged").stderr
    copy = new_place()
    assert "one@acme 1.0.0: the backup lacks" in copy.cli("restore", file).stderr
    assert copy.rows()["damaged_blobs"] == [(place.zip_of("one"),)]


def test_keys_can_be_left_out(backup, new_place, tmp_path):
    place, copy = new_place(), new_place()
    place.cli("restore", backup)
    place.cli("backup", tmp_path / "keyless", "--no-keys")
    assert b"PRIVATE KEY" in backup.read_bytes()
    assert b"PRIVATE KEY" not in (tmp_path / "keyless").read_bytes()
    assert "has no keys" in copy.cli("restore", tmp_path / "keyless").stderr


def test_a_read_only_folder_of_the_same_keys_is_left_alone(backup, new_place, monkeypatch):
    place, copy = new_place(), new_place()
    place.cli("restore", backup)
    secret = shutil.copytree(place.data / "keys", copy.data / "keys")
    (secret / "root.pem").unlink()
    secret.chmod(0o500)
    if os.geteuid() == 0:  # To root, only a mount is read-only.
        access = os.access
        monkeypatch.setattr(os, "access", lambda path, mode: path != secret and access(path, mode))
    copy.cli("restore", backup)
    assert set(copy.keys()) == {"online.pem", "1.root.json"}


def test_the_keys_of_another_mirror_are_never_overwritten(backup, new_place):
    other = new_place()
    other.cli("keys", "create", other.data / "keys")
    before = other.keys()
    assert "keys of another mirror" in other.fails("restore", backup)
    assert other.keys() == before
    shutil.rmtree(other.data / "keys")
    other.cli("restore", backup)


def test_a_database_that_cannot_hold_every_character_is_refused(backup, new_place, postgres):
    narrow = new_place()
    narrow.env["AZEM_MIRROR_DATABASE_URL"] = postgres.new_database("ENCODING 'LATIN1'")
    assert "Create it with ENCODING 'UTF8'" in narrow.fails("restore", backup)
    assert narrow.keys() == {}


def test_a_root_that_an_editor_saved_is_still_this_mirrors(backup, new_place):
    place, copy = new_place(), new_place()
    place.cli("restore", backup)
    root = shutil.copytree(place.data / "keys", copy.data / "keys") / "1.root.json"
    root.write_bytes(codecs.BOM_UTF8 + root.read_bytes() + b"\r\n")
    copy.cli("restore", backup)
    copy.cli("check")


def test_keys_from_before_the_backups_rotation_are_refused(backup, new_place, tmp_path):
    place, copy = new_place(), new_place()
    place.cli("restore", backup)
    shutil.copytree(place.data / "keys", copy.data / "keys")
    with place.opened() as (store, config):
        Keyring(store, config.keys).rotate(Rotation(role="online"), Actor("admin"))
    place.cli("backup", tmp_path / "rotated")
    before = copy.keys()
    assert "older keys than the backup's" in copy.fails("restore", tmp_path / "rotated")
    assert copy.keys() == before
