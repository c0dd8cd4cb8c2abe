import gc
import os
import re
import sys
from collections import Counter
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

from tests.support import folders, shared_servers
from tests.support.builder import MarketplaceBuilder
from tests.support.forkserver import launcher
from tests.support.mirror import running_mirror

_OUTSIDE_SETTINGS = ("AZEM_", "CODEX_", "CLAUDE_", "COPILOT_", "CURSOR_", "GIT_", "SSH_", "XDG_")
# These test start-up, signals or orphans, so their mirrors and services are new interpreters.
_NEVER_FORKED = {
    Path(__file__).parent / name
    for name in (
        "agent/service/test_session.py",
        "agent/service/test_unattended.py",
        "mirror/test_cluster.py",
        "mirror/test_queues.py",
        "mirror/test_serve.py",
    )
}
# These write, copy and remove thousands of files, so their folders are in memory.
_MANY_FILES = {
    Path(__file__).parent / name
    for name in (
        "agent/clients/test_claude_corpus.py",
        "agent/clients/test_delivery.py",
        "agent/clients/test_killed_delivery.py",
        "agent/test_interruptions.py",
        "agent/test_model.py",
        "end_to_end/test_corpus.py",
    )
}
# Few tests that take long. Started last, they would leave the other workers idle.
_STARTED_FIRST = {
    Path(__file__).parent / name
    for name in (
        "agent/clients/test_claude_corpus.py",
        "agent/clients/test_killed_delivery.py",
        "agent/test_model.py",
        "end_to_end/test_bundle.py",
        "end_to_end/test_distribution.py",
        "mirror/test_cluster.py",
        "properties/test_limits.py",
        "soak/test_campaign.py",
        "windows/test_journeys.py",
    )
}


def pytest_configure():
    # Without cached bytecode, every worker and every process that a test starts compiles again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from all that is imported, which lasts for the whole run."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(10_000)  # At the usual 700, collecting takes a twentieth of a test's time.
        gc.enable()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Order the files for the workers: the long ones, and then those with the most tests."""
    if hasattr(config, "workerinput"):
        sizes = Counter(test.path for test in items)
        items.sort(key=lambda test: (test.path not in _STARTED_FIRST, -sizes[test.path]))


@pytest.fixture(scope="session", autouse=True)
def no_managed_file(tmp_path_factory):
    """No test may enrol with the mirror that manages this machine, whatever its fixture's scope."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AZEM_MANAGED_FILE", str(tmp_path_factory.mktemp("etc") / "absent.toml"))
        yield


def _needs_s3(test):
    """`new_place` can make a store on S3, which only its slow tests ask for."""
    fixtures = test.fixturenames
    return "s3" in fixtures or ("new_place" in fixtures and test.get_closest_marker("slow"))


@pytest.fixture(scope="session", autouse=True)
def servers_of_the_session(request):
    """Let S3's 15 s of warm-up pass while earlier tests run, and stop both servers at the end."""
    with shared_servers.running:
        if any(map(_needs_s3, request.session.items)):
            # If it is not installed, the tests that need it say so.
            with suppress(pytest.skip.Exception, pytest.fail.Exception):
                shared_servers.start_s3()
        yield


@pytest.fixture(scope="session", autouse=True)
def fork_servers():
    assert all(map(Path.exists, _NEVER_FORKED | _MANY_FILES)), "a file named above has moved"
    with launcher.forking():
        yield


@pytest.fixture(scope="module", autouse=True)
def fresh_processes(request):
    with launcher.fresh() if request.path in _NEVER_FORKED else nullcontext():
        yield


@pytest.fixture(scope="session")
def postgres():
    return shared_servers.postgres()


@pytest.fixture(scope="session")
def s3():
    return shared_servers.s3()


@pytest.fixture(scope="module")
def module_mirror(tmp_path_factory):
    """A mirror that only the tests of one file share."""
    with running_mirror(tmp_path_factory.mktemp("mirror")) as running:
        yield running


@pytest.fixture
def own_mirror(module_mirror):
    """The file's mirror, with no marketplace."""
    yield module_mirror
    module_mirror.remove_marketplaces()


@pytest.fixture(scope="module")
def parent_folder(request, tmp_path_factory):
    on_disk = tmp_path_factory.getbasetemp()
    choose = folders.in_memory if request.path in _MANY_FILES else nullcontext
    with choose(on_disk) as folder:
        yield Path(folder)


@pytest.fixture
def tmp_path(request, parent_folder):
    return folders.new_folder(parent_folder, re.sub(r"\W", "_", request.node.name)[:26])


@pytest.fixture(autouse=True)
def scratch_home(parent_folder, monkeypatch):
    """Keep every test away from the developer's own home, git settings and proxies."""
    for name in list(os.environ):
        is_outside = name.startswith(_OUTSIDE_SETTINGS) or name.lower().endswith("_proxy")
        if is_outside and name not in ("AZEM_CORPUS", "AZEM_MANAGED_FILE"):
            monkeypatch.delenv(name)
    home = folders.new_folder(parent_folder, "home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def acme(tmp_path):
    """An empty marketplace named acme."""
    return MarketplaceBuilder(tmp_path / "acme")
