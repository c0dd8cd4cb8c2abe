"""A publication always gives one commit, and what a released version served keeps its bytes."""

import hashlib
from types import SimpleNamespace

from azem_core.dialects import copilot, cursor
from azem_core.package import build_package, write_zip
from azem_core.protocol import PublishedCatalog, PublishedPlugin, PublishedRelease, Zip
from azem_core.trees import File, FolderTree
from azem_mirror.publish.git_remote.repository import repository_files, write_repository
from tests.support.builder import Script, git, write

RELEASED_COMMIT = "e3a2ac4a37595f2f0a2e762e716602d00c8662ab"  # What 0.1.0 makes of PLUGINS.
ADDED = (copilot.CATALOG, cursor.CATALOG, cursor.MANIFEST)

SCHEMA = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
PLUGINS = {
    "claude": {
        ".claude-plugin/plugin.json": '{"name": "claude", "agents": "./crew"}',
        "crew/a.md": "Review.",
        "run.sh": Script("#!/bin/sh\n"),
        ".gitattributes": "* -text",
    },
    "codex": {
        ".codex-plugin/plugin.json": '{"name": "codex", "mcpServers": {"a": {"command": "a"}}}',
        ".omp-plugin/plugin.json": '{"name": "codex", "dependencies": ["claude"]}',
    },
    "odd": {"plugin.json": '{"name": "odd"}', "GIT~1/a": ""},
    "portable": {"plugin.json": f'{{"$schema": "{SCHEMA}", "name": "p"}}', "mcp.json": "{}"},
}


def test_a_publication_only_adds_to_the_commit_that_was_released(tmp_path, monkeypatch):
    zips, plugins = {}, []
    for name, files in PLUGINS.items():
        package = build_package(FolderTree(write(tmp_path / name, files)))
        data = write_zip(package.files)
        stored = Zip(hashlib.sha256(data).hexdigest(), len(data))
        zips[stored.sha256] = File(data)
        needs = ("claude@acme", "far@other") if name == "codex" else ()
        release = PublishedRelease("1.0.0", package.digest, 1, stored, "Café", needs)
        plugins.append(PublishedPlugin(name, (release,)))
    catalog = PublishedCatalog(name="acme", plugins=tuple(plugins), renames={"old": "codex"})
    files = repository_files(
        SimpleNamespace(blobs=SimpleNamespace(load=zips.get)), catalog, {"other"}
    )
    files = [(path, file) for path, file in files if not path.endswith(ADDED)]
    files = [(path, file) for path, file in files if path != ".gitattributes"]  # Added too.
    with monkeypatch.context() as inherited:
        for name in ("GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_NAMESPACE"):
            inherited.setenv(name, str(tmp_path / "elsewhere"))
        write_repository(tmp_path / "served", files, "Publish the approved plugins of acme\n")
    assert git(tmp_path / "served", "rev-parse", "HEAD") == RELEASED_COMMIT
