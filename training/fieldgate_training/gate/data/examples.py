"""A split of the data as the networks take it: centred, gap-free tensors on their device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from fieldgate_training.gate.data.sampling import FITTED_FIELDS, MANY_READINGS, sample_of

Move = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Examples:
    fields: Tensor
    classes: Tensor | None
    codes: dict[str, Tensor]  # of each observed coefficient
    symmetries: Sequence[Move]

    def __len__(self) -> int:
        return len(self.fields)

    def __getitem__(self, chosen: Tensor | slice) -> Self:
        return replace(
            self,
            fields=self.fields[chosen],
            classes=None if self.classes is None else self.classes[chosen],
            codes={name: code[chosen] for name, code in self.codes.items()},
        )

    def __add__(self, other: Self) -> Self:
        assert self.classes is not None and other.classes is not None
        return replace(
            self,
            fields=torch.cat([self.fields, other.fields]),
            classes=torch.cat([self.classes, other.classes]),
            codes={name: torch.cat([code, other.codes[name]]) for name, code in self.codes.items()},
        )

    def at_most(self, readings: int, least: int = 32) -> Self:
        chosen = sample_of(self.fields, readings, least)
        return self if len(chosen) == len(self) else self[torch.from_numpy(chosen)]

    def draw(self, count: int) -> Self:
        """A random batch, under one random product of the symmetries."""
        drawn = self[torch.randint(len(self), (count,))]
        for move in self.symmetries:
            if torch.rand(()) < 0.5:
                codes = {name: move(code) for name, code in drawn.codes.items()}
                drawn = replace(drawn, fields=move(drawn.fields), codes=codes)
        return drawn

    def symmetric_sample(self) -> Tensor:
        """Enough fields to fit the linear model, in all the positions that the symmetries give."""
        fields = self.at_most(MANY_READINGS, FITTED_FIELDS).fields
        for move in self.symmetries:
            both = torch.stack([fields, move(fields)], 1).flatten(0, 1)
            fields = both[sample_of(both, MANY_READINGS, FITTED_FIELDS)]
        return fields
