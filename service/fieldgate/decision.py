"""The three answers that both kinds of model give, and the faults that they name."""

from enum import StrEnum


class Decision(StrEnum):
    ACCEPTED = "accepted"
    PHYSICS_VIOLATION = "physics violation"
    MODEL_UNCERTAINTY = "model uncertainty"


class Fault(StrEnum):
    RANGE = "range"  # the reading is impossible
    FROZEN = "frozen"  # it has repeated for longer than a sound one does
    SILENT = "silent"  # it is sent on change, and has not been for far too long
    JUMP = "jump"  # it changed more suddenly than the other sensors allow
    BIAS = "bias"  # it is above or below what the other sensors imply, by a step or a drift
    NOISE = "noise"  # its changes have been erratic for some frames
    GAIN = "gain"  # every reading changed by one factor
    UNFAMILIAR = "unfamiliar"  # the frame is odd as a whole, and this sensor only the oddest
