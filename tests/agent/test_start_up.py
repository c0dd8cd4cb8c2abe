"""Imports are most of a command's time and memory, so each command loads only what it uses."""

import pytest

from tests.support.builder import write

_REPORT = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"

NEVER = {"httpx2", "asyncio", "mcp", "psutil", "rich", "pygments.lexers", "urllib3"}
HTTPX = {"httpx", "httpcore", "anyio", "certifi"}  # httpcore imports the last two.
# The mirror in these tests speaks plain HTTP, and the home has no config.yaml.
NOT_HERE = {"truststore", "ruamel.yaml", "azem_core.sources"}
NETWORK = HTTPX | {"ssl", "socket"}
SIGNATURES = {"tuf", "cryptography"}
READER = {"azem_core.plugin"}
CHANGES = {"filelock", "azem_core.package"}
STANDARD = {"shutil", "logging"}


def imported_by(agent, *args):
    process = agent.start(*args, prelude=_REPORT)
    said = process.communicate()[1]
    modules = set(said.split())
    assert (process.returncode, "click" in modules) == (0, True), said
    assert modules & (NEVER | NOT_HERE) == set()
    return modules


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("list", NETWORK | SIGNATURES | READER | CHANGES | {"azem_core.trees", *STANDARD}),
        ("runtime", NETWORK | SIGNATURES | CHANGES),
        ("sync", SIGNATURES | READER),
        ("upgrade", SIGNATURES | READER),
        ("install docs", SIGNATURES | {"azem_core.vetting"}),
    ],
)
def test_a_command_leaves_out_what_it_does_not_use(agent, command, unused):
    agent.cli("install", "lint")
    assert imported_by(agent, *command.split()) & unused == set()


def test_connecting_reads_no_plugin(newcomer, mirror, monkeypatch):
    monkeypatch.setenv("AZEM_TOKEN", mirror.token())
    modules = imported_by(newcomer, "connect", mirror.url, "--root-sha256", mirror.fingerprint)
    assert modules & (SIGNATURES | READER) == SIGNATURES
    assert "azem_agent.clients.known" not in modules


def test_an_export_in_a_folder_needs_no_http_client(newcomer, mirror, tmp_path):
    files = {path.lstrip("/"): data for path, data in mirror.files.items()}
    newcomer.cli("connect", write(tmp_path / "export", files))
    assert imported_by(newcomer, "install", "lint") & HTTPX == set()


def test_an_upgrade_downloads_with_httpx_and_runs_no_vetting_rule(developer, upstream):
    developer.cli("install", "lint")
    upstream.release("lint", "2.0.0")
    assert imported_by(developer, "upgrade") & {"httpx", "azem_core.vetting.rules"} == {"httpx"}
    assert developer.listed() == {"lint@acme": "2.0.0"}


@pytest.mark.parametrize(("command", "is_usual"), [("list", False), ("serve", True)])
def test_only_short_commands_put_off_collecting_garbage(newcomer, command, is_usual):
    prelude = (
        "import atexit, gc; usual = gc.get_threshold()\n"
        "atexit.register(lambda: print(gc.get_threshold() == usual))"
    )
    said = newcomer.start(command, "--help", prelude=prelude).communicate()[0]
    assert said.splitlines()[-1] == str(is_usual)
