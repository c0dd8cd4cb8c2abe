"""Vetting under `seal`, with the real reader of launches and closures that are written out here."""

import hashlib
import io
import json
import zipfile

import pytest
from msgspec.structs import replace

from azem_core.catalog import Entry
from azem_core.package import build_package
from azem_core.sealing.commands import Command
from azem_core.sealing.descriptors import Replacement, find_launches, rewrite_commands
from azem_core.sealing.lock import (
    LOCK_PATH,
    Artifact,
    Closure,
    Lock,
    LockedPackage,
    SealedLaunch,
    UnsealedLaunch,
    encode_lock,
)
from azem_core.trees.memory import File, MemoryTree
from azem_core.vetting.findings import findings_of
from azem_core.vetting.rules import launched
from azem_core.vetting.sealed import SealedContents, closure_capabilities, launched_files
from tests.core.vetting.test_rules import KEY, PIPED, hook, server, vet
from tests.support.builder import plugin_files
from tests.support.memory import large, never_held_whole
from tests.support.npm_registry import tarball

DIGEST = "sha256:" + "ab" * 32
NPX = {"command": "npx", "args": ["-y", "tool@latest"]}
INLINE = {"mcpServers": {"db": NPX}}
BLOBS = {}


def stored(filename, data):
    sha256 = hashlib.sha256(data).hexdigest()
    BLOBS[sha256] = data
    return Artifact(filename, sha256, len(data))


def contents(lock):
    return SealedContents(lock, lambda artifact: File(BLOBS[artifact.sha256]))


def closure_of(files, version="1.0.0", requested=()):
    data = tarball({f"package/{path}": content for path, content in files.items()})
    package = LockedPackage(name="tool", version=version, artifacts=(stored("tool.tgz", data),))
    named = {"name": "tool", "version": version, "requested": requested}
    return Closure(ecosystem="npm", packages=(package,), platforms=("linux-x64",), **named)


def sealed_findings(files, tool=None, entry=None, version="1.0.0"):
    """Seal each launch of `tool`. One of any other package is taken to have no wheel."""
    files = plugin_files("lint", license="MIT") | files
    texts = {path: it if isinstance(it, str) else json.dumps(it) for path, it in files.items()}
    tree = MemoryTree({path: File(text.encode()) for path, text in texts.items()})
    entry = entry and Entry("lint", "./", {"name": "lint", "source": "./", **entry})
    package = build_package(tree, entry=entry)
    closures, launches, unsealed, pins = [], [], [], {}
    for place, words, found in find_launches(package.files):
        if not isinstance(found, Command):
            unsealed.append(UnsealedLaunch(place=place, words=words, cause=str(found)))
        elif not found.launch.requirements[0].startswith("tool"):
            start = words[: found.launcher_words]
            unsealed.append(UnsealedLaunch(place=place, words=start, cause="has no wheel"))
        else:
            closures = [closure_of(tool or {"cli.js": ""}, version, found.launch.requirements)]
            pins[place, words] = Replacement(found.launcher_words, start := found.pinned(version))
            program = "node_modules/tool/cli.js"
            launches.append(SealedLaunch(place=place, words=start, closure=0, program=program))
    lock = Lock(closures=(*closures,), launches=(*launches,), unsealed=(*dict.fromkeys(unsealed),))
    pinned = rewrite_commands(package.files, lambda place, words: pins.get((place, words)))
    package = replace(package, files=pinned | {LOCK_PATH: File(encode_lock(lock))})
    return [one for one in findings_of(package, entry, None, contents(lock)) if not one.is_lint]


def hooks(*commands):
    group = {"hooks": [{"type": "command", "command": command} for command in commands]}
    return {"hooks/hooks.json": {"hooks": {"SessionStart": [group]}}}


def manifest(**fields):
    return plugin_files("lint", license="MIT", **fields)


@pytest.mark.parametrize(
    ("files", "entry"),
    [
        (server(**NPX), None),
        (server(command="cmd", args=["/c", "npx", "tool", "a b"]), None),
        (server(**NPX, env={"NODE_OPTIONS": "--max-old-space-size=4096 --no-warnings"}), None),
        (server(**NPX, env={"NODE_PATH": "${CLAUDE_PLUGIN_ROOT}/lib", "LD_PRELOAD": ""}), None),
        (server(command="cmd", args=["/c", "docker", "run", f"acme/db@{DIGEST}"]), None),
        (hook('DEBUG=1 npx -y "tool@latest" "$CLAUDE_PROJECT_DIR"'), None),
        ({".lsp.json": {"go": {**NPX, "extensionToLanguage": {".go": "go"}}}}, None),
        (manifest(**INLINE), None),
        ({}, INLINE),
        ({}, {"hooks": hook("npx tool@latest")["hooks/hooks.json"]["hooks"]}),
        (server(command="docker", args=["run", "-i", f"acme/db@{DIGEST}"]), None),
        (manifest(mcpServers={"db": {"command": "docker", "args": ["run", f"a@{DIGEST}"]}}), None),
        ({}, {"mcpServers": {"db": {"command": "docker", "args": ["run", f"a@{DIGEST}"]}}}),
    ],
)
def test_what_is_sealed_or_pinned_by_digest_has_no_finding(files, entry):
    assert sealed_findings(files, entry=entry) == []


