"""One sync: read a catalog, stage the packages that changed, and repair zips."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import get_args

import sqlalchemy as sa

from azem_core.catalog import Catalog, Entry
from azem_core.errors import AzemError, InvalidError, NotFoundError
from azem_core.names import marketplace_name
from azem_core.package import build_package, zip_of
from azem_core.plugin.diagnostics import CANNOT_START, NOTHING_TO_LOAD
from azem_core.sealing.lock import Ecosystem, Lock
from azem_core.sources import Access, Fetcher, GitSource, parse_marketplace_source
from azem_core.temporary import temporary_folder
from azem_core.trees import File
from azem_core.vetting.findings import VETTING_VERSION
from azem_mirror.config import MirrorConfig
from azem_mirror.intake.clones import cache_folder, drop_unused_cache
from azem_mirror.intake.failures import explain
from azem_mirror.intake.packing import EntryPacker, PackedEntry
from azem_mirror.intake.scanners import scan_approved, scan_pending
from azem_mirror.intake.sealing.npm import NpmResolver
from azem_mirror.intake.sealing.package import seal_package
from azem_mirror.intake.sealing.python import PythonResolver
from azem_mirror.intake.sealing.registries import registry_access
from azem_mirror.intake.sealing.repair import download_again
from azem_mirror.intake.sealing.resolver import Resolver, Sealing
from azem_mirror.intake.sealing.sealer import Sealer
from azem_mirror.intake.selection import access_for, allow_hint, select
from azem_mirror.intake.vetting import building, compare, due_comparisons, vet_again
from azem_mirror.schemas import FailedEntry, PlannedEntry, SyncReport
from azem_mirror.schemas.settings import MirrorPolicy, Settings, SettingsChange
from azem_mirror.store import (
    Store,
    damage,
    marketplaces,
    policy,
    releases,
    syncs,
    upstream_names,
    vetting,
)
from azem_mirror.store.artifacts import sealed_contents
from azem_mirror.store.blobs import BlobsUnavailableError
from azem_mirror.store.entries import LastAttempt, keep_only, last_attempts, record_each
from azem_mirror.store.marketplaces import MarketplaceSpec
from azem_mirror.store.releases import StoredRelease
from azem_mirror.store.sealing import damaged_files, latest_lock, lock_of, replace_lock

DEADLINE_SECONDS = 1800
_OUTCOMES_PER_COMMIT = 50


class Intake:
    """Runs a claimed sync. Another thread may watch its progress, or cancel it."""

    def __init__(self, store: Store, config: MirrorConfig, claim: syncs.ClaimedSync) -> None:
        self._store = store
        self._config = config
        self._claim = claim
        self.marketplace = claim.marketplace
        self.entries_done = 0
        self.entries_total = 0
        self.cancelled = threading.Event()

    def run(self) -> SyncReport:
        try:
            return self._sync(self._apply_settings())
        except (syncs.LeaseLostError, BlobsUnavailableError):
            raise
        except AzemError:
            # What is published needs no upstream to be scanned.
            if self._claim.change is None:
                scan_approved(self._store, self.write, self.marketplace)
            raise
        finally:
            drop_unused_cache(self._store, self._config, self._claim.source)

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Open a transaction that commits only while this job holds the lease."""
        if self.cancelled.is_set():
            raise syncs.LeaseLostError(f"sync {self._claim.id}", "was cancelled")
        with self._store.write() as db:
            progress = {"entries_done": self.entries_done, "entries_total": self.entries_total}
            syncs.renew(db, self._claim, marketplace=self.marketplace, **progress)
            yield db

    def _put_file(self, archive: File) -> str:
        return self._put_all([archive])[0]

    def _put_all(self, archives: list[File]) -> list[str]:
        hashes = {archive.sha256 for archive in archives}
        with self.write() as db:
            syncs.reserve_blobs(db, self._claim.id, hashes)
        return self._store.blobs.put_all(archives)

    def _sync(self, settings: Settings) -> SyncReport:
        claim = self._claim
        hint = allow_hint(claim.source, self.marketplace, settings, claim.dry_run)
        source = parse_marketplace_source(claim.source)
        with self._store.read() as db:
            rules = policy.current(db)
        access = access_for(settings, self._config, rules, hint)
        cache = cache_folder(self._config, claim.source)
        with Fetcher(source, cache, access, DEADLINE_SECONDS) as fetcher:
            upstream = fetcher.open()
            self._register(upstream.catalog, settings)
            entries, report = select(upstream.catalog, self.marketplace, settings, rules)
            self.entries_total, report.commit = len(entries), upstream.commit
            if claim.dry_run:
                _plan(fetcher, entries, report)
            else:
                registries = self._registries(fetcher, access, rules)
                # First, since a release that keeps its closure is vetted with those files.
                self._repair_files(registries, report)
                sealer = self._sealer(registries) if settings.seal else None
                self._stage(fetcher, sealer, entries, report)
                self._repair(fetcher, access, report)
        if not claim.dry_run:
            self._prepare_for_review(has_staged=bool(report.staged))
        for names in (report.staged, report.empty, report.cannot_start):
            names.sort()
        report.failed.sort(key=lambda failed: failed.name)
        report.launches.sort(key=lambda launch: launch.plugin)
        return report

    def _registries(
        self, fetcher: Fetcher, access: Access, rules: MirrorPolicy
    ) -> dict[Ecosystem, Sealing]:
        cooldown = timedelta(seconds=rules.cooldown_seconds)
        before = datetime.now(UTC) - cooldown if cooldown else None
        return {
            ecosystem: Sealing(
                rules.seal,
                fetcher.downloads(registry_access(ecosystem, rules.seal, access.rewrite)),
                before,
                self._put_file,
            )
            for ecosystem in get_args(Ecosystem)
        }

    def _sealer(self, registries: dict[Ecosystem, Sealing]) -> Sealer:
        def last_lock(plugin: str) -> Lock | None:
            with self._store.read() as db:
                return latest_lock(db, self.marketplace, plugin)

        resolvers: dict[Ecosystem, Resolver] = {
            "npm": NpmResolver(registries["npm"]),
            "pypi": PythonResolver(registries["pypi"]),
        }
        return Sealer(registries["npm"].settings, resolvers, last_lock, self._claim.reseal or "")

    def _prepare_for_review(self, has_staged: bool) -> None:
        store, name = self._store, self.marketplace
        with store.read() as db:
            inheritors = vetting.outdated_inheritors(db, VETTING_VERSION, name)
        for key in inheritors:
            vet_again(store, self.write, key)
        has_scanned = scan_pending(store, self.write, name)
        # Scanning what is approved waits for a sync that has nothing new to publish.
        if not (has_staged or has_scanned):
            scan_approved(store, self.write, name)
        with store.read() as db:
            comparisons = due_comparisons(db, lambda other: other == name)
        for due in comparisons:
            compare(store, self.write, due)

    def _apply_settings(self) -> Settings:
        """Apply what `add` asked for. A marketplace that exists keeps it even if fetching fails."""
        claim = self._claim
        with self.write() as db:
            existing = marketplaces.find(db, claim.source, self.marketplace)
            change = claim.change or SettingsChange()
            settings = change.applied_to(existing.settings if existing else Settings())
            if existing:
                self.marketplace = existing.name
                if not claim.dry_run:
                    self._save(db, existing._replace(settings=settings))
        return settings

    def _register(self, catalog: Catalog, settings: Settings) -> None:
        """Name the marketplace and, now that its catalog has been read, start to follow it."""
        claim = self._claim
        self.marketplace = name = self.marketplace or _name_of(catalog, claim.source)
        with self.write() as db:
            before = marketplaces.find(db, claim.source, name)
            if claim.dry_run:
                return
            variable = before.push_secret_env if before else ""
            self._save(db, MarketplaceSpec(name, claim.source, settings, variable))
            upstream_names.record(db, name, catalog.name, is_being_added=claim.change is not None)
            marketplaces.record_catalog(db, name, catalog.description, catalog.renames)
            marketplaces.record_default_states(db, name, _default_states(catalog))
            if before is None or before.source == claim.source:
                return
            syncs.follow_move(db, claim, name, before.source)
        drop_unused_cache(self._store, self._config, before.source)

    def _save(self, db: sa.Connection, wanted: MarketplaceSpec) -> None:
        if self._claim.push_secret_env is not None:
            wanted = wanted._replace(push_secret_env=self._claim.push_secret_env)
        marketplaces.save(db, wanted, self._claim.actor)

    def _stage(
        self, fetcher: Fetcher, sealer: Sealer | None, entries: list[Entry], report: SyncReport
    ) -> None:
        name = self.marketplace
        with self._store.read() as db:
            attempts, digests = last_attempts(db, name), releases.latest_digests(db, name)
        contents = partial(sealed_contents, self._store)
        packer = EntryPacker(fetcher, self._put_file, attempts, digests, sealer, contents)
        batch: list[PackedEntry] = []
        with closing(packer.pack_all(entries, self.cancelled)) as outcomes:
            for outcome in outcomes:
                self.entries_done += 1
                if outcome.error:
                    report.failed.append(FailedEntry(outcome.name, outcome.error))
                elif outcome.release:
                    report.staged.append(f"{outcome.name}@{name}")
                    rules = {finding.rule for finding in outcome.release.findings}
                    if NOTHING_TO_LOAD in rules:
                        report.empty.append(outcome.name)
                    if CANNOT_START in rules:
                        report.cannot_start.append(outcome.name)
                else:
                    report.unchanged += 1
                if outcome.sealing and not outcome.error:
                    report.launches += outcome.sealing.launches
                if outcome.input_key:
                    batch.append(outcome)
                if len(batch) == _OUTCOMES_PER_COMMIT:
                    self._commit(batch)
                    batch = []
        if batch:
            self._commit(batch)
        with self.write() as db:
            keep_only(db, name, [entry.name for entry in entries])

    def _commit(self, batch: list[PackedEntry]) -> None:
        if archives := [File(outcome.unstored) for outcome in batch if outcome.unstored]:
            self._put_all(archives)
        attempts = {
            packed.name: LastAttempt(packed.input_key, packed.error, packed.sealing)
            for packed in batch
        }
        new = [packed.release for packed in batch if packed.release]
        outdated = []
        with self.write() as db:
            record_each(db, self.marketplace, attempts)
            releases.add(db, self.marketplace, new, self._claim.actor)
            for packed in batch:
                if above := packed.repository_license:
                    vetting.record_repository_license(db, self.marketplace, above)
                if digest := packed.same_digest:
                    outdated += replace_lock(db, self.marketplace, packed.name, digest, packed.lock)
        for key in outdated:
            vet_again(self._store, self.write, vetting.ReleaseKey(*key))

    def _repair(self, fetcher: Fetcher, access: Access, report: SyncReport) -> None:
        """Pack again the releases whose zip was found damaged or missing."""
        with self._store.read() as db:
            damaged = releases.with_damaged_zip(db, self.marketplace)
        for release in damaged:
            try:
                sha256, length = self._restore(release, fetcher, access)
            except Exception as error:  # noqa: BLE001 - no release may stop the others
                report.failed.append(FailedEntry(release.plugin, explain(error, release.plugin)))
                continue
            with self.write() as db:
                damage.record_repair(db, release.zip_sha256, sha256, length)
            report.repaired.append(release.id)

    def _repair_files(self, registries: dict[Ecosystem, Sealing], report: SyncReport) -> None:
        """Download again the tarballs and wheels that were found damaged or missing."""
        with self._store.read() as db:
            damaged = damaged_files(db, self.marketplace)
        for lost in damaged:
            try:
                if not self._store.blobs.is_intact(lost.sha256):
                    self._put_file(download_again(registries[lost.ecosystem], lost))
            except Exception as error:  # noqa: BLE001 - no file may stop the others
                report.failed.append(FailedEntry(lost.plugin, explain(error, lost.plugin)))
                continue
            with self.write() as db:
                damage.record_repair(db, lost.sha256, lost.sha256, 0)
            if (plugin_id := f"{lost.plugin}@{self.marketplace}") not in report.repaired:
                report.repaired.append(plugin_id)

    def _restore(self, release: StoredRelease, fetcher: Fetcher, access: Access) -> tuple[str, int]:
        if self._store.blobs.is_intact(release.zip_sha256):
            return release.zip_sha256, release.zip_length
        with self._store.read() as db:
            lock = lock_of(db, release.key)
        archive, source = _repack(fetcher, release, lock), fetcher.settled_source()
        if not archive and isinstance(source, GitSource) and source.url == release.repository:
            then = GitSource(source.url, sha=release.commit, path=source.path)
            with temporary_folder() as cache, Fetcher(then, cache, access) as earlier:
                archive = _repack(earlier, release, lock)
        if not archive:
            raise NotFoundError(
                release.plugin,
                f"the zip of {release.digest} is damaged or missing, and upstream no longer has it",
                f"Restore the blob {release.zip_sha256} from a backup.",
            )
        return self._put_file(archive), archive.size


