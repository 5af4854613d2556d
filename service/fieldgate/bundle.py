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
INCOMING = ".incoming"  # in a bundle's folder: files of the next version, which already count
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
        stored = _read(folder, MANIFEST)
        manifest = _parse_manifest(stored)
        files = {name: _read(folder, name) for name in manifest.files}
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
    incoming = _manifest_in(folder / INCOMING)
    older = _manifest_in(folder)
    for path in sorted(folder.iterdir()):
        left_alone = path.name.startswith(".") or path.name == "lost+found"
        if not (left_alone or _belongs(path, older) or _belongs(path, incoming)):
            raise BundleError(
                f"{folder} holds {path.name}, which is not part of a bundle or was changed since; "
                "choose a new or empty folder"
            )
    return incoming or older


def write_bundle(bundle: Bundle[Manifest], folder: Path, report: str | None = None) -> None:
    """One rename replaces an older bundle, so a full disk or a kill leaves one of the two whole.

    A folder that exists is kept, and the files then move into it: it may be a mount point.
    """
    contents = {**bundle.files, MANIFEST: bundle.stored_manifest}
    if report is not None:
        contents[REPORT] = report.encode()
    hidden = f".writing-{secrets.token_hex(4)}"
    folder = folder.resolve()
    in_place = folder.is_dir()
    staged = folder / hidden if in_place else folder.with_name(hidden)
    try:
        check_destination(folder)
        _move_in(folder)  # what a killed write left
        staged.mkdir(parents=True)
        for name, content in contents.items():
            with (staged / name).open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        staged.rename(folder / INCOMING if in_place else folder)
        _move_in(folder)
    except OSError as error:
        raise BundleError(f"cannot write {folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def _move_in(folder: Path) -> None:
    """The manifest goes last, since the older one tells which files are to be deleted."""
    incoming = folder / INCOMING
    if newer := _manifest_in(incoming):
        older = _manifest_in(folder)
        for path in set(incoming.iterdir()) - {incoming / MANIFEST}:
            path.replace(folder / path.name)
        for path in list(folder.iterdir()):
            if _belongs(path, older) and not _belongs(path, newer):
                path.unlink()
        (incoming / MANIFEST).replace(folder / MANIFEST)
    if incoming.exists():
        incoming.rmdir()


def _read(folder: Path, name: str) -> bytes:
    try:
        return (folder / INCOMING / name).read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return (folder / name).read_bytes()


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return _parse_manifest((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return None


def _belongs(path: Path, manifest: Manifest | None) -> bool:
    """Whether a file is provably one that was written with this manifest."""
    if not (manifest and path.name in {MANIFEST, REPORT, *manifest.files} and path.is_file()):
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
