"""A bundle, the only bridge from training to serving: manifest.json and the files that it lists."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

import fieldgate_models
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.errors import BundleError, name_faulty_keys
from fieldgate.gate.manifest import GateManifest
from fieldgate.manifest import FORMAT_VERSION, Manifest, content_version

MANIFEST = "manifest.json"
REPORT = "report.html"
SHIPPED = Path(fieldgate_models.__file__).parent
KINDS: dict[str, type[Manifest]] = {"gate": GateManifest, "epinn": EpinnManifest}

M_co = TypeVar("M_co", bound=Manifest, covariant=True)
M = TypeVar("M", bound=Manifest)


@dataclass(frozen=True)
class Bundle(Generic[M_co]):
    """A bundle in memory, so that what was verified is what runs."""

    manifest: M_co
    files: Mapping[str, bytes]
    stored_manifest: bytes  # the text that the version is a hash of, without keys added since


def seal(manifest: M, files: Mapping[str, bytes]) -> Bundle[M]:
    """Record the files' checksums in the manifest, and give it its version."""
    checksums = {name: _checksum(content) for name, content in files.items()}
    manifest = manifest.model_copy(update={"files": checksums, "format_version": FORMAT_VERSION})
    version = content_version(manifest.model_dump(mode="json"))
    manifest = manifest.model_copy(update={"version": version})
    return Bundle(manifest, files, manifest.model_dump_json(indent=2).encode() + b"\n")


def bundle_folders(parent: Path) -> list[Path]:
    """The bundles directly under a folder. Hidden folders are writes in progress."""
    return sorted(path.parent for path in parent.glob(f"[!.]*/{MANIFEST}"))


def find_bundle(model: str | Path) -> Path:
    """The folder of a shipped name or of a bundle's path. A bundle at that path comes first."""
    if (Path(model) / MANIFEST).is_file():
        return Path(model)
    shipped = {folder.name: folder for folder in bundle_folders(SHIPPED)}
    if str(model) in shipped:
        return shipped[str(model)]
    raise BundleError(
        f"{model} is neither a folder with a {MANIFEST} nor a shipped model ({', '.join(shipped)})"
    )


def read_bundle(folder: Path) -> Bundle[Manifest]:
    try:
        stored = (folder / MANIFEST).read_bytes()
        manifest = _parse_manifest(stored)
        files = {name: (folder / name).read_bytes() for name in manifest.files}
        for name, content in files.items():
            if _checksum(content) != manifest.files[name]:
                raise ValueError(f"{name} is damaged: it does not match its checksum")
    except OSError as error:
        raise BundleError(f"cannot read {error.filename}: {error.strerror}") from error
    except ValueError as error:
        raise BundleError(f"bundle {folder}: {error}") from error
    return Bundle(manifest, files, stored)


def check_destination(folder: Path) -> Manifest | None:
    """The manifest of the bundle that a write would replace. Any other content is refused."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise BundleError(f"{folder} is a file; a bundle needs a folder")
    try:
        older = _parse_manifest((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        older = None
    for path in sorted(folder.iterdir()):
        left_alone = path.name.startswith(".") or path.name == "lost+found"
        if not left_alone and not (older and _belongs(path, older)):
            raise BundleError(
                f"{folder} holds {path.name}, which is not part of a bundle or was changed since; "
                "choose a new or empty folder"
            )
    return older


def write_bundle(bundle: Bundle[Manifest], folder: Path, report: str | None = None) -> None:
    """Write every file to a hidden folder first, so that a full disk leaves an older bundle whole.

    A folder that exists is kept, and its files are exchanged: it may be a mount point.
    """
    contents = {
        **bundle.files,
        **({} if report is None else {REPORT: report.encode()}),
        MANIFEST: bundle.stored_manifest,  # last, so that it never lists a file that is to come
    }
    hidden = f".writing-{secrets.token_hex(4)}"
    folder = folder.resolve()
    in_place = folder.is_dir()
    staged = folder / hidden if in_place else folder.with_name(hidden)
    try:
        older = check_destination(folder)
        staged.mkdir(parents=True)
        for name, content in contents.items():
            with (staged / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        if not in_place:
            staged.rename(folder)
            return
        for name in contents:
            (staged / name).replace(folder / name)
        for name in {*older.files, REPORT} - set(contents) if older else ():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise BundleError(f"cannot write {folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _belongs(path: Path, manifest: Manifest) -> bool:
    """Whether a file is provably one that was written with this manifest."""
    if path.name not in {MANIFEST, REPORT, *manifest.files} or not path.is_file():
        return False
    if path.name == REPORT:
        return manifest.version.encode() in path.read_bytes()
    return path.name == MANIFEST or _checksum(path.read_bytes()) == manifest.files[path.name]


def _parse_manifest(text: bytes) -> Manifest:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from error
    if not isinstance(stored, dict) or str(stored.get("kind")) not in KINDS:
        raise ValueError(f"{MANIFEST} has no kind among {', '.join(KINDS)}")
    if stored.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{MANIFEST} is not of format_version 1 to {FORMAT_VERSION}; "
            "it may need a newer fieldgate"
        )
    try:
        manifest = KINDS[stored["kind"]].model_validate(stored)
    except ValidationError as error:
        raise ValueError(f"{MANIFEST}: {name_faulty_keys(error)}") from error
    if manifest.version != content_version(stored):
        raise ValueError(f"{MANIFEST} was edited or damaged: it does not match its version")
    return manifest


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