def _repack(fetcher: Fetcher, release: StoredRelease, lock: Lock | None) -> File | None:
    """Return the release's zip, if this catalog still leads to exactly its files."""
    for entry in fetcher.open().catalog.entries:
        if entry.name == release.plugin:
            try:
                found = fetcher.locate(entry, release.commit)
            except NotFoundError:
                return None
            with building:
                package = build_package(found.tree, found.path, entry)
                if lock:
                    package = seal_package(package, lock)
                return zip_of(package.files) if package.digest == release.digest else None
    return None


def _plan(fetcher: Fetcher, entries: list[Entry], report: SyncReport) -> None:
    for entry in entries:
        try:
            host = fetcher.host_of(entry)
            report.planned.append(PlannedEntry(entry.name, host))
            fetcher.check(entry)
            if not host:
                fetcher.locate(entry)
        except Exception as error:  # noqa: BLE001 - no entry may stop the others
            report.failed.append(FailedEntry(entry.name, explain(error, entry.name)))


def _default_states(catalog: Catalog) -> dict[str, bool]:
    """Say whether each plugin arrives enabled. No package holds this, so it changes no digest."""
    return {
        entry.name: entry.fields.get("defaultEnabled") is not False for entry in catalog.entries
    }


def _name_of(catalog: Catalog, source: str) -> str:
    try:
        return marketplace_name(catalog.name)
    except InvalidError:
        cause = f"has the unusable name {catalog.name[:80]!r}" if catalog.name else "has no name"
        raise InvalidError(source, cause, "Give it one with --name.") from None
