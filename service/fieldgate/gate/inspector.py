"""A closer look at some fields of a batch: their gaps filled, and each reading's misfit."""

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.graphs import Graphs, Inspection
from fieldgate.gate.rule import Floats

Mask = NDArray[np.bool_]


class Inspector:
    """Inspects each field at most once. The gaps in `fields` are filled in place as it goes."""

    def __init__(self, graphs: Graphs, fields: Floats) -> None:
        self.fields = fields
        self.present = ~np.isnan(fields)
        self.whole: Mask = np.asarray(self.present.reshape(len(fields), -1).all(1))
        self._graphs = graphs
        self._done = np.zeros(len(fields), bool)
        self._seen: Inspection | None = None

    def inspect(self, chosen: Mask) -> Inspection:
        """Of one field or more."""
        if (new := chosen & ~self._done).any():
            if (gappy := new & ~self.whole).any():
                self.fields[gappy] = self._graphs.fill(self.fields[gappy])
            self._keep(new, self._graphs.inspect(self.fields[new], self.present[new]))
        assert self._seen is not None
        return self._seen if chosen.all() else Inspection(*(part[chosen] for part in self._seen))

    def misfit(self, chosen: Mask, seen: Inspection) -> Floats:
        """Each reading's distance from its reconstruction, in tolerances; 0 where it is unknown."""
        with np.errstate(all="ignore"):
            distance = np.abs(self.fields[chosen] - seen.reconstruction) / seen.tolerance
            misfit: Floats = np.fmax(distance * self.present[chosen], 0)
        return misfit

    def _keep(self, new: Mask, seen: Inspection) -> None:
        self._done |= new
        if new.all():
            self._seen = seen
            return
        if self._seen is None:
            self._seen = Inspection(*(np.empty((len(new), *p.shape[1:]), p.dtype) for p in seen))
        for kept, part in zip(self._seen, seen, strict=True):
            kept[new] = part
