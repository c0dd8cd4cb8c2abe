"""Real npm resolves against a registry on loopback. What needs no npm runs in-process."""

import shutil
import sys
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from azem_core import limits
from azem_core.documents import canonical_json
from azem_core.errors import (
    LimitError,
    NotFoundError,
    RefusedError,
    UnreachableError,
    VerificationError,
)
from azem_core.net import http
from azem_core.sealing.artifacts import read_artifact
from azem_core.sealing.model import Launch, UnsealableError
from azem_core.sources.access import Access, AccessRules, Credential
from azem_core.sources.cache import SourceCache
from azem_core.sources.downloads import Downloads
from azem_core.sources.work import HostLimiter
from azem_core.trees import File
from azem_mirror.intake.sealing import relay
from azem_mirror.intake.sealing.npm import NpmResolver
from azem_mirror.intake.sealing.resolver import Sealing
from azem_mirror.schemas.settings import Seal
from tests.support.archives import LINK, PLAIN, tarball_of
from tests.support.certificates import Authority
from tests.support.file_server import tarball
from tests.support.memory import large, never_held_whole
from tests.support.npm_registry import NpmRegistry
from tests.support.proxy import Proxy

CUTOFF, RECENTLY = datetime(2024, 1, 1, tzinfo=UTC), datetime(2024, 1, 2, tzinfo=UTC)
CLI = {"cli.js": "#!/usr/bin/env node\n"}


