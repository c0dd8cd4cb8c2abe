"""How long a revocation takes to reach every agent that waits on one mirror process."""

import asyncio
import gc
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import uvloop

from azem_mirror.config import DataFolder
from azem_mirror.schemas import API_PATH, TokenRequest
from azem_mirror.store import Store, tokens
from azem_mirror.store.audit import Actor
from azem_mirror.web.server import make_room_for_connections
from benchmarks.serving.light_agent import Held, LightAgent
from tests.support.agent import Agent
from tests.support.mirror import RunningMirror
from tests.support.programs import missing
from tests.support.service import running_service

AGENTS = 5000
_PATIENCE_SECONDS = 120
_WAITING = re.compile(r"^azem_mirror_waiting_agents (\d+)", re.MULTILINE)


class Spread(NamedTuple):
    """Seconds from the moment that the revocation was sent."""

    last_light_agent: float
    real_agent: float
    last_catalog: float


class _Service(NamedTuple):
    poll: LightAgent
    syncer: LightAgent


def revoke_each(mirror: RunningMirror, releases: list[dict[str, str]], home: Path) -> list[Spread]:
    if make_room_for_connections() < AGENTS:
        missing(f"the limit on open files is too low for {AGENTS:,} connections")
    fleet = [
        _Service(LightAgent(mirror.url, token), LightAgent(mirror.url, token))
        for token in _reader_tokens(mirror)
    ]
    real = Agent(home).connect(mirror)
    real.cli("install", *(release["id"] for release in releases))
    with running_service(real), mirror.http() as admin, _without_collection():
        return [
            uvloop.run(_revoke(admin, release, fleet, real.package(release["id"])))
            for release in releases
        ]


@contextmanager
def _without_collection() -> Iterator[None]:
    """Keep the garbage collector from pausing all the agents at once, which no real one does."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _reader_tokens(mirror: RunningMirror) -> list[str]:
    """A token for each agent, as enrolment gives. One transaction is quicker than the API."""
    made = [tokens.new_secret() for _ in range(AGENTS)]
    store = Store.open(DataFolder(mirror.data))
    with closing(store), store.write() as db:
        for number, secret in enumerate(made):
            tokens.create(db, TokenRequest(f"agent-{number}", "reader"), secret, Actor("benchmark"))
    mirror.token()  # By the time that this returns, the mirror has read them all.
    return made


async def _revoke(
    admin: httpx.Client, release: dict[str, str], fleet: list[_Service], installed: Path
) -> Spread:
    next_polls = []

    async def learn(service: _Service, held: Held) -> tuple[float, float]:
        """Return when the agent had the revocation, and when it had the catalog too."""
        new = held
        while release["digest"] not in new.revoked:
            new = await service.poll.wait_for_change(new)
        learned = time.perf_counter()
        next_polls.append(group.create_task(service.poll.wait_for_change(new)))
        return learned, await service.syncer.sync(held)

    async def removal() -> float:
        while installed.exists():
            await asyncio.sleep(0.02)
        return time.perf_counter()

    named = {"id": release["id"], "digest": release["digest"]}
    decision = {"verdict": "revoke", "releases": [named], "reason": "A benchmark"}
    held = await fleet[0].syncer.connect()
    async with asyncio.timeout(_PATIENCE_SECONDS), asyncio.TaskGroup() as group:
        while await asyncio.to_thread(_waiting, admin) > 1:  # The last round's polls linger.
            await asyncio.sleep(0.1)
        learning = [group.create_task(learn(service, held)) for service in fleet]
        while await asyncio.to_thread(_waiting, admin) <= len(fleet):  # The real one waits too.
            await asyncio.sleep(0.1)
        if not installed.exists():
            raise RuntimeError(f"{release['id']} is gone before it was revoked.")
        removed, sent = group.create_task(removal()), time.perf_counter()
        answer = await asyncio.to_thread(admin.post, f"{API_PATH}/decisions", json=decision)
        answer.raise_for_status()
        learned, synced = map(max, zip(*await asyncio.gather(*learning), strict=True))
        for poll in next_polls:
            poll.cancel()
    return Spread(learned - sent, removed.result() - sent, synced - sent)


def _waiting(admin: httpx.Client) -> int:
    return int(_WAITING.findall(admin.get("/metrics").text)[0])
