"""The `--out` of a command that makes a model: checked before the work, and written after it."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fieldgate.bundle import Bundle, check_destination, write_bundle
from fieldgate.errors import BundleError
from fieldgate.manifest import Manifest


@dataclass(frozen=True)
class Destination:
    folder: Path
    kind: str
    name: str
    replace: bool = False  # whether another model's bundle may be overwritten

    def check(self) -> Manifest | None:
        """Refuse a folder that cannot take this model. Gives the version that is there now."""
        try:
            older = check_destination(self.folder)
            folder = self.folder.resolve()
            nearest = next(path for path in (folder, *folder.parents) if path.exists())
            with tempfile.TemporaryFile(dir=nearest, prefix=".", buffering=0) as probe:
                probe.write(b"\0")
        except OSError as error:
            raise BundleError(f"cannot write {self.folder}: {error.strerror}") from error
        if older and (older.kind, older.name) != (self.kind, self.name) and not self.replace:
            raise BundleError(
                f"{self.folder} holds another model, the {older.kind} {older.name}; "
                "choose another folder, or give --replace to overwrite it"
            )
        return older

    def write(self, bundle: Bundle[Manifest], report: str | None = None) -> None:
        """Write the bundle. If the folder has become unfit, save it elsewhere and say where."""
        try:
            older = self.check()
            write_bundle(bundle, self.folder, report)
        except BundleError as error:
            for parent in (Path(), None):  # None is the system's temporary folder
                with suppress(OSError, BundleError):
                    spare = Path(tempfile.mkdtemp(prefix=f"{self.name}-", dir=parent))
                    write_bundle(bundle, spare, report)
                    break
            else:
                raise
            raise BundleError(f"{error}\nThe model was saved in {spare} instead") from error
        if older:
            print(f"Replaced {older.name} {older.version} in {self.folder}")
