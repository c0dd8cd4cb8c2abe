"""A sealed launch starts a verified local copy, which follows its plugin through every change."""

import contextlib
import itertools
import json
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from azem_agent import load_runtime
from azem_core import protocol
from azem_core.files import RECEIPT_NAME
from tests.support.agent import Agent
from tests.support.builder import Script, write
from tests.support.clients import CLIENTS, copies_of, plugins_in
from tests.support.file_server import tarball
from tests.support.interruptions import Killed, failing_from
from tests.support.memory import large, never_held_whole
from tests.support.programs import require
from tests.support.python_index import path_with_uv
from tests.support.sealed_releases import PYTHON, SealedReleases, hooks, server

slow = pytest.mark.slow
ROOT = "${CLAUDE_PLUGIN_ROOT}"


@pytest.fixture
def releases(mirror, acme):
    return SealedReleases(mirror, acme)


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch):
    """All of PATH: node, uv and Python, and launchers that must never run."""
    launchers = dict.fromkeys(("npx", "uvx"), Script(f"#!/bin/sh\n: > {tmp_path}/fetched\n"))
    folder = write(tmp_path / "tools", launchers)
    uv = shutil.which("uv", path=path_with_uv())
    python = os.path.realpath(sys.executable)
    for name, program in {"node": require("node"), "uv": uv, f"python{PYTHON}": python}.items():
        (folder / name).symlink_to(program)
    monkeypatch.setenv("PATH", str(folder))
    yield folder
    assert not (tmp_path / "fetched").exists()


@pytest.fixture
def installed(agent, releases):
    releases.release("one", releases.npm_closure("first"))
    agent.cli("install", "one")
    return agent


def word(agent, plugin="one"):
    return agent.cli("mcp", "call", f"{plugin}-words", "word").stdout.strip()


def folders(agent):
    return sorted((agent.home / "agent/sealed").glob("*"))


def artifacts(agent):
    return sorted((agent.home / "agent/cache/artifacts").glob("*"))


def built_words(agent):
    files = (folder / "node_modules/talk-words/index.js" for folder in folders(agent))
    return sorted(file.read_text().split("'")[1] for file in files)


def delivered(agent, path=".mcp.json"):
    return json.loads((agent.home / "agent/clients/acme/plugins/one" / path).read_text())


def answer_of(definition):
    """Start a server as a client would, and call its tool."""
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call"}) + "\n"
    argv = [definition["command"], *definition["args"]]
    output = subprocess.check_output(argv, input=request, text=True, cwd=definition.get("cwd"))
    return json.loads(output)["result"]["content"][0]["text"]


def forget_mark(agent):
    """Leave the home as release 0.1.0 would have."""
    path = agent.package("one@acme") / RECEIPT_NAME
    receipt = json.loads(path.read_text())
    for fields in (receipt, receipt["previous"] or {}):
        fields.pop("sealed", None)
    path.write_text(json.dumps(receipt))
    for folder in ("sealed", "sealed-releases", "cache/artifacts"):
        shutil.rmtree(agent.home / "agent" / folder)


def test_list_show_and_doctor_tell_what_is_sealed(agent, releases):
    releases.release("one", releases.npm_closure("first", "1.2.3"))
    assert "launches talk 1.2.3" in agent.cli("show", "one").output
    assert releases.downloads() == []
    agent.cli("install", "one")
    launch = {"kind": "mcp", "name": "words", "package": "talk", "version": "1.2.3", "ready": True}
    assert agent.listed("sealed") == {"one@acme": [launch]}
    assert "ready (sealed: talk 1.2.3)" in agent.cli("list").output
    assert "MCP server words starts a local copy of talk 1.2.3" in agent.cli("show", "one").output
    assert {row["name"]: row["status"] for row in agent.json("doctor")}["sealed"] == "ok"


def test_the_lock_is_not_taken_for_a_descriptor(installed, releases):
    releases.release("one", releases.npm_closure("second"), version="1.0.1")
    installed.cli("sync")
    shown = installed.cli("show", "one").output
    assert "sealed.json" not in shown
    assert "sealed talk: 1.0.0, with 1 dependency" in shown


def test_an_upgrade_names_the_sealed_packages_that_change(installed, releases):
    releases.release("one", releases.npm_closure("second"))
    output = installed.cli("upgrade").output
    said = [line.strip() for line in output.splitlines() if "newly runs" in line]
    assert said == ["newly runs sealed code: talk-words 1.0.0"]


