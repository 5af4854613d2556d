"""The models being served, kept in step with a folder of bundles."""

import os
from collections import Counter
from pathlib import Path

from fieldgate.bundle import MANIFEST, bundle_folders, read_bundle
from fieldgate.engine.limits import HttpError
from fieldgate.errors import BundleError, FieldgateError
from fieldgate.loading import Model, start
from fieldgate.manifest import Manifest
from fieldgate.observe import logs, metrics
from fieldgate.runtime import Device

LOOKS_BEFORE_REMOVAL = 30  # deleting a folder and copying it anew must leave no gap

Stamp = frozenset[tuple[str, int, int, int]]


class Repository:
    """`refresh` runs in a thread, and so replaces `models` whole and never changes it."""

    def __init__(self, folder: Path, device: Device, threads: int) -> None:
        self.models: dict[str, Model] = {}
        self._folder = folder
        self._device = device
        self.threads = threads
        self._served: dict[Path, Model] = {}
        self._seen: dict[Path, Stamp] = {}
        self._tried: dict[Path, Stamp] = {}
        self._broken: set[Path] = set()
        self._absences: Counter[Path] = Counter()

    def find(self, name: str, version: str | None = None) -> Model:
        model = self.models.get(name)
        if model is None:
            raise HttpError(404, f"no such model; this server has {', '.join(self.models)[:300]}")
        if version is not None and version != model.manifest.version:
            raise HttpError(404, f"no such version; {name} is at {model.manifest.version}")
        return model

    def manifests(self) -> list[Manifest]:
        return [model.manifest for model in self.models.values()]

    def load_all(self) -> None:
        """The first load, at which any fault is a reason not to start."""
        if (self._folder / MANIFEST).is_file():
            raise BundleError(f"{self._folder} is a bundle; --models takes the folder above it")
        folders = bundle_folders(self._folder)
        if not folders:
            raise BundleError(f"{self._folder} holds no bundle: no folder in it has a {MANIFEST}")
        for folder in folders:
            self._tried[folder] = _stamp(folder)
            self._load(folder)

    def refresh(self, starting: bool = False) -> None:
        """Load what has changed, once it has stayed the same for two looks."""
        folders = {*bundle_folders(self._folder), *self._served}
        stamps = {folder: _stamp(folder) for folder in sorted(folders)}
        for folder, stamp in stamps.items():
            if not stamp:
                self._note_absence(folder)
                continue
            del self._absences[folder]
            if stamp != self._tried.get(folder) and (starting or stamp == self._seen.get(folder)):
                self._tried[folder] = stamp
                self._reload(folder, starting)
        self._seen = stamps
        self._tried = {folder: stamp for folder, stamp in self._tried.items() if folder in stamps}
        self._broken &= stamps.keys()
        metrics.BROKEN_BUNDLES.set(len(self._broken))

    def _load(self, folder: Path) -> bool:
        """Serve the folder's bundle, and say whether it is new."""
        bundle = read_bundle(folder)
        name = bundle.manifest.name
        rivals = [
            other
            for other, model in self._served.items()
            if model.manifest.name == name and other != folder
        ]
        if rivals and rivals[0].exists():
            raise BundleError(f"{rivals[0]} and {folder} both hold a model named {name}; keep one")
        if folder in self._served and self._served[folder].manifest == bundle.manifest:
            return False
        self._served[folder] = start(bundle, self._device, self.threads)
        self._publish(without=rivals)
        return True

    def _reload(self, folder: Path, starting: bool) -> None:
        try:
            is_new = self._load(folder)
        except Exception as error:
            self._broken.add(folder)
            metrics.RELOAD_FAILURES.inc()
            unforeseen = None if isinstance(error, FieldgateError) else error
            logs.error("reload failed", str(error), unforeseen, folder=folder)
            return
        self._broken.discard(folder)
        if is_new and not starting:
            name, version = (
                self._served[folder].manifest.name,
                self._served[folder].manifest.version,
            )
            metrics.RELOADS.inc()
            logs.info("model loaded", f"{name} {version} is live", model=name, version=version)

    def _note_absence(self, folder: Path) -> None:
        self._absences[folder] += 1
        if self._absences[folder] == 1:  # a folder that was refused for its name may now take over
            self._tried = {key: stamp for key, stamp in self._tried.items() if key in self._served}
        if self._absences[folder] >= LOOKS_BEFORE_REMOVAL and folder in self._served:
            name = self._served[folder].manifest.name
            self._publish(without=[folder])
            logs.info("model removed", f"{name} is no longer served", model=name)

    def _publish(self, without: list[Path]) -> None:
        for folder in without:
            del self._served[folder], self._absences[folder]
        self.models = dict(sorted((model.manifest.name, model) for model in self._served.values()))


def _stamp(folder: Path) -> Stamp:
    """Changes whenever a file in the folder does. Empty where the folder is gone."""
    try:
        with os.scandir(folder) as entries:
            stats = [(entry.name, entry.stat()) for entry in entries if entry.is_file()]
    except OSError:
        return frozenset()
    return frozenset((name, stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats)