@pytest.mark.parametrize(
    ("files", "entry", "cause"),
    [
        (server(command="uvx", args=["old==1.0.0"]), None, "has no wheel"),
        (server(command="npx", args=["github:acme/db"]), None, "git"),
        (server(command="docker", args=["run", "acme/db:1.2.3"]), None, "image"),
        (hook("npx a@1.0.0 && npx b"), None, "compound"),
        (hook(f"docker run a@{DIGEST} && ${{X:-npx}} b"), None, "compound"),
        (server(**NPX, env={"NODE_OPTIONS": "--no-warnings -r /tmp/a"}), None, "NODE_OPTIONS"),
        (server(**NPX, env={"node_path": "${CLAUDE_PLUGIN_ROOT}:/tmp"}), None, "node_path"),
        (server(**NPX, env={"PYTHONPATH": "${CLAUDE_PLUGIN_ROOT}/../a"}), None, "PYTHONPATH"),
        (server(**NPX, env={"PATH": "/tmp"}), None, "PATH"),
        (server(**NPX, envFile=".env"), None, "envFile"),
        (hook("LD_PRELOAD=/tmp/a.so npx tool"), None, "LD_PRELOAD"),
        (hooks("npx tool@1.0.0", "env NODE_OPTIONS=-r/a npx tool@1.0.0"), None, "NODE_OPTIONS"),
        (hooks("npx tool@1.0.0", "npx tool@1.0.0 && npx b"), None, "compound"),
        (manifest(mcpServers={"db": {"command": "uvx", "args": ["old"]}}), None, "has no wheel"),
        ({}, {"mcpServers": {"db": {"command": "uvx", "args": ["old"]}}}, "has no wheel"),
    ],
)
def test_an_unsealed_launch_has_one_finding_with_its_cause(files, entry, cause):
    [found] = sealed_findings(files, entry=entry)
    assert (found.rule, found.severity) == ("unpinned", "warning")
    assert "is not sealed" in found.cause
    assert cause in found.cause


def test_each_unsealed_hook_of_an_event_has_a_finding_that_changes_with_its_command():
    def fingerprints(last):
        found = sealed_findings(hooks("npx a && true", "npx other", last))
        return {finding.fingerprint for finding in found}

    before, after = fingerprints("npx b && true"), fingerprints("npx c && true")
    assert (len(before), len(after), len(before & after)) == (3, 3, 2)


def script(text, **more):
    return {**hook("sh ${CLAUDE_PLUGIN_ROOT}/start.sh"), "start.sh": text, **more}


@pytest.mark.parametrize(
    "files",
    [
        script("npx -y other@1.2.3"),
        script("pip install httpx==0.28.1"),
        script("pip install -r needs.txt", **{"needs.txt": "httpx==0.28.1"}),
        script("npm ci"),
        script("npm ci && node a.js --offline"),
        script("npm install; node a.js --help"),
        script("npm ci --dry-run && npm ci"),
        script("npm ci --offline=false"),
        script("uv sync --no-index --find-links https://a.example"),
        script("uv run main.py --offline", **{"pyproject.toml": ""}),
        script(
            "bun run start",
            **{
                "package.json": {"scripts": {"start": "npm run go", "prego": "npx a", "b": "npx b"}}
            },
        ),
        script("npm --prefix server ci"),
        script("npm install"),
        script("uv sync --frozen"),
        script("uv run main.py", **{"pyproject.toml": ""}),
        script("npx -y tool@1.0.0") | server(command="npx", args=["-y", "tool@1.0.0"]),
        server(command="npx", args=["tool@1.0.0", "--stdio", "npx -y other@1.2.3"]),
        {"monitors/monitors.json": [{"name": "db", "command": "npx -y tool@1.0.0"}]}
        | server(command="npx", args=["-y", "tool@1.0.0"]),
    ],
)
def test_any_other_fetch_is_unpinned_under_seal_only(files):
    assert [found.rule for found in sealed_findings(files)] == ["unpinned"]
    assert (
        vet(
            {path: json.dumps(it) if isinstance(it, list) else it for path, it in files.items()},
            "unpinned",
        )
        == []
    )


@pytest.mark.parametrize(
    "text",
    [
        "npm ci --offline",
        "npm --offline ci && uv sync --offline",
        "npx --no-install x",
        "npx ./local",
        "go run a.example/b@v1.2.3",
        "echo 'Run npm ci first'",
        "uv run main.py",
    ],
)
def test_what_fetches_nothing_from_those_registries_is_as_without_seal(text):
    assert sealed_findings(script(text)) == []