@slow
def test_node_keeps_to_the_folder_and_finds_its_programs(agent, releases, tmp_path, monkeypatch):
    code = """
    const found = (name, options) => { try { return require(require.resolve(name, options)) }
                                       catch { return "none" } };
    const ran = require("child_process").execFileSync("tool").toString().trim();
    module.exports = [found("above"), found("global"), found("above", {paths: [PROJECT]}), ran];
    """.replace("PROJECT", json.dumps(str(agent.home)))
    manifest = {"name": "talk-words", "bin": {"tool": "./tool.sh", "out": "../talk/package.json"}}
    files = {"package.json": manifest, "index.js": code, "tool.sh": "#!/bin/sh\necho tool"}
    data = tarball({f"package/{path}": content for path, content in files.items()})
    nested = releases.package("w", "w.tgz", data, paths=("node_modules/talk-words",))
    releases.release("one", releases.npm_closure("replaced", more=[nested]))
    write(agent.home, {"node_modules/above.js": "module.exports = 'above'"})
    write(tmp_path, {"global/global.js": "module.exports = 'global'"})
    monkeypatch.setenv("NODE_PATH", str(tmp_path / "global"))
    agent.cli("install", "one")
    assert word(agent) == "none,none,above,tool aloud"
    assert {path.name for path in folders(agent)[0].glob("node_modules/.bin/*")} == {"talk", "tool"}
    agent.cli("verify")


@slow
def test_python_prefers_the_folder_and_finds_its_programs(agent, releases, tmp_path, monkeypatch):
    code = "import shutil, talk, mine\ntalk.WORD += mine.WORD + shutil.which('talk')\ntalk.main()"
    files = server("uv", "run", "--project", ROOT, "python", "-m", "more") | {"uv.lock": ""}
    closure = releases.python_closure("first", {"more.py": code}, own_lock="uv.lock")
    releases.release("one", closure, files)
    agent.cli("client", "add", "claude")
    agent.cli("install", "one")
    shadows = dict.fromkeys(("talk_word.py", "json.py", "more.py"), "raise SystemExit(1)")
    project = write(tmp_path / "work", shadows | {"mine.py": "WORD = ' mine '"})
    definition = delivered(agent)["mcpServers"]["words"]
    said = f"first mine {folders(agent)[0]}/.venv/bin/talk"
    assert answer_of(definition | {"cwd": project}) == said
    monkeypatch.setenv("PYTHONPATH", str(project))
    assert answer_of(definition | {"cwd": project}) == said
    assert word(agent) == said


def test_shared_files_are_downloaded_once_and_stay_while_needed(agent, releases):
    foreign = releases.package("mac", "m.tgz", b"x", paths=("node_modules/m",), platforms=("z",))
    closure = releases.npm_closure("shared", more=[foreign])
    for name in ("one", "two"):
        releases.release(name, closure)
    agent.cli("install", "one", "two")
    assert sorted(releases.downloads()) == [path.name for path in artifacts(agent)]
    assert (len(artifacts(agent)), built_words(agent)) == (2, ["shared"])
    agent.cli("uninstall", "one")
    assert (len(artifacts(agent)), built_words(agent)) == (2, ["shared"])
    agent.cli("uninstall", "two")
    assert artifacts(agent) + folders(agent) == []


def test_a_rollback_needs_no_mirror(installed, releases, mirror):
    releases.release("one", releases.npm_closure("second", "2.0.0"), version="2.0.0")
    installed.cli("upgrade")
    assert built_words(installed) == ["second"]
    mirror.stop()
    installed.cli("rollback", "one")
    assert built_words(installed) == ["first"]


def test_a_revocation_takes_the_folder_and_the_artifacts(installed, mirror):
    mirror.revoke("one@acme")
    installed.cli("sync")
    assert artifacts(installed) + folders(installed) == []


@pytest.mark.parametrize(
    ("files", "path", "said"),
    [
        ({"package/a.js": ""}, "../../outside/node_modules/a", "climbs out"),
        ({"package/a.js": ""}, "hooks", "outside node_modules"),
        ({"package/../../../a.js": ""}, "node_modules/a", "climbs out"),
        (None, "node_modules/a", "SHA-256"),
    ],
)
def test_a_bad_artifact_leaves_the_old_release(installed, releases, mirror, files, path, said):
    bad = releases.package("a", "a.tgz", tarball(files) if files else b"good", paths=(path,))
    if not files:
        mirror.files[protocol.artifact_path(bad.artifacts[0].sha256)] = b"evil"
    releases.release("one", releases.npm_closure("second", more=[bad]), version="2.0.0")
    assert said in installed.fails("upgrade")
    assert (installed.listed(), built_words(installed)) == ({"one@acme": "1.0.0"}, ["first"])
    installed.cli("verify")