def runs_npm(test):
    return pytest.mark.slow(pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")(test))


@pytest.fixture
def registry():
    with NpmRegistry() as server:
        yield server


@pytest.fixture
def blobs():
    return {}


@pytest.fixture
def new_resolver(registry, blobs, tmp_path_factory):
    """Each resolver stands for one sync."""

    def put_blob(file):
        blobs[file.sha256] = file

    def new(before=None, url=registry.base, token_env="", **settings):
        limiter = HostLimiter(60, 4)
        cache = SourceCache(tmp_path_factory.mktemp("cache"), limiter)
        caches.callback(cache.close)
        access = Access((url.partition("//")[2],), credentials=(Credential(url, token_env),))
        downloads = Downloads(AccessRules(access, None), limiter, cache)
        return NpmResolver(Sealing(Seal(npm_registry=url, **settings), downloads, before, put_blob))

    with ExitStack() as caches:
        yield new


def seal(resolver, *requirements, program=""):
    launch = Launch("npm", requirements, program)
    return resolver.resolve(launch, resolver.current_version(launch))


def layout(closure):
    """Map each folder, with `node_modules/` left out, to its package."""
    return {
        path.replace("node_modules/", ""): package
        for package in closure.packages
        for path in package.paths
    }


def versions(closure):
    return {path: f"{one.name}@{one.version}" for path, one in layout(closure).items()}


def entry(listed, **changes):
    """What a lock file says of a published version."""
    resolved = f"https://registry.npmjs.org/{listed['name']}/-/{listed['version']}.tgz"
    return listed | {"resolved": resolved, "integrity": listed["dist"]["integrity"]} | changes


def follow(resolver, packages, manifest=None, **lock):
    """Follow a lock of {path: entry}, whose root needs `a` unless it is given."""
    packages = {"": {"dependencies": {"a": "^1.0.0"}}} | packages
    files = {
        "server/package.json": manifest or packages[""],
        "server/package-lock.json": {"lockfileVersion": 3, "packages": packages, **lock},
    }
    files = {path: File(canonical_json(document)) for path, document in files.items()}
    return resolver.follow_lock(files, "server/package-lock.json")


@pytest.mark.parametrize(
    ("wanted", "before", "version"),
    [
        ("", None, "2.1.0"),
        ("@next", None, "3.0.0"),
        ("@^1", None, "1.0.0"),
        ("@1.1.0", None, "1.1.0"),
        ("@latest", CUTOFF, "2.0.0"),
        ("@>=2", CUTOFF, "3.0.0"),
    ],
)
def test_the_due_version_takes_one_request(registry, new_resolver, wanted, before, version):
    registry.publish("@acme/a", "1.0.0")
    registry.publish("@acme/a", "1.1.0", deprecated="Broken.")
    registry.publish("@acme/a", "2.0.0")
    registry.publish("@acme/a", "2.1.0", at=RECENTLY)
    registry.publish("@acme/a", "3.0.0", tag="next")

    assert new_resolver(before).current_version(Launch("npm", (f"@acme/a{wanted}",))) == version
    assert len(registry.requests) == 1


def test_a_cooldown_fails_closed(registry, new_resolver):
    registry.publish("a", "1.0.0")
    registry.publish("a", "1.1.0")
    times = registry.files["a"]["time"]

    del times["1.1.0"]
    with pytest.raises(NotFoundError, match=r"a@1\.1\.0: has not passed the cooldown"):
        new_resolver(CUTOFF).current_version(Launch("npm", ("a@1.1.0",)))
    times.clear()
    with pytest.raises(RefusedError, match="no publication times"):
        new_resolver(CUTOFF).current_version(Launch("npm", ("a",)))


@runs_npm
def test_a_closure_holds_what_each_platform_needs(registry, new_resolver, blobs):
    publish = registry.publish
    for version, node in {"1.0.0": "*", "2.0.0": ">=18", "3.0.0": ">=22"}.items():
        publish("shared", version, engines={"node": node})
    publish("peer", "1.0.0", {"binary": b"\x7fELF"}, license="ISC")
    publish("unasked", "1.0.0")
    publish("old", "1.0.0", dependencies={"shared": "^1"}, peerDependencies={"peer": "*"})
    publish("helper", "1.0.0")
    publish("mac", "1.0.0", os=["darwin"], dependencies={"helper": "1"}, scripts={"install": "cc"})
    publish("musl", "1.0.0", os=["linux"], libc=["musl"])
    publish("unix", "1.0.0", os=["!win32"])
    publish("via-unix", "1.0.0", dependencies={"unix": "1"})
    inner = {"name": "inner", "version": "0.1.0", "license": "GPL-3.0-only"}
    publish(
        "@acme/tool",
        "1.0.0",
        CLI | {"node_modules/inner/package.json": inner, "other.js": ""},
        bin={"other": "other.js", "tool": "./cli.js"},
        dependencies={"shared": "*", "renamed": "npm:old@1", "inner": "0.1.0"},
        bundleDependencies=["inner"],
        optionalDependencies=dict.fromkeys(("mac", "musl", "via-unix", "absent"), "1"),
        peerDependencies={"unasked": "1"},
        peerDependenciesMeta={"unasked": {"optional": True}},
    )

    closure, program = seal(new_resolver(), "@acme/tool@latest")

    assert program == "node_modules/@acme/tool/cli.js"
    assert (closure.name, closure.version) == ("@acme/tool", "1.0.0")
    plain = ("@acme/tool", "helper", "mac", "peer", "unix", "via-unix")
    assert versions(closure) == {name: f"{name}@1.0.0" for name in plain} | {
        "@acme/tool/inner": "inner@0.1.0",
        "renamed": "old@1.0.0",
        "renamed/shared": "shared@1.0.0",
        "shared": "shared@2.0.0",
    }
    found = layout(closure)
    assert {path: one.platforms for path, one in found.items() if one.platforms} == {
        **dict.fromkeys(("mac", "helper"), ("darwin-arm64",)),
        **dict.fromkeys(("unix", "via-unix"), ("darwin-arm64", "linux-x64")),
    }
    assert [path for path, one in found.items() if one.has_install_script] == ["mac"]
    assert [path for path, one in found.items() if one.has_native_code] == ["peer"]
    assert (found["peer"].license, found["@acme/tool/inner"].license) == ("ISC", "GPL-3.0-only")
    assert set(blobs) == {file.sha256 for one in closure.packages for file in one.artifacts}
    assert len(blobs) == len(closure.packages) - 1
    assert seal(new_resolver(CUTOFF), "@acme/tool@latest").closure == closure


@runs_npm
def test_a_dependency_within_the_cooldown_is_not_chosen(registry, new_resolver):
    registry.publish_server("tool", "1.0.0", "old")
    registry.publish_word("tool", "1.1.0", "untimed")
    registry.publish_word("tool", "1.2.0", "new", at=RECENTLY)
    del registry.files["tool-words"]["time"]["1.1.0"]

    assert layout(seal(new_resolver(CUTOFF), "tool").closure)["tool-words"].version == "1.0.0"

    registry.publish("tool", "2.0.0", dependencies={"tool-words": "^1.2"})
    with pytest.raises(NotFoundError, match=r"needs tool-words@\^1.2, .* within the cooldown"):
        seal(new_resolver(CUTOFF), "tool")


@runs_npm
@pytest.mark.parametrize("lockfile_version", [1, 3])
def test_a_shrinkwrap_is_followed(registry, new_resolver, lockfile_version):
    a = entry(registry.publish("a", "1.0.0", dependencies={"b": "^1"}))
    b = entry(registry.publish("b", "1.0.0"))
    registry.publish("a", "1.1.0")
    registry.publish("b", "1.1.0")
    shrinkwrap = {"packages": {"node_modules/a": a, "node_modules/b": b}}
    if lockfile_version == 1:
        shrinkwrap = {"dependencies": {"a": {"version": "1.0.0", "requires": {"b": "^1"}}, "b": b}}
    files = CLI | {"npm-shrinkwrap.json": shrinkwrap}
    registry.publish("tool", "1.0.0", files, bin="cli.js", dependencies={"a": "^1"})

    closure = seal(new_resolver(), "tool").closure

    assert versions(closure) == {"tool": "tool@1.0.0", "tool/a": "a@1.0.0", "tool/b": "b@1.0.0"}


@runs_npm
def test_a_named_bin_may_come_from_any_listed_package(registry, new_resolver):
    registry.publish("a", "1.0.0", CLI | {"b.js": ""}, bin={"x": "cli.js", "y": "b.js"})
    registry.publish("b", "1.0.0", CLI, bin={"run": "cli.js"})

    assert seal(new_resolver(), "a", "b@1", program="run").program == "node_modules/b/cli.js"
    with pytest.raises(UnsealableError, match="has no bin named a"):
        seal(new_resolver(), "a")


@runs_npm
def test_npm_is_led_nowhere_else(registry, new_resolver, tmp_path):
    with NpmRegistry() as other:
        sources = {"b": other.url("b.tgz"), "c": f"git+{other.url('c.git')}", "d": str(tmp_path)}
        registry.publish("a", "1.0.0", dependencies=sources)
        registry.publish("tool", "1.0.0", CLI, bin="cli.js", dependencies={"a": "1"})

        with pytest.raises(UnsealableError, match=r"a@1\.0\.0: depends on b from a repository"):
            seal(new_resolver(), "tool")
        assert not other.requests


@runs_npm
def test_no_settings_but_ours_count(registry, new_resolver, tmp_path, scratch_home, monkeypatch):
    with NpmRegistry() as other:
        settings = f"registry={other.base}\n@acme:registry={other.base}\nlegacy-peer-deps=true\n"
        for folder in (tmp_path, scratch_home):
            (folder / ".npmrc").write_text(settings)
            (folder / "package.json").write_text('{"workspaces": ["*"]}')
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        monkeypatch.setenv("npm_config_legacy_peer_deps", "true")
        registry.publish("@acme/peer", "1.0.0")
        registry.publish(
            "@acme/tool",
            "1.0.0",
            CLI | {".npmrc": settings},
            bin="cli.js",
            peerDependencies={"@acme/peer": "1"},
            publishConfig={"registry": other.base},
            scripts={"prepare": f"touch {tmp_path / 'ran'}"},
        )

        closure = seal(new_resolver(), "@acme/tool").closure

        assert set(layout(closure)) == {"@acme/peer", "@acme/tool"}
        assert not other.requests
        assert not (tmp_path / "ran").exists()


@runs_npm
def test_a_private_registry_behind_a_proxy(new_resolver, tmp_path, monkeypatch):
    authority = Authority(tmp_path)
    certificate = authority.issue("npm.corp.example")
    with NpmRegistry("s3cret", certificate) as private, Proxy() as proxy:
        private.base = "https://npm.corp.example"
        proxy.hosts["npm.corp.example"] = private.port
        private.publish_server("@acme/tool", "1.0.0", "private")
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(authority.bundle))
        monkeypatch.setenv("NPM_TOKEN", "s3cret")

        closure = seal(new_resolver(url=private.base, token_env="NPM_TOKEN"), "@acme/tool").closure

        assert set(layout(closure)) == {"@acme/tool", "@acme/tool-words"}
        assert [request.secret for request in private.requests] == ["s3cret"] * 4
        assert len(proxy.requests) == 4


