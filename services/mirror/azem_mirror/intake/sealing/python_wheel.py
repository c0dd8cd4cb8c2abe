"""What a wheel says of itself, and what a reviewer should know is in it."""

import re
from collections.abc import Mapping
from configparser import ConfigParser
from configparser import Error as ConfigError
from email.message import Message
from email.parser import HeaderParser
from typing import NamedTuple

from azem_core.errors import InvalidError
from azem_core.sealing.artifacts import read_artifact, runs_at_start
from azem_core.trees import File
from azem_core.vetting.hidden import visible
from azem_core.vetting.licenses import as_spdx, recognise_license

_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_NATIVE_NAME = re.compile(r"\.(?:so(?:\.\d+)*|pyd|dll|dylib|exe|wasm)$", re.IGNORECASE)
# ELF, and Mach-O for one processor or for several.
_NATIVE_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_LICENSE_NAME = re.compile(r"(?:licen[cs]e|copying)[^/]*$", re.IGNORECASE)
_LONGEST_LICENSE = 200
_LOOSE_NAME = re.compile(
    r"(?:(?:new |modified )?bsd|apache(?: software)?|dual|psfl?)(?: licen[cs]e)?|licen[cs]e\S*",
    re.IGNORECASE,
)
# The last part of a classifier, or a usual License field, where that names one licence.
_SPDX_IDS = {
    "mit license": "MIT",
    "the mit license": "MIT",
    "mit no attribution license (mit-0)": "MIT-0",
    "isc license": "ISC",
    "isc license (iscl)": "ISC",
    "apache 2": "Apache-2.0",
    "apache 2.0": "Apache-2.0",
    "apache license 2.0": "Apache-2.0",
    "apache license, version 2.0": "Apache-2.0",
    "3-clause bsd license": "BSD-3-Clause",
    "bsd 3-clause license": "BSD-3-Clause",
    "zero-clause bsd (0bsd)": "0BSD",
    "mozilla public license 2.0 (mpl 2.0)": "MPL-2.0",
    "python software foundation license": "PSF-2.0",
    "the unlicense (unlicense)": "Unlicense",
    "cc0 1.0 universal (cc0 1.0) public domain dedication": "CC0-1.0",
    "gnu affero general public license v3": "AGPL-3.0-only",
    "gnu affero general public license v3 or later (agplv3+)": "AGPL-3.0-or-later",
    "gnu general public license v2 (gplv2)": "GPL-2.0-only",
    "gnu general public license v2 or later (gplv2+)": "GPL-2.0-or-later",
    "gnu general public license v3 (gplv3)": "GPL-3.0-only",
    "gnu general public license v3 or later (gplv3+)": "GPL-3.0-or-later",
    "gnu lesser general public license v3 (lgplv3)": "LGPL-3.0-only",
    "gnu lesser general public license v3 or later (lgplv3+)": "LGPL-3.0-or-later",
}
# Classifiers that name a family. The licence file says which member is meant.
_FAMILIES = {"bsd license": "BSD-", "apache software license": "Apache-"}


class Wheel(NamedTuple):
    metadata: bytes
    license: str
    has_native_code: bool
    runs_at_start: bool  # Python runs some of it before any program, imported or not.
    programs: frozenset[str]


def read_wheel(filename: str, archive: File) -> Wheel:
    files = read_artifact("pypi", archive, filename)
    found = list(filter(_METADATA.fullmatch, files))
    if len(found) != 1:
        cause = "does not have exactly one .dist-info/METADATA"
        raise InvalidError(filename, cause, "Ask its publisher to build it again.")
    metadata, info = files[found[0]].data, found[0].removesuffix("METADATA")
    headers = HeaderParser().parsestr(metadata.decode("utf-8-sig", "replace"))
    texts = [
        file.data
        for path, file in files.items()
        if path.startswith(info) and _LICENSE_NAME.search(path)
    ]
    return Wheel(
        metadata,
        _license(headers, texts),
        any(_is_native(path, file.head) for path, file in files.items()),
        any(runs_at_start(path, file) for path, file in files.items()),
        _programs(files, info, filename),
    )


def _is_native(path: str, head: bytes) -> bool:
    return bool(_NATIVE_NAME.search(path)) or head.startswith(_NATIVE_STARTS)


def _programs(files: Mapping[str, File], info: str, filename: str) -> frozenset[str]:
    """Name the entry points, and the scripts and binaries that the wheel ships ready-made."""
    scripts = info.removesuffix("dist-info/") + "data/scripts/"
    names = {
        path.removeprefix(scripts).removesuffix(".exe")
        for path in files
        if path.startswith(scripts)
    }
    parser = ConfigParser(delimiters="=", interpolation=None, strict=False)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    entry_points = files.get(f"{info}entry_points.txt", File(b"")).data
    try:
        parser.read_string(entry_points.decode("utf-8-sig", "replace"))
    except ConfigError:
        fix = "Ask its publisher to build it again."
        raise InvalidError(filename, "has a malformed entry_points.txt", fix) from None
    for group in filter(parser.has_section, ("console_scripts", "gui_scripts")):
        names.update(parser.options(group))
    return frozenset(names)


def _license(headers: Message, texts: list[bytes]) -> str:
    """Return SPDX where the wheel leaves no doubt, else its words, which no list allows."""
    stated = str(headers.get("License-Expression") or headers.get("License") or "").strip()
    stated = "" if stated == "UNKNOWN" else stated
    if known := _SPDX_IDS.get(stated.lower()) or as_spdx(stated):
        return known
    if known := recognise_license(stated.encode()):  # The field often holds the whole text.
        return known
    in_files = set(filter(None, map(recognise_license, texts)))
    classifiers = [
        str(one).rpartition("::")[2].strip()
        for one in headers.get_all("Classifier", [])
        if str(one).startswith("License ::") and not str(one).endswith("OSI Approved")
    ]
    meant = [_meant_by(classifier.lower(), in_files) for classifier in classifiers]
    # Terms in the field outrank a classifier, unless they only name its family loosely.
    if stated and not _LOOSE_NAME.fullmatch(stated):
        return visible(stated.partition("\n")[0][:_LONGEST_LICENSE])
    # Several may offer a choice or may each cover a part. Assume the stricter.
    if meant and all(meant):
        return " AND ".join(sorted(set().union(*meant)))
    if not classifiers and in_files:
        return " AND ".join(sorted(in_files))
    return visible((stated or ", ".join(classifiers))[:_LONGEST_LICENSE])


def _meant_by(classifier: str, in_files: set[str]) -> set[str]:
    if classifier in _FAMILIES:
        return {name for name in in_files if name.startswith(_FAMILIES[classifier])}
    return {_SPDX_IDS[classifier]} if classifier in _SPDX_IDS else set()