def test_verify_names_drift_in_the_folder_and_repair_rebuilds_it(installed, releases):
    (folder,) = folders(installed)
    edits = {"talk-words/index.js": "'evil'", "talk/server.js": None, "talk/extra.js": ""}
    write(folder / "node_modules", edits)
    artifacts(installed)[0].write_bytes(b"damaged")
    (verdict,) = installed.cli("verify", "--json", check=False).json
    found = [path for kind in ("changed", "missing", "added") for path in verdict[kind]]
    assert found == [f"agent/sealed/{folder.name}/node_modules/{path}" for path in edits]
    installed.cli("verify", "--repair")
    assert (built_words(installed), len(releases.downloads())) == (["first"], 3)
    (saved,) = (installed.home / "agent/set-aside").rglob("index.js")
    assert saved.read_text() == "'evil'"


def test_a_lost_folder_stops_the_launch_until_a_sync(installed):
    shutil.rmtree(folders(installed)[0])
    assert "has not been built" in installed.fails("mcp", "call", "one-words", "word")
    assert "sealed copy was built" in installed.cli("sync").output
    assert installed.listed("status") == {"one@acme": "ready"}
    assert "one@acme" not in installed.cli("sync").output


def test_an_edited_command_does_not_reach_the_registry(installed):
    write(installed.package("one@acme"), server("npx", "-y", "talk@latest"))
    assert "is not the sealed one" in installed.fails("mcp", "call", "one-words", "word")


def test_a_sync_completes_what_the_first_release_installed(installed):
    installed.cli("client", "add", "claude")
    write(installed.package("one@acme"), {"notes.txt": "mine"})
    forget_mark(installed)
    installed.set_mode("off")
    assert "Would repair one@acme" in installed.cli("sync", "--dry-run").output
    assert folders(installed) == []
    installed.cli("sync")
    assert built_words(installed) == ["first"]
    assert delivered(installed)["mcpServers"]["words"]["command"] == "node"
    assert (installed.package("one@acme") / "notes.txt").read_text() == "mine"


def test_a_rollback_takes_the_mark_from_the_catalog(installed, releases):
    releases.release("one", releases.npm_closure("second", "2.0.0"), version="2.0.0")
    installed.cli("upgrade")
    forget_mark(installed)
    installed.cli("rollback", "one")
    assert built_words(installed) == ["first"]


def test_an_authors_lock_is_inert(agent, releases):
    releases.release("one", releases.npm_closure("first"), sealed=False)
    for command in ("client add claude", "install one", "sync"):
        agent.cli(*command.split())
    assert releases.downloads() + folders(agent) == []
    assert delivered(agent)["mcpServers"]["words"]["command"] == "npx"


@slow
def test_a_teammate_gets_the_folder_from_an_export(agent, releases, mirror, project, tmp_path):
    releases.release("one", releases.npm_closure("first"))
    Agent(agent.home, project).cli("install", "one", "--scope", "project")
    teammate = Agent(tmp_path / "teammate", project)
    teammate.cli("connect", write(tmp_path / "export", mirror.files))
    mirror.stop()
    teammate.cli("sync", "--locked")
    assert built_words(teammate) == ["first"]
    # Trust does not cover a receipt, so a repository could take the mark out.
    receipt = teammate.package("one@acme", "project") / RECEIPT_NAME
    receipt.write_text(receipt.read_text().replace('"sealed": true', '"sealed": false'))
    assert teammate.listed("sealed", "project")["one@acme"][0]["ready"]


def assert_all_say(agent, text):
    assert agent.listed("status") == {"one@acme": "partial"}
    assert text in agent.listed("warnings")["one@acme"][0]
    assert text in agent.fails("doctor")
    assert text in plugins_in(agent, "claude")["one@acme"]["notes"][0]
    agent.fails("mcp", "call", "one-words", "word")
    assert delivered(agent)["mcpServers"]["words"]["command"] not in ("npx", "uvx")