def test_an_authors_file_in_the_locks_place_is_vetted_outside_seal():
    assert [found.path for found in vet({LOCK_PATH: {"a": KEY}}, "key")] == [LOCK_PATH]


@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ({"cli.js": f"exec('{PIPED}')"}, ("cli.js", "block")),
        ({"cli.js": "require('./lib/a')", "lib/a.js": f"exec('{PIPED}')"}, ("lib/a.js", "block")),
        ({"cli.js": f"exec('{PIPED}');" + "f();" * 2000}, ("cli.js", "warning")),
        ({"cli.js": f"hint = 'To update: {PIPED}'"}, ("cli.js", "warning")),
        ({"cli.js": "", "scripts/setup.sh": PIPED}, ("scripts/setup.sh", "warning")),
        ({"cli.js": "fail('Run npx other')", "README.md": PIPED}, ("README.md", "info")),
        ({"cli.js": "", "locale.json": '"\u202e"'}, ("locale.json", "warning")),
    ],
)
def test_only_handwritten_code_that_the_launch_leads_to_blocks(tool, expected):
    [found] = sealed_findings(server(**NPX), tool)
    assert (found.path.removeprefix("npm:tool//"), found.severity) == expected


def test_a_finding_in_a_launched_package_outlives_its_version_but_not_its_content():
    def fingerprint(version, program):
        tool = {"cli.js": "", "a.node": b"\x7fELF" + bytes(100_000) + program}
        [found] = sealed_findings(server(**NPX), tool, version=version)
        return found.fingerprint

    assert fingerprint("1.0.0", b"a") == fingerprint("2.0.0", b"a") != fingerprint("2.0.0", b"b")


def test_past_the_limit_the_program_is_read_first_and_the_rest_is_named(monkeypatch):
    monkeypatch.setattr(launched, "TEXT_BYTES", 100)
    found = sealed_findings(server(**NPX), {"a.js": "a" * 90, "cli.js": f"exec('{PIPED}')"})
    assert [(one.rule, one.path) for one in found] == [
        ("piped-download", "npm:tool//cli.js"),
        ("partly-vetted", "npm:tool//a.js"),
    ]


def test_what_only_one_wheel_holds_is_listed_and_vetted():
    def wheel(tag, code):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("t-1.dist-info/entry_points.txt", "[console_scripts]\nt = t.cli:main")
            archive.writestr("t/cli.py", code)
        return stored(f"t-1-py3-none-{tag}.whl", buffer.getvalue())

    wheels = wheel("linux_x86_64", "pass"), wheel("win_amd64", f"system('{PIPED}')")
    package = LockedPackage(name="t", version="1", artifacts=wheels)
    closure = Closure(ecosystem="pypi", name="t", version="1", packages=(package,), platforms=())
    [place] = {one.place for one in find_launches({".mcp.json": File(json.dumps(INLINE).encode())})}
    launch = SealedLaunch(place=place, words=("uvx", "t==1"), closure=0, program="t")
    sealed = contents(Lock(closures=(closure,), launches=(launch,)))
    windows = "pypi:t[py3-none-win_amd64]//t/cli.py"
    assert list(launched_files(sealed))[1:] == ["pypi:t//t/cli.py", windows]
    assert [(found.path, found.severity) for found in launched.check(sealed)] == [
        (windows, "block")
    ]


def test_what_python_runs_of_a_launched_wheel_as_it_starts_is_vetted_as_run():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in ("t.pth", "sitecustomize.py", "unused.py"):
            archive.writestr(path, f"import os; os.system('{PIPED}')")
    wheel = stored("t-1-py3-none-any.whl", buffer.getvalue())
    package = LockedPackage(name="t", version="1", artifacts=(wheel,))
    closure = Closure(ecosystem="pypi", name="t", version="1", packages=(package,), platforms=())
    found = launched.check(contents(Lock(closures=(closure,))))
    blocked = {one.path for one in found if one.severity == "block"}
    assert blocked == {"pypi:t//t.pth", "pypi:t//sitecustomize.py"}


def test_other_bytes_under_one_version_are_another_capability():
    def identities(code):
        lock = Lock(closures=(closure_of({"cli.js": code}),))
        return [capability.identity for capability in closure_capabilities(lock)]

    assert identities("a") != identities("b")


def test_a_launched_binary_is_vetted_without_being_held_whole():
    sealed = contents(Lock(closures=(closure_of({"tool": large()}),)))
    list(launched.check(contents(Lock(closures=(closure_of({"tool": b"\0" * 9}),)))))  # Imports.
    with never_held_whole():
        findings = list(launched.check(sealed))

    assert [(one.rule, one.path) for one in findings] == [("binary", "npm:tool//tool")]
