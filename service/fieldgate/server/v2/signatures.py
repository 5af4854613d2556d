"""Each kind of model's input and output tensors in the Open Inference Protocol."""

from collections.abc import Callable
from dataclasses import fields
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from fieldgate.engine.engine import check_frames
from fieldgate.engine.limits import MAX_FIELDS
from fieldgate.epinn.answers import Prediction, Reading
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.model import Gate
from fieldgate.loading import Model
from fieldgate.server.v2.outputs import Offer, Output
from fieldgate.server.v2.tensors import Inputs


def _each(datatype: str, value: Callable[[Any], Any], shape: tuple[int, ...] = ()) -> Output:
    return Output(datatype, partial(map, value), shape)


CLASSIFIED = {
    "decision": _each("BYTES", attrgetter("decision")),
    "label": _each("BYTES", attrgetter("label")),
    "physics_score": _each("FP64", attrgetter("physics.score")),
    "entropy": _each("FP64", lambda verdict: verdict.uncertainty and verdict.uncertainty.entropy),
    "detail": _each("BYTES", attrgetter("detail")),
}
DIAGNOSED = {
    "missing": _each("INT64", attrgetter("missing")),
    "suspects": _each("BYTES", lambda verdict: orjson.dumps(verdict.suspects).decode()),
}
EXPLAINED = frozenset({"reconstruction", "band", "coefficients", "coefficient_errors"})
REPAIRED = frozenset({"repaired", "repaired_decision", "repaired_label"})


def metadata(model: Model) -> dict[str, Any]:
    if not isinstance(model, Gate):
        inputs = [("points", "FP32", [len(model.manifest.coordinates)])]
        offer = predicted(model.manifest)
    else:
        inputs = [("field", "FP32", list(model.manifest.layout.shape))]
        if model.manifest.sensors:
            inputs = [(name, "FP64", []) for name in model.manifest.sensors.names]
        offer = classified(model.manifest, explain=False, repair=False)
    return {
        "name": model.manifest.name,
        "versions": [model.manifest.version],
        "platform": "fieldgate",
        "inputs": [{"name": n, "datatype": kind, "shape": [-1, *size]} for n, kind, size in inputs],
        "outputs": [
            {"name": name, "datatype": output.datatype, "shape": [-1, *output.shape]}
            for name, output in offer.usual.items()
        ],
    }


def frames(gate: Gate, inputs: Inputs) -> NDArray[Any]:
    """Named sensors come as a tensor each, or as one tensor with a column for each."""
    sensors = gate.manifest.sensors
    if not sensors:
        if len(inputs) > 1 or "field" not in inputs:
            raise InputError('inputs: a gate for grids takes one, named "field"')
        return gate.batch(inputs["field"])
    name = next(iter(inputs))
    if len(inputs) == 1 and name in ("readings", "field") and name not in sensors.names:
        return gate.batch(inputs[name])
    gate.batch(dict.fromkeys(inputs))  # refuses an unknown name, and suggests the nearest
    count = len(inputs[name])
    if any(array.shape not in ((count,), (count, 1)) for array in inputs.values()):
        raise InputError(f"inputs: each sensor's tensor must have the same shape, here [{count}]")
    check_frames(gate, count, MAX_FIELDS)
    table = np.full((count, len(sensors.names)), np.nan)
    for column, name in enumerate(sensors.names):
        if name in inputs:
            table[:, column] = inputs[name].ravel()
    return gate.batch(table)


def points_and_values(epinn: Epinn, inputs: Inputs) -> tuple[NDArray[Any], Any]:
    """The values, if there are any, come as one tensor or as one for each measured solution."""
    others = {name: array for name, array in inputs.items() if name != "points"}
    by_name = others.keys() <= set(epinn.manifest.measured)
    if "points" not in inputs or not (by_name or others.keys() == {"values"}):
        raise InputError('inputs: an E-PINN takes "points", and "values" to check readings')
    return epinn.points(inputs["points"]), (others or None) if by_name else others["values"]


def classified(manifest: GateManifest, explain: bool, repair: bool) -> Offer:
    layout = manifest.layout
    names = tuple(layout.names or ())
    return _classified(layout.shape, names, tuple(manifest.coefficients), explain, repair)


@lru_cache(maxsize=256)
def _classified(
    shape: tuple[int, ...],
    names: tuple[str, ...],
    hidden: tuple[str, ...],
    explain: bool,
    repair: bool,
) -> Offer:
    def frame(value: Callable[[Any], Any]) -> Output:
        def readings(verdict: Any) -> Any:
            if not (found := value(verdict)):
                return np.full(shape, np.nan)
            return [found.get(name) for name in names] if names else found

        return _each("FP64", readings, shape)

    def plane(key: str, name: str) -> Output:
        """A coefficient that is one number fills its grid."""

        def values(verdict: Any) -> Any:
            found = getattr(verdict, key)
            return np.broadcast_to(found[name] if found else np.nan, shape[-2:])

        return _each("FP64", values, shape[-2:])

    explained = {"reconstruction": frame(attrgetter("reconstruction"))}
    if names:
        explained["band"] = frame(attrgetter("band"))
    for key in ("coefficients", "coefficient_errors"):
        explained |= {f"{key}.{name}": plane(key, name) for name in hidden}
    repaired = {
        "repaired": frame(lambda v: v.repaired and (v.repaired.field or v.repaired.readings)),
        "repaired_decision": _each("BYTES", lambda v: v.repaired and v.repaired.decision),
        "repaired_label": _each("BYTES", lambda v: v.repaired and v.repaired.label),
    }
    usual = CLASSIFIED | (DIAGNOSED if names or explain or repair else {})
    usual |= (explained if explain else {}) | (repaired if repair else {})
    return Offer(usual, DIAGNOSED | explained | repaired)


def predicted(manifest: EpinnManifest) -> Offer:
    return _predicted(tuple(manifest.outputs), manifest.several)


@lru_cache(maxsize=256)
def _predicted(names: tuple[str, ...], several: bool) -> Offer:
    def column(name: str, key: str) -> Output:
        datatype = "BOOL" if key == "extrapolated" else "FP64"
        return Output(datatype, lambda columns: columns.by_name[name, key])

    pairs = [(name, key.name) for name in names for key in fields(Prediction)]
    return Offer({f"{name}.{key}" if several else key: column(name, key) for name, key in pairs})


def checked(manifest: EpinnManifest) -> Offer:
    return _checked(tuple(manifest.measured), manifest.several)


@lru_cache(maxsize=256)
def _checked(names: tuple[str, ...], several: bool) -> Offer:
    def column(name: str | None, key: str) -> Output:
        datatype = "BYTES" if key in ("decision", "detail") else "FP64"
        return _each(datatype, lambda one: getattr(one.solutions[name] if name else one, key))

    keys = [key.name for key in fields(Reading)]
    if not several:
        return Offer({key: column(None, key) for key in keys})
    each = {f"{name}.{key}": column(name, key) for name in names for key in keys}
    return Offer({key: column(None, key) for key in ("decision", "detail")} | each)
