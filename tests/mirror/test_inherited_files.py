"""Git gets none of the files that the mirror was handed, as its listener is outside Linux."""

import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.mirror import RunningMirror

pytestmark = pytest.mark.slow

DESCRIPTOR = 200  # Above those that a shell opens for itself.


class HandedAFile(RunningMirror):
    def _spawn(self, command, *args):
        program = [sys.executable, "-m", "azem_mirror", command, *args]
        with (self.folder / f"{command}.log").open("w") as log:
            return subprocess.Popen(
                program, env=self.env, stdout=log, stderr=log, pass_fds=[self.descriptor]
            )


def test_git_inherits_none_of_the_servers_files(tmp_path, acme):
    with (tmp_path / "held").open("w") as held:
        descriptor = fcntl.fcntl(held, fcntl.F_DUPFD_CLOEXEC, DESCRIPTOR)
    git, seen = tmp_path / "bin/git", tmp_path / "seen"
    git.parent.mkdir()
    git.write_text(
        "#!/bin/sh\n"
        f"if [ -e /dev/fd/{descriptor} ]; then echo open; else echo closed; fi >> '{seen}'\n"
        f"exec '{shutil.which('git')}' \"$@\"\n"
    )
    git.chmod(0o755)
    mirror = HandedAFile(tmp_path, {"PATH": f"{git.parent}:{os.environ['PATH']}"}, ())
    mirror.descriptor = descriptor
    try:
        mirror.start_server()
        mirror.cli("add", acme.root, "--review", "all")
        with mirror.http() as http:
            assert http.get("/git/acme.git/info/refs?service=git-upload-pack").status_code == 200
    finally:
        mirror.stop()
        os.close(descriptor)
    assert set(seen.read_text().split()) == {"closed"}
