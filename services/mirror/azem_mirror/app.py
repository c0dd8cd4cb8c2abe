"""Builds the running mirror, and starts its periodic jobs."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Literal

from azem_core.errors import UnreachableError
from azem_mirror.auth.authenticator import Authenticator
from azem_mirror.config import MirrorConfig
from azem_mirror.jobs.clock_watch import ClockWatch
from azem_mirror.jobs.queues import open_queue
from azem_mirror.jobs.ticker import Ticker
from azem_mirror.jobs.vetting_job import VettingJob
from azem_mirror.keys.ring import Keyring
from azem_mirror.policy import events
from azem_mirror.policy.summary import SummarySender
from azem_mirror.publish import publisher
from azem_mirror.publish.git_remote.cache import Repositories
from azem_mirror.publish.live import LivePublication
from azem_mirror.publish.rewinds import HighWaterMark
from azem_mirror.review.automatic import ReviewWatch
from azem_mirror.review.recheck import RecheckCounter
from azem_mirror.review.requests import RequestWatch
from azem_mirror.store import Store, syncs

JobName = Literal[
    "dispatch",
    "review",
    "vet",
    "publish",
    "keys",
    "refresh",
    "git-remote",
    "summary",
    "requests",
    "events",
    "clean",
    "rewinds",
    "clock",
]

# The longest that a change made by another process goes unnoticed. Our own wake their job.
_TICK_SECONDS = 0.5
CONCURRENT_CLONES = 16


class Mirror:
    def __init__(self, config: MirrorConfig, anonymous_read: bool) -> None:
        self.config = config
        self.store = Store.of(config)
        self.keyring = Keyring(self.store, config.keys)
        self.auth = Authenticator(lambda: self.keyring.secret, anonymous_read)
        self.live = LivePublication(self.store)
        self.repositories = Repositories(self.store, config.data.cache / "served")
        self.recheck = RecheckCounter(self.store)
        self.high_water_mark = HighWaterMark(self.store, config.data.high_water_mark)
        self.clone_turns = asyncio.Semaphore(CONCURRENT_CLONES)
        # Called, on any thread, when the tokens or the live publication have changed.
        self.on_change: Callable[[], object] = lambda: None
        self._publishing = threading.Lock()
        self._refreshing = threading.Lock()
        self._review_watch = ReviewWatch(self.store)
        self._vetting = VettingJob(self.store)
        after_sync = partial(self.wake, "publish", "dispatch")
        self._queue = open_queue(self.store, config, after_sync)
        schedule: dict[JobName, tuple[float, Callable[[], object]]] = {
            "dispatch": (_TICK_SECONDS, self._dispatch),
            "review": (_TICK_SECONDS, self._review),
            "vet": (_TICK_SECONDS, self._vet),
            "publish": (_TICK_SECONDS, self.publish),
            "keys": (_TICK_SECONDS, self.keyring.refresh),
            "refresh": (_TICK_SECONDS, self.refresh),
            "git-remote": (_TICK_SECONDS, self._drop_old_repositories),
            "summary": (2, SummarySender(self.store).send_if_due),
            "requests": (2, RequestWatch(self.store).tick),
            "events": (2, partial(events.send_if_due, self.store)),
            "rewinds": (_TICK_SECONDS, self.high_water_mark.tick),
            "clock": (2, ClockWatch(self.store).tick),
        }
        # A thread each, so that neither an absent Redis nor a full disk holds up the others.
        self.jobs = {name: Ticker(name, *job) for name, job in schedule.items()}

    def add_job(self, name: JobName, seconds: float, tick: Callable[[], object]) -> None:
        """Before `running`, schedule a job that calls an action, which this module cannot."""
        self.jobs[name] = Ticker(name, seconds, tick)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.publish()
        with ExitStack() as stack:
            stack.callback(self.close)
            for job in self.jobs.values():
                job.start()
                stack.callback(job.stop)
            yield

    def close(self) -> None:
        self.repositories.close()
        self._queue.close()
        self.store.close()

    def wake(self, *names: JobName) -> None:
        for name in names:
            self.jobs[name].wake()

    def publish(self) -> None:
        """Publish and serve every committed change.

        This is never queued, so it cannot wait behind a sync and no worker needs a key.
        """
        with self._publishing:
            self.keyring.publish()
        self.refresh()

    def refresh(self) -> None:
        """Load the tokens and the live publication. With no change, this is two small reads."""
        with self._refreshing, self.store.read() as db:
            if self.auth.refresh(db):
                self.on_change()
            if self.live.refresh(db):
                self.on_change()
                self.wake("git-remote", "rewinds")

    def wait_until_published(self) -> None:
        """Return once what has been committed is served. It leaves the publishing to the job."""
        job = self.jobs["publish"]
        ended = job.ticks
        # The tick under way may have read the store too early. The one after it cannot have.
        for ticks in (ended + 1, ended + 2):
            with self.store.read() as db:
                if publisher.is_up_to_date(db):
                    break
            if not job.wait_for(ticks):
                raise UnreachableError("the mirror", "cannot publish", "Its log has the details.")
        self.refresh()

    def _dispatch(self) -> None:
        for due in syncs.due(self.store):
            self._queue.offer(due)

    def _review(self) -> None:
        if self._review_watch.tick():
            self.wake("publish", "dispatch")

    def _vet(self) -> None:
        if self._vetting.tick():
            self.wake("vet", "publish", "dispatch")

    def _drop_old_repositories(self) -> None:
        self.repositories.keep_only(self.live.served.editions)
