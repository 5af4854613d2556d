"""The graph that says which test a rejected field fails."""

import torch
from torch import Tensor, nn

from fieldgate.gate.manifest import PhysicsTest
from fieldgate_training.gate.autoencoder.tails import tail
from fieldgate_training.gate.data.noise import white_noise
from fieldgate_training.gate.data.sampling import in_chunks
from fieldgate_training.gate.physics.minima import is_flat
from fieldgate_training.gate.physics.possibility import PIT, Measure, Possibility

TOO_NOISY = 3.0  # times the clean fields' tail
FLAT = 10.0  # the breach of a field whose readings are all the same
SLIGHT = 1.001  # a breach that gives way to any other


class Reasons(nn.Module):
    """Takes fields followed, along the component axis, by 1 for each sensor that has a reading.

    Gives each of `tests` as a multiple of its limit.
    """

    most_noise: Tensor

    def __init__(self, possibility: Possibility | None, clean: Tensor, noise: Tensor) -> None:
        super().__init__()
        self.possibility = possibility
        measures = possibility.measures if possibility else []
        self.tests = list(dict.fromkeys(map(_test, measures)))
        self.tests_possibility = any(test.kind != "condition" for test in self.tests)
        if not self.tests_possibility:
            self.tests.append(PhysicsTest(kind="noise"))
            high = tail(in_chunks(white_noise, clean).clamp(min=1e-30).log()).exp()
            self.register_buffer("most_noise", TOO_NOISY * torch.maximum(high, noise))

    def forward(self, stacked: Tensor) -> tuple[Tensor]:
        fields, present = stacked.chunk(2, 1)
        breaches = self.possibility(fields, present) if self.possibility else {}
        flat = FLAT * is_flat(fields, present)
        if PIT in breaches:
            # A pit below the boundary's value is still a pit, unless a whole wall is off too.
            for measure in breaches.keys() - {PIT}:
                if measure.kind == "below the boundary":
                    breaches[measure] = breaches[measure].clamp(max=SLIGHT)
            breaches[PIT] = breaches[PIT] + flat
        columns = []
        for test in self.tests:
            parts = [value for measure, value in breaches.items() if _test(measure) == test]
            parts = parts or [white_noise(fields) / self.most_noise, flat]
            columns.append(torch.cat(parts, 1).amax(1, keepdim=True))
        return (torch.cat(columns, 1),)


def _test(measure: Measure) -> PhysicsTest:
    if measure == PIT:
        return PhysicsTest(kind="minimum")
    return PhysicsTest(
        kind="equation" if "residual" in measure.kind else "condition", text=measure.text
    )