@runs_npm
def test_npm_says_why_it_cannot_resolve(registry, new_resolver):
    registry.publish("tool", "1.0.0", dependencies={"absent": "1"})
    with pytest.raises(NotFoundError, match="needs absent@1, which is not in the registry"):
        seal(new_resolver(), "tool")

    for version in ("1.0.0", "2.0.0"):
        registry.publish("peer", version)
    registry.publish("tool", "2.0.0", peerDependencies={"peer": "1"})
    with pytest.raises(UnsealableError, match="peer dependencies that conflict"):
        seal(new_resolver(), "tool", "peer@2")


@runs_npm
def test_a_registry_that_hangs_fails_even_an_optional_package(registry, new_resolver, monkeypatch):
    registry.publish("tool", "1.0.0", CLI, bin="cli.js", optionalDependencies={"a": "1"})
    resolver, launch = new_resolver(), Launch("npm", ("tool",))
    version = resolver.current_version(launch)
    monkeypatch.setattr(http, "SILENCE_SECONDS", 0.2)
    registry.hanging = True

    with pytest.raises(UnreachableError, match="/a: did not answer in time"):
        resolver.resolve(launch, version)


def test_a_mirror_without_npm_says_so(registry, new_resolver, monkeypatch):
    registry.publish_server("tool", "1.0.0", "word")
    monkeypatch.setenv("PATH", "")

    with pytest.raises(UnsealableError, match="has no npm, which sealing needs"):
        seal(new_resolver(), "tool")


