"""Seals what `uvx` would fetch, or a plugin's uv.lock lists: the wheels that each target needs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import product

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from azem_core.errors import NotFoundError, VerificationError
from azem_core.sealing.lock import Closure, LockedPackage
from azem_core.sealing.model import Launch, UnsealableError
from azem_core.sealing.wheels import MACHINES, Target
from azem_core.trees import File
from azem_mirror.intake.sealing.python_index import IndexFile, PythonIndex, admits_python
from azem_mirror.intake.sealing.python_lock import UvLock
from azem_mirror.intake.sealing.python_uv import (
    NEXT_SYNC,
    Pins,
    compile_pins,
    not_from_index,
    source_only,
)
from azem_mirror.intake.sealing.python_wheel import read_wheel
from azem_mirror.intake.sealing.resolver import ClosureBudget, Resolved, Sealing

# Chooses the wheel of a package's version for a target, or None if it has none.
_Chooser = Callable[[str, Version, Target], IndexFile | None]


class PythonResolver:
    def __init__(self, sealing: Sealing) -> None:
        self._sealing = sealing
        self._index = PythonIndex(sealing)

    def current_version(self, launch: Launch) -> str:
        wanted = _requirements(launch)[0]
        name, specifier = canonicalize_name(wanted.name), wanted.specifier
        pythons = self._pythons(name, launch.python)
        files = self._index.files(name)
        files = [file for file in files if specifier.contains(file.version, prereleases=True)]
        # A yanked version is only for those who ask for it exactly (PEP 592).
        if not any(one.operator in ("==", "===") and "*" not in one.version for one in specifier):
            files = [file for file in files if not file.is_yanked]
        if not files:
            cause = "matches no version in the Python index"
            raise NotFoundError(f"{name}{specifier}", cause, "Check the plugin's command.")
        # Before the cooldown counts, or a young release would let an old pre-release in.
        if not specifier.prereleases:
            files = [file for file in files if not file.version.is_prerelease] or files
        if not (files := list(filter(self._index.is_due, files))):
            raise NotFoundError(f"{name}{specifier}", "has no version past the cooldown", NEXT_SYNC)
        fitting = [f for f in files if any(admits_python(f.requires_python, p) for p in pythons)]
        return str(max(file.version for file in fitting or files))

    def resolve(self, launch: Launch, version: str) -> Resolved:
        requirements = _requirements(launch)
        name = canonicalize_name(requirements[0].name)
        subject = f"{name}=={version}"
        requirements[0].specifier = SpecifierSet(f"=={version}")
        requirements[0].marker = None
        own = [file for file in self._index.files(name) if file.version == Version(version)]
        pythons = [
            python
            for python in self._pythons(subject, launch.python)
            if not own or any(_allows(file.requires_python, python) for file in own)
        ]
        before = self._sealing.published_before
        pins = compile_pins(self._index, requirements, self._targets(pythons), before, subject)
        pins = _complete(pins, self._sealing.settings.platforms, subject)
        packages, programs = self._store(pins, self._from_index, subject)
        program = _program(launch.program or requirements[0].name, programs, subject)
        closure = Closure(
            ecosystem="pypi",
            requested=launch.requirements,
            name=name,
            version=version,
            packages=packages,
            platforms=tuple(sorted({target.platform for target in pins})),
            pythons=_in_order(target.python for target in pins),
        )
        return Resolved(closure, program)

    def follow_lock(self, files: Mapping[str, File], path: str) -> Closure:
        lock = UvLock(path, files[path].data)
        pythons = [one for one in self._pythons(path, "") if _allows(lock.requires_python, one)]
        pins = {one: lock.pins(one) for one in self._targets(pythons) if lock.supports(one)}
        platforms = {target.platform for target in pins}
        pins = _complete(pins, platforms, path)

        def choose(name: str, version: Version, target: Target) -> IndexFile | None:
            hashes = lock.wheel_hashes(name, version)
            best = target.best_wheel(hashes)
            return self._locked(name, version, best, hashes[best]) if best else None

        return Closure(
            ecosystem="pypi",
            own_lock=path,
            packages=self._store(pins, choose, path)[0],
            platforms=tuple(sorted(platforms)),
            pythons=_in_order(target.python for target in pins),
        )

    def _pythons(self, subject: str, asked: str) -> tuple[str, ...]:
        try:
            specifier = SpecifierSet(asked)
        except InvalidSpecifier:
            cause = "asks for a Python by something other than its version"
            raise UnsealableError(subject, cause, "Write it as --python 3.12.") from None
        return _in_order(filter(specifier.contains, self._sealing.settings.pythons))

    def _targets(self, pythons: Sequence[str]) -> list[Target]:
        platforms = sorted(set(self._sealing.settings.platforms))
        return [Target(platform, python) for python in pythons for platform in platforms]

    def _from_index(self, name: str, version: Version, target: Target) -> IndexFile | None:
        wheels = {
            file.filename: file
            for file in self._index.files(name)
            if file.version == version
            and self._index.is_due(file)
            and admits_python(file.requires_python, target.python)
        }
        kept = (filename for filename, file in wheels.items() if not file.is_yanked)
        best = target.best_wheel(kept) or target.best_wheel(wheels)
        return wheels[best] if best else None

    def _locked(self, name: str, version: Version, filename: str, stated: str) -> IndexFile:
        listed = (file for file in self._index.files(name) if file.version == version)
        if not (file := next((one for one in listed if one.filename == filename), None)):
            fix = "Check python_index in [seal]."
            raise NotFoundError(filename, "is locked, and is not in the Python index", fix)
        algorithm, _, digest = stated.partition(":")
        if algorithm not in ("sha256", "sha384", "sha512"):
            fix = "Lock it again, from an index that gives the SHA-256 of each file."
            raise VerificationError(filename, "is locked with no hash to check", fix)
        if file.hashes.get(algorithm, digest).lower() != digest.lower():
            cause = "has one hash in the plugin's lock and another in the index"
            raise VerificationError(filename, cause, "Ask the plugin's author which is right.")
        if not self._index.is_due(file):
            raise NotFoundError(filename, "is not past the cooldown", NEXT_SYNC)
        return file._replace(hashes={**file.hashes, algorithm: digest})

    def _store(
        self, pins: Mapping[Target, Pins], choose: _Chooser, subject: str
    ) -> tuple[tuple[LockedPackage, ...], set[str]]:
        """Store the wheels. Return their packages, and the programs that every target has."""
        users = defaultdict[tuple[str, Version], list[Target]](list)
        for target, versions in pins.items():
            for pin in versions.items():
                users[pin].append(target)
        budget = ClosureBudget(self._sealing, subject, len(users))
        # Every choice comes first, so that an unsealable closure stores nothing.
        chosen = defaultdict[tuple[str, Version], dict[Target, IndexFile]](dict)
        for (name, version), targets in sorted(users.items()):
            for target in targets:
                if not (file := choose(name, version, target)):
                    raise source_only(subject, name, target)
                chosen[name, version][target] = file
        packages = []
        programs: dict[Target, set[str]] = {target: set() for target in pins}
        for (name, version), files in chosen.items():
            artifacts, wheels = [], {}
            for filename, file in sorted({one.filename: one for one in files.values()}.items()):
                archive = self._index.download(file)
                wheels[filename] = read_wheel(filename, archive)
                artifacts.append(budget.store(filename, archive))
            for target, file in files.items():
                programs[target] |= wheels[file.filename].programs
            package = LockedPackage(
                name=name,
                version=str(version),
                artifacts=tuple(artifacts),
                license=_all_of({wheel.license for wheel in wheels.values()}),
                runs_at_start=any(wheel.runs_at_start for wheel in wheels.values()),
                has_native_code=any(wheel.has_native_code for wheel in wheels.values()),
                marker=_marker(files, pins),
            )
            packages.append(package)
        return tuple(packages), set.intersection(*programs.values())


def _requirements(launch: Launch) -> list[Requirement]:
    try:
        requirements = list(map(Requirement, launch.requirements))
    except (InvalidRequirement, RecursionError):
        cause = "has a requirement that is not a package's name with versions"
        raise UnsealableError(launch.requirements[0][:200], cause, "Follow PEP 508.") from None
    for requirement in requirements:
        if requirement.url:
            raise not_from_index(requirements[0].name, requirement.name)
    return requirements


def _allows(requires_python: str, python: str) -> bool:
    """Apply a Requires-Python with its upper bounds, unless it is malformed."""
    try:
        return SpecifierSet(requires_python).contains(python)
    except InvalidSpecifier:
        return True


def _in_order(pythons: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(pythons), key=Version))


def _complete(
    pins: Mapping[Target, Pins], platforms: Collection[str], subject: str
) -> dict[Target, Pins]:
    """Keep the pythons that serve on all the platforms."""
    kept = {
        target: versions
        for target, versions in pins.items()
        if all(Target(platform, target.python) in pins for platform in platforms)
    }
    if not kept:
        cause = "runs on none of the pythons that are sealed"
        raise UnsealableError(subject, cause, "Add one that it supports to pythons in [seal].")
    return kept


def _program(wanted: str, programs: Collection[str], subject: str) -> str:
    for name in (wanted, canonicalize_name(wanted)):
        if name in programs:
            return name
    fix = "Name one that it has: uvx --from PACKAGE PROGRAM."
    raise UnsealableError(subject, f"has no console script named {wanted[:100]}", fix)


def _all_of(licenses: set[str]) -> str:
    """Join the licences of one package's wheels, which may bundle different libraries."""
    stated = sorted(filter(None, licenses))
    return " AND ".join(f"({one})" if " " in one and stated[1:] else one for one in stated)


def _marker(targets: Collection[Target], everywhere: Collection[Target]) -> str:
    """Write a marker that, of all the closure's targets, just these meet."""
    if len(targets) == len(everywhere):
        return ""
    platforms = sorted({target.platform for target in targets})
    pythons = _in_order(target.python for target in targets)
    by_platform = {
        platform: f"sys_platform == '{platform.partition('-')[0]}'"
        f" and platform_machine == '{MACHINES[platform]}'"
        for platform in platforms
    }
    by_python = {python: f"python_version == '{python}'" for python in pythons}
    if len(targets) == sum(target.python in pythons for target in everywhere):
        return " or ".join(by_python.values())
    if len(targets) == sum(target.platform in platforms for target in everywhere):
        return " or ".join(by_platform.values())
    pairs = (pair for pair in product(platforms, pythons) if pair in targets)
    return " or ".join(f"{by_platform[one]} and {by_python[python]}" for one, python in pairs)
