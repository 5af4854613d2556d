"""What a manifest says of time."""

from fieldgate.gate.manifest import Timing
from fieldgate.readers.times import Times
from fieldgate_training.gate.monitor.fit import Model


def timing_of(model: Model, times: Times, column: list[str] | None, group: str | None) -> Timing:
    assert model.parameters.timing and column
    step = float(model.parameters.timing.step)
    return Timing(
        column=column, group=group, dated=times.dated, zone=times.zone, step=step, threshold=1
    )
