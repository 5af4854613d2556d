"""The models that one process serves."""

from fieldgate.bundle import Bundle
from fieldgate.engine.limits import NotFoundError
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate.gate.model import Gate
from fieldgate.loading import Model, start
from fieldgate.manifest import Manifest
from fieldgate.runtime import Device


class Models:
    """`publish` runs on another thread, and so replaces `served` whole and never changes it."""

    def __init__(self, device: Device, threads: int) -> None:
        self.served: dict[str, Model] = {}
        self.threads = threads
        self._device = device
        self._prepared: dict[str, Model] = {}

    def find(self, name: str, version: str | None = None) -> Model:
        model = self.served.get(name)
        if model is None:
            raise NotFoundError(f"no such model; this server has {', '.join(self.served)[:300]}")
        if version is not None and version != model.manifest.version:
            raise NotFoundError(f"no such version; {name} is at {model.manifest.version}")
        return model

    def manifests(self) -> list[Manifest]:
        return [model.manifest for model in self.served.values()]

    def prepare(self, bundle: Bundle[Manifest]) -> None:
        """Load a bundle and check it on this device, without serving it yet."""
        self._prepared[bundle.manifest.name] = start(bundle, self._device, self.threads)

    def publish(self, versions: dict[str, str]) -> None:
        """Serve these versions, by name, and no others. Each is served already or prepared."""
        loaded = [*self.served.values(), *self._prepared.values()]
        known = {(model.manifest.name, model.manifest.version): model for model in loaded}
        self.served = {name: known[name, version] for name, version in sorted(versions.items())}
        self._prepared = {}


def as_gate(model: Model) -> Gate:
    if not isinstance(model, Gate):
        raise InputError(f"{model.manifest.name} is an E-PINN: call predict or check")
    return model


def with_streams(model: Model) -> Model:
    model.stepper  # noqa: B018  (a model that has no streams says why)
    return model


def as_epinn(model: Model) -> Epinn:
    if not isinstance(model, Epinn):
        raise InputError(f"{model.manifest.name} is a gate: call classify")
    return model
