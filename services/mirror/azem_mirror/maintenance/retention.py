"""Which releases [retention] drops. Whatever is in doubt stays."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import sqlalchemy as sa

from azem_core.dialects import served_version
from azem_core.versions import highest, is_within
from azem_mirror.schemas.settings import FEWEST_RELEASES, Retention, matches_id
from azem_mirror.store import fleet, policy, retention, rewinds
from azem_mirror.store.database import moment
from azem_mirror.store.retention import RetainedRelease

_History = Sequence[RetainedRelease]  # One plugin's, newest first.


def due(db: sa.Connection) -> list[RetainedRelease]:
    rules, now = policy.current(db).retention, time.time()
    if rules is None or why_paused(db):
        return []
    histories = retention.histories(db)
    ranges = _ranges_by_name(release for history in histories for release in history)
    digests, versions = retention.held_digests(db), retention.held_versions(db)

    def is_held(release: RetainedRelease) -> bool:
        spellings = (release.version, served_version(release.version, release.digest))
        return release.digest in digests or any((release.plugin, v) in versions for v in spellings)

    found = []
    for history in histories:
        if old := list(_past_the_bound(history, rules, now)):
            needed = _needed_by_ranges(history, ranges[history[0].plugin])
            unneeded = (release for release in old if release.sequence not in needed)
            found += [one for one in unneeded if not (is_held(one) or _is_kept(one, rules))]
    return found


def why_paused(db: sa.Connection) -> str:
    """Say why [retention] drops nothing for now, and what ends that. Else return ""."""
    whole = policy.current(db)
    if (rules := whole.retention) is None:
        return ""
    causes = []
    # Until `recover`, the newest releases may be revoked ones, and older ones their fallback.
    if rewinds.losses(db).noticed_at:
        causes.append("The database went back to an earlier state: run `azem-mirror recover`.")
    if whole.inventory:
        ends_at = retention.inventory_changed_at(db) + min(
            rules.min_age_seconds, fleet.KEPT_SECONDS
        )
        if time.time() < ends_at:
            end = f"{moment(ends_at):%Y-%m-%d %H:%M} UTC"
            causes.append(f"Inventory was switched on, and machines have until {end} to report.")
    elif not rules.without_inventory:
        causes.append(
            "The mirror cannot tell what machines hold: set inventory = true in [fleet], "
            "or without_inventory = true in [retention]."
        )
    return " ".join(causes)


def _past_the_bound(history: _History, rules: Retention, now: float) -> Iterator[RetainedRelease]:
    """Yield the approved and superseded releases that are both too far down and too old.

    Age counts from the approval that replaced a release, since it was handed out until then.
    """
    newest: set[str] = set()
    replaced_at = None
    for release in history:
        is_approved = release.state == "approved"
        changed_at = release.decided_at or release.first_seen
        if is_approved and len(newest) < rules.releases and release.digest not in newest:
            newest.add(release.digest)
        elif (
            release.state in ("approved", "superseded")
            and not release.dropped_from
            and release.files_digest  # Without it, a later revocation could not follow its files.
            and replaced_at is not None
            and now - max(replaced_at, changed_at) >= rules.min_age_seconds
        ):
            yield release
        if release.was_approved:
            replaced_at = changed_at


def _ranges_by_name(releases: Iterable[RetainedRelease]) -> dict[str, set[str | None]]:
    """Collect the ranges that are asked of each name, in any marketplace. None is an unread one."""
    ranges: dict[str, set[str | None]] = defaultdict(set)
    for release in releases:
        if release.state in ("approved", "pending") and not release.dropped_from:
            unread = [(needed, None) for needed in release.dependencies]
            known = release.dependency_ranges
            for needed, text in unread if known is None else known:
                ranges[needed.partition("@")[0].lower()].add(text)
    return ranges


def _needed_by_ranges(history: _History, ranges: set[str | None]) -> set[int]:
    """Return the sequences that an agent would choose for any set of these ranges, or fall back to.

    It takes the highest version that fits them all, so releases that fit the same ranges compete.
    """
    approved = [release for release in history if release.state == "approved"]
    if None in ranges:
        return {release.sequence for release in approved}
    by_fit = defaultdict(list)
    for release in approved:
        if fit := frozenset(text for text in ranges if text and is_within(release.version, text)):
            by_fit[fit].append(release)
    needed = set()
    for rivals in by_fit.values():
        for _ in range(FEWEST_RELEASES):
            if versions := [release.version for release in rivals]:
                best = rivals[versions.index(highest(versions))]
                needed.add(best.sequence)
                rivals[:] = [release for release in rivals if release.digest != best.digest]
    return needed


def _is_kept(release: RetainedRelease, rules: Retention) -> bool:
    return any(
        release.digest.startswith(kept) or matches_id(release.id, kept) for kept in rules.keep
    )
