"""What a package's own files say: its licence, install scripts, native code, bins and bundles."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from azem_core.documents import JsonObject, decode_object, object_field, text_field
from azem_core.errors import InvalidError
from azem_core.trees import File
from azem_core.trees.base import base_name, parent
from azem_core.trees.paths import plain_path
from azem_core.vetting.licenses import declared_license
from azem_mirror.intake.sealing.npm.tree import PACKAGE_PATH, folder_name

_INSTALL_EVENTS = ("preinstall", "install", "postinstall")
# ELF, Mach-O and PE, whose header holds a zero byte where no text does.
_NATIVE = re.compile(rb"\x7fELF|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ.\0", re.DOTALL)
_OTHER_INTERPRETER = re.compile(rb"#!(?![^\n]*\bnode(js)?\b)")
_ONLY_PRINTS = re.compile(r"echo [\w .,:!'\"-]*|true|exit 0|npx only-allow \w+")
# These only print, report, or check for a binary that an optional dependency brings.
_WORKS_WITHOUT = {
    "@parcel/watcher": r"node scripts/build-from-source\.js",
    "@scarf/scarf": r"node \./report\.js",
    "@swc/core": r"node postinstall\.js",
    "core-js": r"node -e .*postinstall.*",
    "core-js-pure": r"node -e .*postinstall.*",
    "es5-ext": r"node -e .*postinstall.*",
    "esbuild": r"node install\.js",
    "protobufjs": r"node scripts/postinstall",
    "sharp": r"node install/check(\.js)?( \|\| npm run build)?",
    "ssh2": r"node install\.js",  # It tries to build a faster cipher, and carries on without.
}


class Contents(NamedTuple):
    manifest: JsonObject
    license: str
    has_install_script: bool
    needed_script: str  # An install script that it may not work without.
    has_native_code: bool
    bins: dict[str, str | None]  # Each one's path, or None if that is no script for Node.


def read_contents(files: Mapping[str, File], subject: str) -> Contents:
    if "package.json" not in files:
        raise InvalidError(subject, "has no package.json", "Ask its author to publish it again.")
    manifest = decode_object(files["package.json"].data, f"{subject}: package.json")
    scripts = _install_scripts(manifest, files)
    needed = (script for script in scripts if not _works_without(script, manifest, files))
    bins = _bins(manifest, files)
    return Contents(
        manifest,
        declared_license(_with_license(manifest), files),
        bool(scripts),
        next(needed, ""),
        any(path.endswith(".node") or _NATIVE.match(file.head) for path, file in files.items()),
        {name: path if _is_node_script(files.get(path)) else None for name, path in bins.items()},
    )


def read_bundles(files: Mapping[str, File], subject: str) -> dict[str, Contents]:
    """Read the packages in a tarball's node_modules, whether or not it declares them."""
    folders = sorted(parent(path) for path in files if base_name(path) == "package.json")
    inside: dict[str, dict[str, File]] = {
        folder: {} for folder in folders if PACKAGE_PATH.fullmatch(folder)
    }
    for path, file in files.items():
        folder = parent(path)
        while folder and folder not in inside:
            folder = parent(folder)
        if folder:
            inside[folder][path.removeprefix(f"{folder}/")] = file
    bundles = {path: read_contents(own, f"{subject}: {path}") for path, own in inside.items()}
    for path, bundle in bundles.items():
        bundle.manifest["name"] = text_field(bundle.manifest, "name") or folder_name(path)
    return bundles


def _install_scripts(manifest: JsonObject, files: Mapping[str, File]) -> list[str]:
    scripts = {key: text_field(object_field(manifest, "scripts"), key) for key in _INSTALL_EVENTS}
    builds = "binding.gyp" in files and manifest.get("gypfile") is not False
    if builds and not (scripts["preinstall"] or scripts["install"]):
        scripts["install"] = "node-gyp rebuild"  # What npm runs for it unasked.
    return list(filter(None, scripts.values()))


def _works_without(script: str, manifest: JsonObject, files: Mapping[str, File]) -> bool:
    if script == "node-gyp-build":  # It compiles only where it finds nothing prebuilt.
        return any(path.startswith("prebuilds/") for path in files)
    known = _WORKS_WITHOUT.get(text_field(manifest, "name"), _ONLY_PRINTS)
    return bool(re.fullmatch(known, script))


def _with_license(manifest: JsonObject) -> JsonObject:
    """Old packages offer a choice in `licenses`, a list of objects."""
    choices = manifest.get("licenses")
    if manifest.get("license") or not isinstance(choices, list):
        return manifest
    names = (text_field(one, "type") if isinstance(one, dict) else str(one) for one in choices)
    return {"license": " OR ".join(filter(None, names))}


def _bins(manifest: JsonObject, files: Mapping[str, File]) -> dict[str, str]:
    listed = object_field(manifest, "bin")
    if only := text_field(manifest, "bin"):
        listed = {text_field(manifest, "name"): only}
    elif not listed and (folder := text_field(object_field(manifest, "directories"), "bin")):
        listed = {path: path for path in files if parent(path) == plain_path(folder)}
    return {
        base_name(name): plain_path(str(path).replace("\\", "/")) or ""
        for name, path in listed.items()
    }


def _is_node_script(file: File | None) -> bool:
    return file is not None and not (
        _NATIVE.match(file.head) or _OTHER_INTERPRETER.match(file.data)
    )
