"""The commands that work on the store itself. They take the variables that `serve` does."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from azem_core.errors import ConflictError
from azem_core.terminal import counted, json_option, note, print_json, say, warn
from azem_mirror.cli.recover import warn_of_what_is_not_recovered
from azem_mirror.cli.values import when
from azem_mirror.config import MirrorConfig

_STREAM = "-"


@click.command()
@click.argument("file")
@click.option("--no-keys", is_flag=True, help="Leave the key folder out.")
@click.option("--skip-damaged", is_flag=True, help="Leave out blobs that are damaged or missing.")
def backup(file: str, no_keys: bool, skip_damaged: bool) -> None:
    """Write the database, the packages and the keys to one file. The mirror may be serving.

    The file holds the signing keys: keep it as you would keep them. FILE may be - for stdout.

    \b
    Examples:
      azem-mirror backup mirror.backup
      docker compose exec -T mirror azem-mirror backup - > mirror.backup
    """
    from azem_mirror.maintenance.access import existing_mirror
    from azem_mirror.maintenance.backup import back_up, backup_file

    if file == _STREAM and sys.stdout.isatty():
        raise click.UsageError("stdout is a terminal. Redirect it, and give `exec` no terminal.")
    config = MirrorConfig.from_environment()
    opened = nullcontext(sys.stdout.buffer) if file == _STREAM else backup_file(Path(file))
    with existing_mirror(config) as store, opened as output:
        saved = back_up(store, config, output, with_keys=not no_keys, skip_damaged=skip_damaged)
    for release in saved.left_out:
        warn(f"{release.id} {release.version}: its zip is damaged or missing, and was left out.")
    for release in saved.lacking_artifacts:
        warn(f"{release.id} {release.version}: damaged files of its sealed launch were left out.")
    keys = counted(len(saved.key_files), "key file")
    note(f"Backed up the database, {_blobs(saved.packages, saved.artifacts)} and {keys}.")


@click.command()
@click.argument("file")
def restore(file: str) -> None:
    """Fill an empty store from a backup. It may come from any database and blob store.

    Run it before the first `serve`. FILE may be - for stdin.

    \b
    Examples:
      AZEM_MIRROR_DATA=/srv/azem azem-mirror restore mirror.backup
      docker compose run --rm -T mirror restore - < mirror.backup
    """
    from azem_mirror.maintenance import restore as restoring
    from azem_mirror.maintenance.archive import BackupReader

    if file == _STREAM and sys.stdin.isatty():
        raise click.UsageError("stdin is a terminal. Redirect it, and give `exec` no terminal.")
    config = MirrorConfig.from_environment()
    with click.open_file(file, "rb") as source:
        done = restoring.restore(config, BackupReader(source, "stdin" if file == _STREAM else file))
    for release in done.missing_zips:
        cause = "the backup lacks its zip; the next sync packs it again"
        warn(f"{release.id} {release.version}: {cause}.")
    for release in done.lacking_artifacts:
        cause = "the backup lacks files of its sealed launch; the next sync downloads them again"
        warn(f"{release.id} {release.version}: {cause}.")
    if not done.has_keys:
        warn(f"The backup has no keys. Put the mirror's keys in {config.keys} before `serve`.")
    taken_at, keys = when(done.header.created_at), counted(len(done.added_keys), "key file")
    say(f"Restored the mirror as of {taken_at}: {_blobs(done.packages, done.artifacts)}, {keys}.")
    say(f"Its root fingerprint is {done.header.fingerprint}.")
    if done.made_admin_token:
        say(f"A new admin token is in {config.data.admin_token}.")
    say("All that happened since is lost, so releases that were revoked will be served again.")
    say("Start it, let agents sync, and run `azem-mirror recover` to revoke those.")
    warn_of_what_is_not_recovered()


@click.command()
@click.option(
    "--claim-bucket", is_flag=True, help="First mark the S3 prefix as this mirror's, after a move."
)
@json_option
def check(claim_bucket: bool, as_json: bool) -> None:
    """Verify the blobs, the live publication and the audit log.

    Exits 1 if anything is damaged, and has the mirror mend what it can.

    \b
    Example:
      azem-mirror check --json
    """
    from azem_mirror.maintenance import check as checking
    from azem_mirror.maintenance.access import existing_mirror

    config = MirrorConfig.from_environment()
    with existing_mirror(config, claim_bucket) as store:
        checked = checking.check(store, config)
    if as_json:
        print_json(checked)
    else:
        for problem in checked.problems:
            say(f"{problem.subject}: {problem.cause}.")
            for release in problem.releases:
                say(f"  {release.id} {release.version} ({release.state})")
            say(f"  {problem.fix}")
        found = counted(len(checked.problems), "problem")
        say(f"Checked {counted(checked.blobs, 'blob')} and the live publication: {found}.")
    if checked.problems:
        raise click.exceptions.Exit(1)


@click.command()
@click.option("--dry-run", is_flag=True, help="Count what would go, and remove nothing.")
@json_option
def clean(dry_run: bool, as_json: bool) -> None:
    """Remove the blobs that no release refers to, and unused clones.

    First it drops the releases that [retention] no longer keeps. `serve` cleans daily, or hourly
    under [retention].

    \b
    Example:
      azem-mirror clean --dry-run
    """
    from azem_mirror.actions import cleaning
    from azem_mirror.maintenance.access import existing_mirror

    config = MirrorConfig.from_environment()
    with existing_mirror(config) as store:
        done = cleaning.clean(store, config, dry_run=dry_run)
    if as_json:
        print_json(done)
    else:
        blobs = f"{counted(done.blobs, 'blob')} ({counted(done.bytes, 'byte')})"
        verb = "Would remove" if dry_run else "Removed"
        say(f"{verb} {blobs} and {counted(done.clones, 'clone')}.")
        if done.releases:
            dropped = counted(len(done.releases), "release")
            say(f"{'Would drop' if dry_run else 'Dropped'} {dropped} under [retention]:")
            for old in done.releases:
                say(f"  {old.id} {old.version} {old.digest} ({counted(old.zip_length, 'byte')})")
            say("Their files go in a later run, once no catalog in use lists them.")
    if done.retention_paused:
        warn(f"Retention is paused, and drops nothing. {done.retention_paused}")
    if done.stopped_by:
        cause = f"stopped early, since {done.stopped_by} is running"
        raise ConflictError("clean", cause, "Run it again when that has ended.")


def _blobs(packages: int, artifacts: int) -> str:
    sealed = f", {counted(artifacts, 'file')} of sealed launches" if artifacts else ""
    return counted(packages, "package") + sealed
