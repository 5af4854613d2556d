"""What a monitor remembers of one source, as one vector of fixed length."""

import numpy as np

from fieldgate.gate.monitor.channels import Channels, slices
from fieldgate.gate.monitor.gaussian import Floats

TIME = 0  # of the last frame
COUNT = 1  # frames since the start, or since an outage
UNSETTLED = 2  # 1 where the last frame had gaps or suspects


class Slots:
    """Where each part of the state lies."""

    def __init__(self, sensors: int, channels: Channels) -> None:
        remembered = channels.count - channels.instant.stop
        (
            _,
            self.frame,  # the last frame as it came
            self.latest,  # each sensor's latest reading, however long ago
            self.trusted,  # the last frame, with estimates for its gaps and suspects
            self.doubt,  # the spread of those estimates, in standard units
            self.since,  # when each suspect became one, or NaN
            self.memory,  # the remembered channels, and then when each run of repeats began
        ) = slices(3, *[sensors] * 5, remembered + sensors + 1)
        self.readings = slice(self.frame.start, self.trusted.stop)
        self.remembered = remembered
        self.fresh: Floats = np.zeros(self.memory.stop)
        self.fresh[TIME] = -np.inf
        self.fresh[self.readings] = self.fresh[self.since] = np.nan
        self.fresh[self.memory][channels.kept(channels.noise)] = 1
