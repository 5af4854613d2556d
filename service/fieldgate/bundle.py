"""A bundle, the only bridge from training to serving: manifest.json and the files that it lists."""

import hashlib
import json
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
from fieldgate.manifest import Manifest, content_version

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


def seal(manifest: M, files: Mapping[str, bytes]) -> Bundle[M]:
    """Record the files' checksums in the manifest, and give it its version."""
    checksums = {name: _checksum(content) for name, content in files.items()}
    manifest = manifest.model_copy(update={"files": checksums})
    version = content_version(manifest.model_dump(mode="json"))
    return Bundle(manifest.model_copy(update={"version": version}), files)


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
        manifest = _parse_manifest((folder / MANIFEST).read_bytes())
        files = {name: (folder / name).read_bytes() for name in manifest.files}
        for name, content in files.items():
            if _checksum(content) != manifest.files[name]:
                raise ValueError(f"{name} is damaged: it does not match its checksum")
    except OSError as error:
        raise BundleError(f"cannot read {error.filename}: {error.strerror}") from error
    except ValueError as error:
        raise BundleError(f"bundle {folder}: {error}") from error
    return Bundle(manifest, files)


def check_destination(folder: Path) -> None:
    """Refuse a folder in which writing a bundle would destroy anything but an older bundle."""
    if not folder.exists():
        return
    if not folder.is_dir():
        raise BundleError(f"{folder} is a file; a bundle needs a folder")
    try:
        own = {MANIFEST, REPORT, *json.loads((folder / MANIFEST).read_bytes())["files"]}
    except (OSError, ValueError, LookupError, TypeError):
        own = set()
    if foreign := sorted({path.name for path in folder.iterdir()} - own):
        raise BundleError(
            f"{folder} holds {foreign[0]}, which is not part of a bundle; "
            "choose a new or empty folder"
        )


def write_bundle(bundle: Bundle[Manifest], folder: Path, report: str | None = None) -> None:
    """Write beside the folder and then swap, so that a failure leaves an older bundle whole."""
    check_destination(folder)
    folder = folder.resolve()
    staged = folder.with_name(f".{folder.name}.{secrets.token_hex(4)}")
    replaced = staged.with_name(f"{staged.name}.old")
    contents = {
        **bundle.files,
        MANIFEST: bundle.manifest.model_dump_json(indent=2).encode() + b"\n",
    }
    if report is not None:
        contents[REPORT] = report.encode()
    try:
        staged.mkdir(parents=True)
        for name, content in contents.items():
            (staged / name).write_bytes(content)
        if folder.exists():
            folder.rename(replaced)
        staged.rename(folder)
    except OSError as error:
        raise BundleError(f"cannot write {folder}: {error.strerror}") from error
    finally:
        shutil.rmtree(staged, ignore_errors=True)
    shutil.rmtree(replaced, ignore_errors=True)


def _parse_manifest(text: bytes) -> Manifest:
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{MANIFEST} is not JSON: {error}") from error
    if not isinstance(stored, dict) or str(stored.get("kind")) not in KINDS:
        raise ValueError(f"{MANIFEST} has no kind among {', '.join(KINDS)}")
    if stored.get("format_version") != 1:
        raise ValueError(f"{MANIFEST} is not of format_version 1; it may need a newer fieldgate")
    try:
        manifest = KINDS[stored["kind"]].model_validate(stored)
    except ValidationError as error:
        raise ValueError(f"{MANIFEST}: {name_faulty_keys(error)}") from error
    if manifest.version != content_version(stored):
        raise ValueError(f"{MANIFEST} was edited or damaged: it does not match its version")
    return manifest


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