def test_an_own_lock_is_fetched_from_our_registry_without_dev_packages(registry, new_resolver):
    root = {"dependencies": {"a": "^1.0.0"}, "devDependencies": {"linter": "file:../linter"}}
    packages = {
        "": root,
        "node_modules/a": entry(registry.publish("a", "1.0.0", dependencies={"b": "npm:c@1"})),
        "node_modules/b": entry(registry.publish("c", "1.0.0", at=RECENTLY)),
        "node_modules/linter": {"resolved": "../linter", "link": True},
        "../linter": {"dev": True},
    }
    registry.publish("a", "1.1.0")

    closure = follow(new_resolver(CUTOFF), packages)

    assert versions(closure) == {"a": "a@1.0.0", "b": "c@1.0.0"}
    assert (closure.own_lock, closure.name) == ("server/package-lock.json", "")


@pytest.mark.parametrize(
    ("changes", "options", "error", "cause"),
    [
        ({}, {"manifest": {"dependencies": {"a": "^2"}}}, UnsealableError, "out of step .* a"),
        ({}, {"lockfileVersion": 1}, UnsealableError, "other than 2 or 3"),
        ({"version": "2.0.0"}, {}, UnsealableError, r"needs a@\^1.0.0"),
        ({"dependencies": {"b": "1"}}, {}, UnsealableError, "needs b@1"),
        ({"dependencies": {"b": "acme/b"}}, {}, UnsealableError, "b from a repository"),
        ({"resolved": "git+https://me:pw@git.example/a"}, {}, UnsealableError, "//git.example/a"),
        ({"resolved": "lib/a", "link": True}, {}, UnsealableError, "a from a repository"),
        ({"os": ["aix"]}, {}, UnsealableError, "none of the listed platforms"),
        ({"integrity": "sha512-AAAA"}, {}, VerificationError, "as its lock file has it"),
        ({"version": "1.9.0"}, {}, NotFoundError, "has no version 1.9.0"),
        ({"version": "1.1.0", "integrity": ""}, {}, NotFoundError, "cooldown"),
    ],
)
def test_a_faulty_own_lock_is_refused(registry, new_resolver, changes, options, error, cause):
    a = entry(registry.publish("a", "1.0.0"))
    registry.publish("a", "1.1.0", at=RECENTLY)
    a2 = entry(registry.publish("a", "2.0.0"))
    a = (a2 if changes.get("version") == "2.0.0" else a) | changes

    with pytest.raises(error, match=cause):
        follow(new_resolver(CUTOFF), {"node_modules/a": a}, **options)


def test_a_tarball_is_never_held_whole(registry, new_resolver, blobs):
    a, resolver = entry(registry.publish("a", "1.0.0", {"tool": large()})), new_resolver()
    small = entry(registry.publish("a", "1.1.0"))
    follow(resolver, {"node_modules/a": small})  # A first one loads libraries.
    with never_held_whole():
        (package,) = follow(resolver, {"node_modules/a": a}).packages

    assert package.has_native_code
    assert blobs[package.artifacts[0].sha256].data == registry.files["a/-/a-1.0.0.tgz"]


@pytest.mark.parametrize("path", ["node_modules/../../b", "/node_modules/b", "node_modules/a/lib"])
def test_a_lock_path_outside_node_modules_is_refused(registry, new_resolver, path):
    a = entry(registry.publish("a", "1.0.0"))

    with pytest.raises(RefusedError, match="outside node_modules"):
        follow(new_resolver(), {"node_modules/a": a, path: a})


