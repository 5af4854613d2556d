"""The parts of a bundle that make a monitor."""

from collections.abc import Mapping

from fieldgate.errors import BundleError
from fieldgate.gate.monitor.parameters import EQUATIONS, NETWORK, PARAMETERS, Parameters
from fieldgate.runtime import Device, Graph


def required(files: Mapping[str, bytes], name: str) -> bytes:
    if name not in files:
        raise BundleError(f"the bundle lacks {name}")
    return files[name]


def load_monitor(
    files: Mapping[str, bytes], device: Device
) -> tuple[Parameters, Graph | None, Graph | None]:
    parameters = Parameters.from_bytes(required(files, PARAMETERS))
    network, equations = (
        Graph(required(files, name), device, threads=1) if part else None
        for name, part in (
            (NETWORK, parameters.network),
            (EQUATIONS, parameters.equations or parameters.transient),
        )
    )
    return parameters, network, equations