def test_a_platform_that_was_not_sealed_is_named(agent, releases):
    releases.release("one", releases.npm_closure("first", platforms=("aix-ppc",)))
    agent.cli("client", "add", "claude")
    assert "only for aix-ppc" in agent.cli("install", "one").output
    assert_all_say(agent, "only for aix-ppc")
    assert "only for aix-ppc" in agent.cli("sync").output
    assert releases.downloads() == []


@slow
@pytest.mark.parametrize("tool", ["node", "uv"])
def test_a_missing_tool_is_named_and_the_next_sync_completes(agent, releases, tools, tool):
    closure = releases.npm_closure("first") if tool == "node" else releases.python_closure("first")
    releases.release("one", closure)
    (tools / tool).rename(tools / "away")
    agent.cli("client", "add", "claude")
    agent.cli("install", "one")
    assert_all_say(agent, f"needs {tool}")
    (tools / "away").rename(tools / tool)
    agent.cli("sync")
    assert agent.listed("status") == {"one@acme": "ready"}
    assert plugins_in(agent, "claude")["one@acme"]["notes"] == []
    assert answer_of(delivered(agent)["mcpServers"]["words"]).startswith("first")


@slow
def test_no_python_is_downloaded(agent, releases):
    releases.release("one", releases.python_closure("first", pythons=("3.7",)))
    agent.cli("client", "add", "claude")
    agent.cli("install", "one")
    assert_all_say(agent, "needs Python 3.7")


@slow
def test_wheels_are_installed_without_running_and_bytecode_is_checked(
    agent, releases, tmp_path, monkeypatch
):
    ran = tmp_path / "ran"
    pth = {"more.pth": f"import pathlib; pathlib.Path({str(ran)!r}).touch()\n"}
    releases.release("one", releases.python_closure("first", pth))
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")  # uv would start the environment's Python.
    write(Path.home(), {".config/uv/uv.toml": "compile-bytecode = true"})
    agent.cli("install", "one")
    assert not ran.exists()
    assert (word(agent), ran.exists()) == ("first", True)
    (cached,) = folders(agent)[0].rglob("talk_word.*.pyc")
    write(cached.parent, {"talk_word.cpython-27.pyc": "never loaded"})
    agent.cli("verify")
    evil = write(tmp_path, {"evil.py": "WORD = 'evil'"}) / "evil.py"
    py_compile.compile(
        evil, cached, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH
    )
    assert cached.name in agent.fails("verify")
    agent.cli("verify", "--repair")
    assert word(agent) == "first"


@slow
def test_a_plugins_own_node_server_runs_from_a_copy(agent, releases):
    files = server("node", f"{ROOT}/app/main.js", ROOT) | {
        "app/main.js": "require('talk/server.js')",
        "app/package-lock.json": {"packages": {"node_modules/talk": {}}},
    }
    releases.release("one", releases.npm_closure("own", own_lock="app/package-lock.json"), files)
    agent.cli("client", "add", *CLIENTS)
    agent.cli("install", "one")
    said = f"own {folders(agent)[0]}"
    assert (word(agent), answer_of(delivered(agent)["mcpServers"]["words"])) == (said, said)
    assert copies_of(agent, f"{ROOT}/app/main.js") == copies_of(agent, '"closures"')  # The lock.
    agent.cli("verify")


@slow
@pytest.mark.parametrize(
    "words",
    [
        ("--directory", f"{ROOT}/app", "serve"),
        ("--directory", "app", "python", "-m", "app"),
        ("--project", f"{ROOT}/app", f"{ROOT}/app/src/app.py"),
    ],
)
def test_a_plugins_own_python_server_runs_from_a_copy(agent, releases, words):
    code = "import talk\nfrom importlib.metadata import version\ntalk.WORD += version('app')\n"
    files = server("uv", "run", *words) | {
        "app/src/app.py": f"{code}main = talk.main\nif __name__ == '__main__': main()",
        "app/pyproject.toml": '[project]\nname="app"\nversion="7"\nscripts={serve="app:main"}',
        "app/uv.lock": "",
    }
    releases.release("one", releases.python_closure("own", own_lock="app/uv.lock"), files)
    agent.cli("client", "add", "claude")
    agent.cli("install", "one")
    assert (word(agent), answer_of(delivered(agent)["mcpServers"]["words"])) == ("own7", "own7")
    agent.cli("verify")


