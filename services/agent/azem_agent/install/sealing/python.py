"""Has uv install a closure's wheels in a new environment: offline, with no config and no builds."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from azem_agent.home import disk
from azem_agent.home.paths import Home
from azem_agent.install.sealing import artifacts
from azem_agent.installed.sealed import FOLDER
from azem_core.errors import AzemError, InvalidError, RefusedError
from azem_core.sealing.artifacts import read_artifact
from azem_core.sealing.lock import Artifact
from azem_core.system.commands import find_program
from azem_core.system.packages import SITE_PACKAGES, environment_program
from azem_core.system.processes import process_tree
from azem_core.trees.paths import check_file_path

ENVIRONMENT = ".venv"

_SECONDS = 600
_ISOLATED = ("--offline", "--no-config", "--no-cache", "--no-python-downloads", "--color=never")
# Write no bytecode, and read only the folder's own, whatever PYTHONPYCACHEPREFIX says.
_PYTHON_OPTIONS = ("-B", "-X", "pycache_prefix=")
_SETTINGS = ("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_PREFIX", "AZEM_")
_KEPT_SETTINGS = ("UV_PYTHON_INSTALL_DIR",)  # Where the user keeps uv's Pythons.


class Python(NamedTuple):
    path: str
    version: str  # Such as `3.12`.


def find_uv() -> str | None:
    found = find_program("uv")
    return found and str(Path(found).absolute())


def find_python(uv: str, versions: Sequence[str], scratch: Path) -> Python | None:
    """Find the newest of these versions that is installed, outside any virtual environment."""
    numbered = (version for version in versions if version.replace(".", "", 1).isdecimal())
    for version in sorted(numbered, key=lambda text: [*map(int, text.split("."))], reverse=True):
        find = [uv, "python", "find", *_ISOLATED, "--no-project", "--system", f"cpython@{version}"]
        found = _run(find, scratch)
        if found.returncode == 0:
            path = Path(os.fsdecode(found.stdout).strip())
            # An upgrade of the system may lead `python3` to another version.
            return Python(str(path if version in path.name else path.resolve()), version)
    return None


def install(
    home: Home, uv: str, python: Python, wheels: Sequence[Artifact], folder: Path, scratch: Path
) -> None:
    """Make an environment in `folder`, which can be moved afterwards."""
    disk.make_folder(scratch / "wheels")
    for wheel in wheels:
        if not wheel.filename.endswith(".whl") or not _is_plain_name(wheel.filename):
            raise RefusedError(wheel.filename, "is no wheel's name", "Tell the mirror's operator.")
        archive = artifacts.read(home, wheel)
        read_artifact("pypi", archive, wheel.filename)  # Refuses links and paths that escape.
        disk.create_file(scratch / "wheels" / wheel.filename, archive.chunks())
    listed = "".join(f"./wheels/{wheel.filename}\n" for wheel in wheels)
    disk.create_file(scratch / "wheels.txt", listed.encode())
    environment = str(folder / ENVIRONMENT)
    create = ["venv", "--no-project", "--relocatable", "--python", python.path, environment]
    fill = ["pip", "install", "--no-index", "--no-deps", "--no-build", "--link-mode=copy"]
    for arguments in (create, [*fill, "--python", environment, "-r", "wheels.txt"]):
        ended = _run([uv, *arguments, *_ISOLATED], scratch)
        if ended.returncode:
            said = " ".join(ended.stderr.decode(errors="replace").split())[-400:]
            cause = f"could not install the sealed wheels: {said}"
            raise AzemError("uv", cause, "Correct that or upgrade uv, and try again.")


def compile_bytecode(python: Python, folder: Path, scratch: Path) -> None:
    """Compile from outside the environment, whose `.pth` files would run otherwise.

    A file that does not compile fails only the import of it, as it would anywhere.
    """
    options = ["-qq", "-f", "-j0", "--invalidation-mode=checked-hash"]
    _run([python.path, "-I", "-S", "-m", "compileall", *options, str(folder)], scratch)


def interpreter(below: str) -> tuple[str, ...]:
    """Start the Python of the environment that is at this path of a sealed folder."""
    return f"{FOLDER}/{_script(below, 'python')}", *_PYTHON_OPTIONS


def command(folder: Path, below: str, program: str) -> tuple[str, ...]:
    """Start one of the environment's programs. Empty if it has none of this name."""
    if program in ("python", "python3"):
        return interpreter(below)
    path = _script(below, program)
    if not _is_plain_name(program) or not (folder / path).is_file():
        return ()
    with (folder / path).open("rb") as file:
        start = file.readline(256) + file.readline(256)
    is_script = start.startswith(b"#!") and b"python" in start
    return *(interpreter(below) if is_script else ()), f"{FOLDER}/{path}"


def site_packages(folder: Path) -> Path:
    return next((folder / ENVIRONMENT).glob(SITE_PACKAGES))


def _script(below: str, name: str) -> str:
    return "/".join(filter(None, (below, ENVIRONMENT, environment_program(name))))


def _is_plain_name(name: str) -> bool:
    try:
        check_file_path(name)
    except AzemError:
        return False
    return bool(name) and not set(name) & set("/\\ #$;")


def _run(argv: Sequence[str], folder: Path) -> subprocess.CompletedProcess[bytes]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_SETTINGS) or name in _KEPT_SETTINGS
    }
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with process_tree(argv, tied=True, cwd=folder, env=environment, **pipes) as process:
        try:
            output = process.communicate(timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            raise InvalidError(argv[0], f"did not end within {_SECONDS} s", "Try again.") from None
    return subprocess.CompletedProcess(argv, process.returncode, *output)
