"""What a gate keeps of a source, beside what every stream keeps, as named fields."""

from collections.abc import Sequence
from enum import IntEnum

from fieldgate.decision import Fault
from fieldgate.gate.predictors.lagged import Row, new_memory
from fieldgate.readers.numbers import Array
from fieldgate.streams.history import blank_state

UNITS = 32  # of the recurrent network, for each channel
KINDS = (Fault.JUMP, Fault.BIAS, Fault.FROZEN, Fault.NOISE)


class Evidence(IntEnum):
    """The rows that the graph gives of each channel, in standard units."""

    IMPLIED = 0  # by the other sensors and the baseline
    SPREAD = 1  # of that
    ERROR = 2  # the reading, less the clean one that the autoencoder reconstructs
    LOG_SPREAD = 3  # of that, in the channel's usual spreads
    KINDS = 4  # and the next: the logit of each kind of fault


def fresh_state(names: Sequence[str], channels: int, equations: int) -> Array:
    fields = [
        ("skipped", "f8"),  # steps of frames that the memory could not take
        ("alarmed", "i4"),  # frames for which the baseline has waited, less those since
        ("drifting", "i4"),  # the sensor's number, from 1
        ("drift", "f8"),
        ("balances", "f8", (equations,)),  # a moving average of each equation's misfit
        ("aside", "?", (channels,)),  # in the last frame
        ("former_baselines", "f4", (2, channels)),  # before the last `accept` of the whole plant
        ("memory", "f4", (len(Row), channels)),
        ("hidden", "f4", (channels, UNITS)),
        ("cell", "f4", (channels, UNITS)),
    ]
    states = blank_state(names, fields)
    states["memory"] = new_memory(channels)
    return states
