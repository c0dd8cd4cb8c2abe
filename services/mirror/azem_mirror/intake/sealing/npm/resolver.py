"""Has npm choose a launch's versions, or follows a plugin's own lock file."""

import json
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from azem_core.documents import JsonObject, decode_object, object_field
from azem_core.errors import InvalidError, NotFoundError
from azem_core.sealing.lock import Closure
from azem_core.sealing.model import Launch, UnsealableError
from azem_core.trees import File
from azem_core.trees.base import base_name, join, parent
from azem_mirror.intake.sealing.npm import tree
from azem_mirror.intake.sealing.npm.closure import ClosureBuilder, check_scripts
from azem_mirror.intake.sealing.npm.contents import Contents, read_contents
from azem_mirror.intake.sealing.npm.registry import Registry
from azem_mirror.intake.sealing.npm.tree import Dependency, Node
from azem_mirror.intake.sealing.relay import Answer, Relay, find_tool
from azem_mirror.intake.sealing.resolver import Resolved, Sealing, check_closure_size

_REQUIREMENT = re.compile(rf"({tree.NAME})(?:@(.*))?")
_INSTALL = ("install", "--package-lock-only", "--ignore-scripts", "--lockfile-version=3")
_QUIETLY = ("--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error", "--logs-max=0")


class NpmResolver:
    def __init__(self, sealing: Sealing) -> None:
        self._sealing = sealing
        self._registry = Registry(sealing)

    def current_version(self, launch: Launch) -> str:
        _, package, wanted = _read_requirement(launch.requirements[0])
        return self._registry.choose(package, wanted)

    def resolve(self, launch: Launch, version: str) -> Resolved:
        (folder, package, _), *others = map(_read_requirement, launch.requirements)
        subject = f"{package}@{version}"
        asked = {
            name: wanted if name == real else f"npm:{real}@{wanted}"
            for name, real, wanted in (*others, (folder, package, version))
        }
        placed = tree.read_lock(self._run_npm(subject, {"dependencies": asked}), subject)
        nodes = {
            path: self._registry.describe(one.name, one.version) for path, one in placed.items()
        }
        nodes[""] = Node(dependencies=tree.dependencies_of({"dependencies": asked}))
        builder = ClosureBuilder(self._sealing, subject, nodes)
        closure = replace(
            builder.build(), requested=launch.requirements, name=package, version=version
        )
        return Resolved(closure, _choose_bin(subject, builder.contents, folder, launch.program))

    def follow_lock(self, files: Mapping[str, File], path: str) -> Closure:
        lock = decode_object(files[path].data, path)
        beside = {base_name(name): files[name] for name in files if parent(name) == parent(path)}
        fix = "Ask its author to run `npm install` with npm 7 or later, and commit both files."
        if lock.get("lockfileVersion") not in (2, 3):
            raise UnsealableError(path, "has a lockfileVersion other than 2 or 3", fix)
        if "package.json" not in beside:
            raise UnsealableError(path, "has no package.json beside it", fix)
        own = read_contents(beside, parent(path) or "the plugin")
        nodes = tree.read_lock(lock, path)
        if own.manifest.get("workspaces"):
            raise tree.from_elsewhere(path, "packages", "its workspaces")
        dependencies = tree.dependencies_of(own.manifest)
        locked = tree.dependencies_of(object_field(object_field(lock, "packages"), ""))
        if differing := set(dependencies) ^ set(locked):
            cause = f"is out of step with package.json about {min(differing).name[:214]}"
            raise UnsealableError(path, cause, fix)
        check_scripts(join(parent(path), "package.json"), own)
        nodes[""] = Node(dependencies=dependencies, manifests=[own.manifest])
        return replace(ClosureBuilder(self._sealing, path, nodes).build(), own_lock=path)

    def _run_npm(self, subject: str, manifest: JsonObject) -> JsonObject:
        npm = find_tool("npm")
        seen: set[str] = set()

        def answer(url: str, path: str) -> Answer:
            seen.add(package := unquote(path))
            # npm also looks at the packages of platforms that are not listed.
            check_closure_size(subject, len(seen) // 2)
            if not re.fullmatch(tree.NAME, package):
                raise NotFoundError(package, "is not a package")
            return Answer(File(self._registry.shown_to_npm(package, url)))

        with tempfile.TemporaryDirectory() as scratch, Relay(subject, answer) as relay:
            folder = Path(scratch).resolve()
            (folder / "package.json").write_text(json.dumps(manifest))
            # With --prefix, npm looks for no project or settings in the folders above.
            argv = [npm, *_INSTALL, *_QUIETLY, f"--prefix={folder}", "--fetch-retries=0"]
            argv += [f"--{name}={folder / name}" for name in ("userconfig", "globalconfig", "git")]
            if before := self._sealing.published_before:
                argv.append(f"--before={before.isoformat()}")
            # Not an argument, which other users of the machine could read.
            finished = relay.run(argv, folder, {"npm_config_registry": relay.url})
            if not finished.succeeded:
                raise _npm_failure(subject, finished.output)
            return decode_object((folder / "package-lock.json").read_bytes(), subject)


def _read_requirement(text: str) -> tuple[str, str, str]:
    """Return the folder's name, the package, and the range or tag."""
    match = _REQUIREMENT.fullmatch(text)
    if match and (found := Dependency(match[1], match[2] or "").in_registry()):
        return match[1], *found
    raise tree.from_elsewhere("the launch", "a package", text)


def _npm_failure(subject: str, output: str) -> Exception:
    lines = [re.sub(r"^npm (error|ERR!) ?(notarget|404)?", "", line) for line in output.split("\n")]
    said = [line.strip() for line in lines if line.strip()]
    cause = f"cannot be resolved by npm: {'; '.join(said[:4])[:400]}"
    if "code ERESOLVE" in said:
        cause = "has peer dependencies that conflict"
        return UnsealableError(subject, cause, "Ask its author to mend them.")
    if missing := re.search(r"No (matching version found|versions available) for (\S+)", output):
        cause = f"needs {missing[2].rstrip('.')}, which is unpublished or within the cooldown"
        return NotFoundError(subject, cause, "It is tried again at the next sync.")
    if missing := re.search(r"'(\S+)' (is not in this registry|could not be found)", output):
        cause = f"needs {missing[1]}, which is not in the registry"
        return NotFoundError(subject, cause, "Check npm_registry and npm_token_env in [seal].")
    return InvalidError(subject, cause, "Check the mirror's npm and Node, or exclude the plugin.")


def _choose_bin(subject: str, contents: Mapping[str, Contents], folder: str, program: str) -> str:
    """Choose as npx does: the bin that is asked for, the only one, or the package's namesake."""
    launched = f"node_modules/{folder}"
    bins = contents[launched].bins
    if not program:
        is_only = len(set(bins.values())) == 1
        program = min(bins) if is_only else base_name(contents[launched].manifest["name"])
        holders = [launched]
    else:
        holders = [launched, *sorted(path for path in contents if "/node_modules/" not in path)]
    for holder in holders:
        if program in contents[holder].bins:
            if script := contents[holder].bins[program]:
                return join(holder, script)
            cause = f"has a bin {program[:80]} that is missing, or is not a script for Node"
            raise UnsealableError(subject, cause, "Ask its author to publish one that is.")
    fix = "Ask the plugin's author to name one with `npx --package PACKAGE BIN`."
    raise UnsealableError(subject, f"has no bin named {program[:80]}", fix)
