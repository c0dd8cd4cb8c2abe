"""The peak memory of the mirror and the agent, with plugins of 250 MiB that do not compress."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path

from azem_core.limits import MIB
from benchmarks.report import Row, alone
from benchmarks.syncing import memory
from benchmarks.syncing.timing import expect
from tests.support.builder import MarketplaceBuilder, git, plugin_files, write
from tests.support.git_server import GitServer
from tests.support.mirror import RunningMirror, running_mirror

_AGENT = Path(sysconfig.get_path("scripts"), "azem-agent")
_MIB = 250
_SHAPES = {"whole": 1, "split": 50}  # Each plugin's number of large files.


def run(folder: Path) -> list[Row]:
    upstream = MarketplaceBuilder(folder / "upstream" / "acme")
    git(upstream.root, "init", "--quiet", "--initial-branch=main")
    # Git then stores each large file in a pack at once, and serves it without packing again.
    git(upstream.root, "config", "core.compression", "0")
    git(upstream.root, "config", "core.bigFileThreshold", "1m")
    rows = []
    with GitServer(folder / "upstream") as server, running_mirror(folder / "mirror") as mirror:
        home = folder / "home"
        home.mkdir()
        _agent(
            home, "connect", mirror.url, "--root-sha256", mirror.fingerprint, token=mirror.token()
        )
        for name, count in _SHAPES.items():
            files = {f"data/{at}.bin": os.urandom(_MIB * MIB // count) for at in range(count)}
            upstream.plugin(name, files=files)
            upstream.commit()
            shape = f"{_MIB} MiB in {count} file{'s' * (count > 1)}"
            command = ("sync",) if rows else ("add", server.url("acme"))
            peak = _until_approved(mirror, command, [name])
            rows.append(alone(f"Mirror, sync to approval: {shape}", peak, unit="MiB", at_most=300))
            _agent(home, "sync")
            rows.append(_agent_row(f"install: {shape}", home, "install", f"{name}@acme"))
        rows.append(_agent_row("delivery of both to a client", home, "client", "add", "claude"))
        for name in _SHAPES:
            write(upstream.root / "plugins" / name, plugin_files(name, "1.1.0"))
        upstream.commit()
        peak = _until_approved(mirror, ("sync",), list(_SHAPES))
        rows.append(alone("Mirror, both in one sync", peak, unit="MiB", at_most=400))
        rows.append(_agent_row("upgrade of both, with delivery", home, "upgrade"))
        rows.append(_agent_row("verify", home, "verify"))
        size = sum(file.stat().st_size for file in home.glob(".azem/agent/clients/**/*.bin"))
        expect(size == len(_SHAPES) * _MIB * MIB, "both plugins delivered whole")
        rows += [_git_remote_row(mirror, folder), *_maintenance_rows(mirror, folder)]
    return rows


def _git_remote_row(mirror: RunningMirror, folder: Path) -> Row:
    # A new process, so that what the syncs left allocated is not counted again.
    mirror.stop()
    mirror.start_server()
    url = f"{mirror.url}/git/acme.git".replace("//", f"//anyone:{mirror.token()}@")
    with memory.watched(mirror.server.pid) as peak:
        git(folder, "clone", "--bare", url, "clone")
    expect(_size(folder / "clone") > len(_SHAPES) * _MIB * MIB, "both plugins in the clone")
    return alone("Mirror, first clone of its git remote", peak.mib, unit="MiB", at_most=300)


def _maintenance_rows(mirror: RunningMirror, folder: Path) -> list[Row]:
    def row(command: str, path: str, data: Path = mirror.data) -> Row:
        environment = mirror.env | {"AZEM_MIRROR_DATA": str(data)}
        peak = _peak([sys.executable, "-m", "azem_mirror", command, path], environment, folder)
        return alone(f"`azem-mirror {command}`", peak, unit="MiB", at_most=150)

    rows = [row("export", "export"), row("backup", "backup")]
    rows.append(row("restore", "backup", folder / "restored"))
    for name in ("export", "restored"):
        expect(_size(folder / name) > len(_SHAPES) * _MIB * MIB, f"both plugins in {name}")
    return rows


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*"))


def _until_approved(mirror: RunningMirror, command: tuple[str, ...], names: list[str]) -> float:
    with memory.watched(mirror.server.pid) as peak:
        mirror.cli(*command)
        mirror.cli("approve", *(f"{name}@acme" for name in names))
    return peak.mib


def _agent_row(work: str, home: Path, *arguments: str) -> Row:
    return alone(f"Agent, {work}", _agent(home, *arguments), unit="MiB", at_most=150)


def _agent(home: Path, *arguments: str, token: str = "") -> float:
    return _peak([str(_AGENT), *arguments], {"HOME": str(home), "AZEM_TOKEN": token}, home)


def _peak(command: Sequence[str], environment: Mapping[str, str], folder: Path) -> float:
    """Run a command, and return its peak memory."""
    with (
        subprocess.Popen(
            command, env=environment, cwd=folder, stdout=subprocess.DEVNULL
        ) as process,
        memory.watched(process.pid) as peak,
    ):
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # The watcher needs its id.
    expect(process.returncode == 0, f"`{' '.join(command)}` to succeed")
    return peak.mib
