"""Sealing Python launches: real uv, against an index on loopback."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from azem_core import limits
from azem_core.errors import (
    InvalidError,
    LimitError,
    NotFoundError,
    RefusedError,
    UnreachableError,
    VerificationError,
)
from azem_core.net import http
from azem_core.sealing.model import Launch, UnsealableError
from azem_core.sealing.wheels import Target, wheels_for
from azem_core.sources.access import Access, AccessRules, Credential
from azem_core.sources.cache import SourceCache
from azem_core.sources.downloads import Downloads
from azem_core.sources.work import HostLimiter
from azem_core.trees import File
from azem_mirror.intake.sealing.python import PythonResolver
from azem_mirror.intake.sealing.python_wheel import read_wheel
from azem_mirror.intake.sealing.resolver import Sealing
from azem_mirror.schemas.settings import Seal
from tests.support.memory import large, never_held_whole
from tests.support.python_index import UV_FOLDER, PythonIndex, path_with_uv

NOW = datetime.now(UTC)
YESTERDAY = NOW - timedelta(days=1)
TOOL = {"tool": "tool:main"}
slow = pytest.mark.slow


@pytest.fixture
def index():
    with PythonIndex() as server:
        yield server


@pytest.fixture
def blobs():
    return []


@pytest.fixture
def resolver(index, blobs, tmp_path, monkeypatch):
    """Make the resolver of one sync."""
    monkeypatch.setenv("PATH", path_with_uv())
    caches = []

    def make(before=None, platforms=("linux-x64",), pythons=("3.12",)):
        credentials = (Credential(index.base, "INDEX_TOKEN"),) if index.password else ()
        access = Access((f"127.0.0.1:{index.port}",), credentials=credentials)
        limiter = HostLimiter(60, 4)
        caches.append(SourceCache(tmp_path / f"cache{len(caches)}", limiter))
        downloads = Downloads(AccessRules(access, None), limiter, caches[-1])
        seal = Seal(python_index=index.index_url, platforms=platforms, pythons=pythons)
        return PythonResolver(Sealing(seal, downloads, before, blobs.append))

    yield make
    for cache in caches:
        cache.close()


def uvx(*requirements, **options):
    return Launch("pypi", requirements or ("tool",), **options)


def pins(closure):
    return [f"{package.name}=={package.version}" for package in closure.packages]


def filenames(closure, platform, python):
    return [wheel.filename for wheel in wheels_for(closure, platform, python)]


@pytest.mark.parametrize("pages", ["json", "html"])
def test_the_current_version_is_chosen_from_one_page(index, resolver, pages):
    index.pages = pages
    for version in ("1.0", "1.9", "1.10", "2.0rc1"):
        index.publish("My.Tool", version)
    index.publish("My.Tool", "1.11")["yanked"] = "broken"
    index.publish("My.Tool", "1.12", python=">=3.13")
    current = resolver().current_version
    asked = ["My_Tool", "my-tool[x]<1.10", "my-tool>=2.0a1", "my-tool>1.12", "my-tool==1.11"]
    assert [current(uvx(one)) for one in asked] == ["1.10", "1.9", "2.0rc1", "2.0rc1", "1.11"]
    assert [request.path for request in index.requests] == ["/simple/my-tool/"]
    with pytest.raises(NotFoundError, match="matches no version"):
        current(uvx("my-tool>3"))


def test_the_cooldown_holds_back_a_version_and_needs_upload_times(index, resolver):
    index.publish("tool", "1.0")
    index.publish("tool", "2.0", time=NOW)
    assert resolver(YESTERDAY).current_version(uvx()) == "1.0"
    with pytest.raises(NotFoundError, match="cooldown"):
        resolver(YESTERDAY).current_version(uvx("tool==2.0"))
    index.pages = "html"
    with pytest.raises(RefusedError, match="no upload times"):
        resolver(YESTERDAY).current_version(uvx())


@slow
def test_both_page_formats_give_the_same_closure_with_a_token(index, resolver, blobs, monkeypatch):
    index.password = "index-secret"
    monkeypatch.setenv("INDEX_TOKEN", index.password)
    index.publish_server("tool", "1.0", "approved")
    first = resolver().resolve(uvx(), "1.0")
    index.pages = "html"
    assert resolver().resolve(uvx(), "1.0") == first
    assert (pins(first.closure), first.program) == (["tool==1.0", "tool-word==1.0"], "tool")
    stored = {file.sha256 for file in blobs}
    assert stored == {wheel.sha256 for wheel in wheels_for(first.closure, "linux-x64", "3.12")}


@slow
def test_relative_links_start_from_where_a_page_has_moved(index, resolver):
    index.pages = "html"
    index.publish("tool", "1.0", scripts=TOOL)
    index.index_url, index.redirects = index.url("a/b/c"), {"/a/b/c/": index.url("simple/")}
    assert pins(resolver().resolve(uvx(), "1.0").closure) == ["tool==1.0"]


@slow
def test_only_the_wheels_of_the_targets_are_kept(index, resolver):
    requires = ["fast", "colour; os_name == 'nt'", "old; python_version < '3.12'"]
    requires += ["extra; extra == 'more'", "unpublished; sys_platform == 'darwin'"]
    index.publish("tool", "1.0", requires=requires, python=">=3.11,<3.13", scripts=TOOL)
    for name in ("colour", "old", "extra", "plugin"):
        index.publish(name, "1.0")
    linux = "manylinux_2_17_x86_64"
    for platform in (linux, "manylinux_2_28_x86_64", "musllinux_1_2_x86_64", "win_amd64"):
        index.publish("fast", "1.0", {"fast.so": b"\x7fELF"}, tag=f"cp39-abi3-{platform}")
    sync = resolver(platforms=("win32-x64", "linux-x64"), pythons=("3.10", "3.11", "3.12", "3.13"))
    closure = sync.resolve(uvx("tool[more]", "plugin"), "1.0").closure
    assert closure.pythons == ("3.11", "3.12")
    common = [f"{name}-1.0-py3-none-any.whl" for name in ("extra", "plugin", "tool")]
    assert set(filenames(closure, "linux-x64", "3.12")) == {
        *common,
        f"fast-1.0-cp39-abi3-{linux}.whl",
    }
    assert set(filenames(closure, "win32-x64", "3.11")) == {
        *common,
        "colour-1.0-py3-none-any.whl",
        "old-1.0-py3-none-any.whl",
        "fast-1.0-cp39-abi3-win_amd64.whl",
    }
    (fast,) = (package for package in closure.packages if package.has_native_code)
    assert len(fast.artifacts) == 2
    with pytest.raises(NotFoundError, match="is not sealed for"):
        wheels_for(closure, "darwin-arm64", "3.12")


@slow
def test_pythons_that_the_command_or_a_dependency_excludes_are_left_out(index, resolver):
    index.publish("tool", "1.0", requires=["new"], scripts=TOOL)
    index.publish("new", "1.0", python=">=3.12")
    sync = resolver(pythons=("3.11", "3.12", "3.13"))
    assert sync.resolve(uvx(python="<3.13"), "1.0").closure.pythons == ("3.12",)
    with pytest.raises(UnsealableError, match="none of the pythons"):
        sync.resolve(uvx(python="==3.9.*"), "1.0")


@slow
def test_a_young_dependency_is_not_chosen_and_never_unseals_a_launch(index, resolver):
    index.publish("tool", "1.0", requires=["part"], scripts=TOOL)
    index.publish("tool", "2.0", requires=["part>=2"], scripts=TOOL)
    index.publish("tool", "3.0", requires=["late"], scripts=TOOL)
    index.publish("part", "1.0")
    index.publish("part", "2.0", time=NOW)
    index.publish_source("late", "1.0")
    index.publish("late", "1.0", time=NOW)
    assert pins(resolver(YESTERDAY).resolve(uvx(), "1.0").closure) == ["part==1.0", "tool==1.0"]
    for version in ("2.0", "3.0"):
        with pytest.raises((InvalidError, NotFoundError)):
            resolver(YESTERDAY).resolve(uvx(), version)


@slow
@pytest.mark.parametrize(
    ("requirement", "cause"),
    [
        ("source", r"needs source, which has no wheel for Python 3\.12 on linux-x64"),
        ("windows>=1", r"needs windows, which has no wheel for Python 3\.12 on linux-x64"),
        ("mixed", r"needs mixed, which has no wheel for Python 3\.12 on linux-x64"),
        ("part @ {base}/files/part-1.0-py3-none-any.whl", "takes part from a URL"),
        ("part @ git+{base}/part.git", "takes part from a URL"),
        ("part @ {folder}", "takes part from a URL"),
    ],
)
def test_what_cannot_be_sealed_says_why(index, resolver, blobs, tmp_path, requirement, cause):
    (tmp_path / "part").mkdir()
    (tmp_path / "part/setup.py").write_text(f"open({str(tmp_path / 'built')!r}, 'w')")
    requirement = requirement.format(base=index.base, folder=(tmp_path / "part").as_uri())
    index.publish("tool", "1.0", requires=[requirement], scripts=TOOL)
    for name in ("source", "mixed"):
        index.publish_source(name, "1.0")
        index.publish_source(name, "2.0")
    for name in ("windows", "mixed"):
        index.publish(name, "1.0", tag="py3-none-win_amd64")
    with pytest.raises(UnsealableError, match=cause):
        resolver().resolve(uvx(), "1.0")
    assert not blobs
    assert not (tmp_path / "built").exists()
    assert not [one for one in index.requests if "part" in one.path or ".tar.gz" in one.path]


@slow
def test_the_console_script_must_exist(index, resolver):
    index.publish("tool", "1.0", scripts={"serve": "tool:main"})
    assert resolver().resolve(uvx(program="serve"), "1.0").program == "serve"
    with pytest.raises(UnsealableError, match="no console script named tool"):
        resolver().resolve(uvx(), "1.0")


@slow
@pytest.mark.parametrize("pages", ["json", "html"])
@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"hashes": {"sha256": "0" * 64}}, VerificationError, "does not match"),
        ({"hashes": {}}, VerificationError, "no hash"),
        ({"url": "{other}/part-1.0-py3-none-any.whl"}, RefusedError, "is not allowed"),
        ({"url": "{folder}/part-1.0-py3-none-any.whl"}, RefusedError, "local path"),
    ],
)
def test_a_bad_file_fails_the_entry(index, resolver, tmp_path, pages, change, error, cause):
    index.pages = pages
    index.publish("tool", "1.0", requires=["part"], scripts=TOOL)
    record = index.publish("part", "1.0")
    with PythonIndex() as other:
        record |= change
        record["url"] = record["url"].format(other=other.base, folder=tmp_path.as_uri())
        with pytest.raises(error, match=cause):
            resolver().resolve(uvx(), "1.0")
        assert not other.requests


@slow
def test_a_wheel_is_never_held_whole(index, resolver, blobs):
    index.pages = "html"  # With no metadata file, uv too is sent the wheel.
    record = index.publish("tool", "1.0", {"tool.py": "", "data": large()}, scripts=TOOL)
    index.publish("tool", "0.9", scripts=TOOL)
    sealing = resolver()
    sealing.resolve(uvx(), "0.9")  # A first one loads libraries.
    with never_held_whole():
        (package,) = sealing.resolve(uvx(), "1.0").closure.packages

    assert package.has_native_code
    assert blobs[-1].data == index.files[record["filename"]]


@slow
def test_a_wheel_that_escapes_its_folder_fails_the_entry(index, resolver, blobs):
    index.publish("tool", "1.0", {"../outside.py": ""}, scripts=TOOL)
    with pytest.raises((InvalidError, RefusedError), match="outside"):
        resolver().resolve(uvx(), "1.0")
    assert not blobs


@slow
@pytest.mark.parametrize("limit", ["CLOSURE_PACKAGES", "CLOSURE_BYTES", "ARTIFACT_BYTES"])
def test_a_closure_past_a_limit_fails_the_entry(index, resolver, monkeypatch, limit):
    index.publish_server("tool", "1.0", "word")
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(LimitError):
        resolver().resolve(uvx(), "1.0")


@slow
def test_an_index_that_hangs_under_uv_fails_the_entry(index, resolver, monkeypatch):
    index.publish_server("tool", "1.0", "word")
    sync = resolver()
    sync.current_version(uvx())
    monkeypatch.setattr(http, "SILENCE_SECONDS", 0.3)
    index.hanging = True
    with pytest.raises(UnreachableError, match="in time"):
        sync.resolve(uvx(), "1.0")


@slow
def test_a_promised_metadata_file_may_be_missing(index, resolver):
    record = index.publish_server("tool", "1.0", "word")
    del index.files[f"{record['filename']}.metadata"]
    assert pins(resolver().resolve(uvx(), "1.0").closure) == ["tool==1.0", "tool-word==1.0"]


@slow
def test_resolving_without_metadata_files_stops_at_the_limit(index, resolver, monkeypatch):
    index.pages = "html"
    index.publish_server("tool", "1.0", "word")
    monkeypatch.setattr(limits, "CLOSURE_BYTES", 1)
    with pytest.raises(LimitError, match="wheels to resolve"):
        resolver().resolve(uvx(), "1.0")


@slow
def test_no_setting_of_the_mirrors_user_chooses_the_index(index, resolver, monkeypatch, tmp_path):
    index.publish_server("tool", "1.0", "word")
    with PythonIndex() as other:
        other.publish_server("tool", "1.0", "other")
        (tmp_path / "uv.toml").write_text(f'[[index]]\nurl = "{other.index_url}"')
        monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
        monkeypatch.setenv("UV_INDEX", other.index_url)
        assert len(resolver().resolve(uvx(), "1.0").closure.packages) == 2
        assert not other.requests


def test_a_mirror_without_uv_says_so(index, resolver, monkeypatch, tmp_path):
    index.publish("tool", "1.0")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UnsealableError, match="has no uv"):
        resolver().resolve(uvx(), "1.0")


@slow
def test_a_lock_that_uv_wrote_is_followed_on_the_operators_index(index, resolver, tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "server"\nversion = "1"\nrequires-python = ">=3.11"\n'
        'dependencies = ["part[more]", "colour; sys_platform == \'win32\'"]\n'
        '[dependency-groups]\ndev = ["tester"]\n'
    )
    with PythonIndex() as authors:
        for server in (authors, index):
            server.publish("part", "1.0", requires=["extra; extra == 'more'"])
            server.publish("part", "2.0", requires=["extra; extra == 'more'"], python=">=3.12")
            for name in ("colour", "tester", "extra"):
                server.publish(name, "1.0")
        command = [UV_FOLDER / "uv", "lock", "--no-config", "--no-cache", "-p", sys.executable]
        command += ["--default-index", authors.index_url]
        subprocess.run(command, cwd=tmp_path, env={"HOME": str(tmp_path)}, check=True)
        authors.requests.clear()
        index.publish("extra", "2.0")
        sync = resolver(platforms=("linux-x64", "win32-x64"), pythons=("3.10", "3.11", "3.12"))
        files = {"uv.lock": File((tmp_path / "uv.lock").read_bytes())}
        closure = sync.follow_lock(files, "uv.lock")
        assert not authors.requests
    assert pins(closure) == ["colour==1.0", "extra==1.0", "part==1.0", "part==2.0"]
    assert (closure.own_lock, closure.pythons) == ("uv.lock", ("3.11", "3.12"))
    assert filenames(closure, "linux-x64", "3.12") == [
        "extra-1.0-py3-none-any.whl",
        "part-2.0-py3-none-any.whl",
    ]


@pytest.mark.parametrize(
    ("old", "new", "error", "cause"),
    [
        ("sha256:", "sha256:0", VerificationError, "another in the index"),
        ("sha256:", "md5:", VerificationError, "no hash"),
        ("registry =", "git =", UnsealableError, "takes part from a URL"),
        ("none-any", "none-win32", UnsealableError, "needs part, which has no wheel"),
        ('"1.0"', '"1.1"', NotFoundError, "is not in the Python index"),
        ('"1.0"', '"one"', InvalidError, "malformed name or version"),
        ('"part" }', '"other" }', InvalidError, "does not lock exactly one"),
        ('"part" }', '"part", marker = "?" }', InvalidError, "cannot be evaluated"),
        ("version = 1\n", "version = 2\n", UnsealableError, "has format 2"),
        ("[[package]]", "[package]", InvalidError, "not valid TOML"),
    ],
)
def test_a_lock_that_cannot_be_followed(index, resolver, old, new, error, cause):
    record = index.publish("part", "1.0")
    text = f"""version = 1
        [[package]]
        name = "server"
        source = {{ virtual = "." }}
        dependencies = [{{ name = "part" }}]
        [[package]]
        name = "part"
        version = "1.0"
        source = {{ registry = "{index.index_url}" }}
        wheels = [{{ url = "{record["url"]}", hash = "sha256:{record["hashes"]["sha256"]}" }}]
    """
    with pytest.raises(error, match=cause):
        resolver().follow_lock({"uv.lock": File(text.replace(old, new).encode())}, "uv.lock")


def test_a_wheel_says_its_licence_and_what_runs_at_start(index):
    def read(*headers, files=None):
        filename = index.publish("a", "1", files, headers=headers)["filename"]
        return read_wheel(filename, File(index.files[filename]))

    classifier = "Classifier: License :: OSI Approved :: "
    bsd = {"a-1.dist-info/LICENSE": "Redistribution and use in source and binary forms"}
    assert read("License-Expression: mit or 0bsd", "License: GPL").license == "MIT OR 0BSD"
    assert read("License: Apache 2.0").license == "Apache-2.0"
    assert read("License: UNKNOWN", f"{classifier}MIT License").license == "MIT"
    assert read("License: BSD", f"{classifier}BSD License", files=bsd).license == "BSD-2-Clause"
    assert read(f"{classifier}BSD License").license == "BSD License"
    assert read("License: Ours alone", f"{classifier}MIT License").license == "Ours alone"
    assert read().license == ""
    assert read(files={"a.pth": "lib\nimport a"}).runs_at_start
    assert read(files={"a-1.data/purelib/sitecustomize.py": ""}).runs_at_start
    assert not read(files={"a.pth": "lib", "a/model.pth": "import a"}).runs_at_start


def test_a_target_takes_the_wheel_for_its_python_and_the_oldest_system():
    tags = ["py3-none-any", "cp313-cp313t-macosx_11_0_arm64", "cp312-cp312-macosx_14_0_arm64"]
    tags += ["cp312-cp312-macosx_11_0_arm64", "cp312-cp312-macosx_10_9_universal2"]
    wheels = [f"a-1-{tag}.whl" for tag in tags]
    assert Target("darwin-arm64", "3.12").best_wheel(wheels) == wheels[3]
    assert Target("darwin-x64", "3.12").best_wheel(wheels) == wheels[4]
    assert Target("darwin-arm64", "3.13").best_wheel(wheels) == wheels[0]
    assert Target("linux-x64", "3.12").best_wheel(wheels[1:]) is None