@pytest.mark.parametrize(
    ("name", "script", "files", "is_needed"),
    [
        ("a", "node download.js", {}, True),
        ("a", "", {"binding.gyp": ""}, True),
        ("a", "echo hi && make", {}, True),
        ("a", "node-gyp-build", {"binding.gyp": ""}, True),
        ("a", "node install.js", {}, True),
        ("a", "echo 'Thank you!'", {}, False),
        ("a", "node-gyp-build", {"prebuilds/linux-x64/a.node": ""}, False),
        ("esbuild", "node install.js", {}, False),
    ],
)
def test_install_scripts_are_read_from_the_tarball(
    registry, new_resolver, name, script, files, is_needed
):
    listed = registry.publish(name, "1.0.0", files, scripts={"install": script})
    del listed["scripts"]
    packages = {"": {"dependencies": {name: "1"}}, f"node_modules/{name}": entry(listed)}

    if is_needed:
        with pytest.raises(UnsealableError, match="needs its install script"):
            follow(new_resolver(), packages)
    else:
        assert follow(new_resolver(), packages).packages[0].has_install_script


def test_a_package_for_one_system_narrows_the_closure(registry, new_resolver):
    listed = registry.publish("a", "1.0.0", os="darwin")
    del listed["os"]

    closure = follow(new_resolver(), {"node_modules/a": entry(listed)})

    assert (closure.platforms, closure.packages[0].platforms) == (("darwin-arm64",), ())


@pytest.mark.parametrize(
    ("files", "with_hash", "error", "cause"),
    [
        ({"package/x": ""}, False, VerificationError, "does not match its stated sha512"),
        ({"package/../../x": ""}, True, RefusedError, "climbs out"),
        ({"package/package.json": {"name": "b"}}, True, VerificationError, "tarball of 'b'"),
    ],
)
def test_a_bad_tarball_is_not_stored(registry, new_resolver, blobs, files, with_hash, error, cause):
    listed = registry.publish("a", "1.0.0")
    registry.replace_tarball("a", "1.0.0", tarball(files), with_hash=with_hash)

    with pytest.raises(error, match=cause):
        follow(new_resolver(), {"node_modules/a": entry(listed)})
    assert not blobs


def test_a_tarball_on_another_host_is_not_requested(registry, new_resolver):
    listed = registry.publish("a", "1.0.0")
    with NpmRegistry() as other:
        listed["dist"] = other.publish("a", "1.0.0")["dist"]

        with pytest.raises(RefusedError, match="is not allowed"):
            follow(new_resolver(), {"node_modules/a": entry(listed)})
        assert not other.requests


@pytest.mark.parametrize("limit", ["CLOSURE_PACKAGES", "CLOSURE_BYTES", "ARTIFACT_BYTES"])
def test_a_closure_past_a_limit_is_refused(registry, new_resolver, monkeypatch, limit):
    packages = {
        "node_modules/a": entry(registry.publish("a", "1.0.0", dependencies={"b": "1"})),
        "node_modules/b": entry(registry.publish("b", "1.0.0")),
    }
    monkeypatch.setattr(limits, limit, 1)

    with pytest.raises(LimitError, match=r"than 1 (packages|bytes)"):
        follow(new_resolver(), packages)


def test_a_tarball_is_read_as_npm_unpacks_it():
    data = tarball({"any/./lib/a.js": "first", "any/lib/a.js": "last", "stray": ""})

    assert read_artifact("npm", File(data), "a") == {"lib/a.js": File(b"last")}


@pytest.mark.parametrize(
    "member", [("package/a", LINK), ("package/C:/a", PLAIN), ("/package/a", PLAIN)]
)
def test_a_tarball_cannot_leave_its_folder(member):
    with pytest.raises(RefusedError):
        read_artifact("npm", File(tarball_of(member)), "a")


def _ask_relay(folder, answer, url=""):
    """Run a tool that fetches a URL, ignores a failure and then waits."""
    script = (
        "import contextlib, sys, time, urllib.request\n"
        "with contextlib.suppress(OSError): urllib.request.urlopen(sys.argv[1])\n"
        "time.sleep(600)"
    )
    with relay.Relay("tool", answer) as running:
        running.run([sys.executable, "-S", "-c", script, url or running.url], folder, {})


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_relay_refuses_another_address_and_ends_the_tool(registry, tmp_path, scheme):
    with pytest.raises(UnsealableError, match="depends on a URL"):
        _ask_relay(tmp_path, None, f"{scheme}://127.0.0.1:{registry.port}/a.tgz")
    assert not registry.requests


@pytest.mark.slow
def test_the_relay_hides_no_error_and_waits_for_no_tool(tmp_path, monkeypatch):
    with pytest.raises(ZeroDivisionError):
        _ask_relay(tmp_path, lambda *_: 1 / 0)

    monkeypatch.setattr(relay, "TOOL_SECONDS", 0.2)
    with pytest.raises(UnreachableError, match="was not resolved within"):
        _ask_relay(tmp_path, lambda *_: relay.Answer(File(b"{}")))