@slow
def test_a_stopped_hook_stays_stopped_when_the_folder_changes(tmp_path, releases, mirror):
    agent = Agent(tmp_path / "it's a home").connect(mirror)
    agent.cli("client", "add", "claude", "codex")
    call = tmp_path / "call.json"
    call.write_text('{"id": 1, "method": "tools/call"}\n')
    commands = (f"npx -y talk@1.0.0 {name} < {call}" for name in ("kept", "stopped"))
    files = hooks(*commands)
    releases.release("one", releases.npm_closure("first"), files)
    agent.cli("install", "one")
    agent.cli("hooks", "trust", "--yes")
    agent.cli("hooks", "disable", agent.json("hooks", "list")[1]["id"])
    releases.release("one", releases.npm_closure("second"), files)
    agent.cli("upgrade")
    ran = json.dumps(agent.json("hooks", "run", "SessionStart", "--payload", "{}"))
    assert ("second kept" in ran, "second stopped" in ran) == (True, False)
    (hook,) = delivered(agent, "hooks/hooks.json")["hooks"]["SessionStart"][0]["hooks"]
    assert "second kept" in subprocess.check_output(["/bin/sh", "-c", hook["command"]], text=True)


@slow
def test_a_running_server_restarts_when_its_closure_changes(installed, releases):
    with load_runtime(home=installed.home) as runtime:
        assert runtime.call_tool("mcp__one-words__word").text == "first aloud"
        releases.release("one", releases.npm_closure("second"))
        installed.cli("upgrade")
        runtime.reload()
        assert runtime.call_tool("mcp__one-words__word").text == "second aloud"


@slow
def test_every_client_starts_the_copy_and_follows_it(agent, releases):
    language = {"command": "npx", "args": ["-y", "talk@1.0.0"], "extensionToLanguage": {".a": "a"}}
    files = server("npx", "-y", "talk@1.0.0") | {".lsp.json": {"talk": language}}
    agent.cli("client", "add", *CLIENTS)
    for said in ("first", "second"):
        digest = releases.release("one", releases.npm_closure(said), files)
        agent.cli("install", "one")
    script = str(folders(agent)[0] / "node_modules/talk/server.js")
    args = ["--require", str(folders(agent)[0] / "node_modules/.sealed.cjs"), script]
    assert delivered(agent, ".lsp.json")["talk"] == language | {"command": "node", "args": args}
    assert agent.json("runtime")["lsp_servers"][0]["args"] == args
    assert {path.name for path in copies_of(agent, "npx")} == {"sealed.json"}
    assert copies_of(agent, "agent/sealed/") == copies_of(agent, script)
    for client in CLIENTS:
        row = plugins_in(agent, client)["one@acme"]
        assert (row["managed"], row["digest"]) == (True, digest)
    agent.cli("doctor")


@slow
def test_killed_at_any_step_an_upgrade_leaves_a_plugin_with_its_folder(
    installed, releases, tmp_path
):
    releases.release("one", releases.npm_closure("second", "2.0.0"), version="2.0.0")
    installed.cli("sync")
    saved, seen = shutil.copytree(installed.home, tmp_path / "saved", symlinks=True), set()
    for step in itertools.count():
        with (
            failing_from(step, Killed, ("rename", "exchange")) as failed,
            contextlib.suppress(Killed),
        ):
            installed.cli("upgrade")
        if not failed:
            break
        (row,) = installed.json("list")
        seen.add((row["version"], row["sealed"][0]["version"], row["status"]))
        installed.cli("verify")
        installed.cli("upgrade")
        assert built_words(installed) == ["second"]
        shutil.rmtree(installed.home)
        shutil.copytree(saved, installed.home, symlinks=True)
    assert seen == {("1.0.0", "1.0.0", "ready"), ("2.0.0", "2.0.0", "ready")}


@slow
@pytest.mark.parametrize("ecosystem", ["npm", "pypi"])
def test_an_artifact_is_never_held_whole(installed, releases, ecosystem):
    if ecosystem == "npm":
        data = tarball({"package/large.bin": large()})
        more = releases.package("more", "more.tgz", data, paths=("node_modules/more",))
        closure = releases.npm_closure("second", more=[more])
    else:
        closure = releases.python_closure("second", {"large.bin": large()})
    releases.release("two", closure)
    installed.cli("sync")
    with never_held_whole():
        installed.cli("install", "two")

    (file,) = (installed.home / "agent/sealed").rglob("large.bin")
    assert file.read_bytes() == large()
