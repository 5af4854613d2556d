"""The shipped autoencoder learns a user's plant, from its sound frames with faults put in."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from fieldgate.gate.checks.equations import Imbalances
from fieldgate.gate.predictors.lagged import FREE_TRAITS, Lagged
from fieldgate.gate.predictors.level import Level
from fieldgate.gate.state import UNITS
from fieldgate.readers.numbers import Array
from fieldgate_training.gate.recurrent.network import Examples, RecurrentAutoencoder
from fieldgate_training.gate.recurrent.stretches import LENGTH, WIDTH, Stretches, examples
from fieldgate_training.gate.sensors.limits import Statistics
from fieldgate_training.gate.sensors.series import Series

MOST_STEPS = 250
FRAMES_A_STEP = 20  # fewer would be learned by heart
VARIATION = 0.5  # of each stretch's level and size
RATE = 0.001  # a faster one learns the training season by heart
SERIES_A_STEP = 128  # stretches times channels
MOST_READINGS = 2**22  # of the stretches


def train(
    network: RecurrentAutoencoder,
    packed: Tensor,
    traits: Tensor,
    channels: Tensor,
    steps: int,
    rate: float,
) -> None:
    """`channels` gives each example's rows of the `traits`, which may be learned too."""
    groups: list[dict[str, list[Tensor]]] = [
        {"params": list(network.parameters())},
        {"params": [traits]},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=0.01, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [rate, 5 * rate], steps, pct_start=0.1
    )
    for batch in torch.randint(len(packed), (steps, SERIES_A_STEP // packed.shape[2])):
        chosen = packed[batch].to(traits.device).transpose(0, 1).float()
        optimiser.zero_grad()
        network.loss(Examples.of(chosen), traits[channels[batch]]).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()
        schedule.step()


def adapt(
    network: RecurrentAutoencoder,
    series: Series,
    models: list[tuple[Level, Lagged]],
    imbalances: Imbalances | None,
    device: str,
    rng: Generator,
) -> Array:
    """On the folds that the `models` did not see, in turn. Gives the channels' new traits."""
    count = series.readings.shape[1]
    steps = min(MOST_STEPS, len(series) // FRAMES_A_STEP)
    each = min(steps, MOST_READINGS // (count * LENGTH * len(models)))
    traits = models[0][1].traits
    if each < WIDTH:  # too few frames, or so many sensors that none is worth learning
        return traits
    made = []
    for fold, (level, lagged) in enumerate(models):
        starts = rng.choice(np.flatnonzero(series.folds == fold), each) - LENGTH // 2
        starts = starts.clip(0, len(series) - LENGTH)
        made.append(examples(series, level, lagged, imbalances, starts, VARIATION, rng))
    packed, channels = (torch.from_numpy(np.concatenate(part)) for part in zip(*made, strict=True))
    learned = torch.tensor(traits, dtype=torch.float32, device=device, requires_grad=True)
    with torch.no_grad():
        network.traits.weight[:, -FREE_TRAITS:].normal_(0, 0.2)
    train(
        network.to(device),
        packed[:, :, :count],
        learned,
        channels[:, :count],
        steps,
        RATE,
    )
    network.cpu()
    return learned.detach().cpu().double().numpy()


@torch.no_grad()
def sound_statistics(
    network: RecurrentAutoencoder,
    series: Series,
    models: list[tuple[Level, Lagged]],
    imbalances: Imbalances | None,
) -> Statistics:
    """Each fold is cut into stretches, which run side by side."""
    lead = 40
    length = min(256, -(-len(series) // len(models)))
    found = []
    for fold, (level, lagged) in enumerate(models):
        starts = np.flatnonzero(series.folds == fold)[::length]
        rows = starts[:, None] + np.arange(-lead, length)
        stretches = Stretches(series, level, lagged, imbalances, rows.clip(0, len(series) - 1))
        counted = (rows >= starts[:, None]) & (rows < len(series))
        counted &= series.folds[stretches.rows] == fold
        state = (torch.zeros(len(rows) * len(lagged.spread), UNITS),) * 2
        frames = []
        for seen, traits, _ in stretches.replay():
            code = network.encode(seen.features.mT, traits)
            state = network.recall(code.flatten(0, 1), state)
            outputs = network.decode(code, state[0].view(code.shape))
            frames.append((outputs[..., 0], seen.signed, seen.noise[:, 0]))
        logits, signed, noise = (
            torch.stack(part, 1).numpy()[counted] for part in zip(*frames, strict=True)
        )
        logits[~series.present[rows[counted]] | np.isinf(lagged.longest)] = -30
        found.append((rows[counted], logits, signed, noise))
    parts = [np.concatenate(part) for part in zip(*found, strict=True)]
    _, once = np.unique(parts[0], return_index=True)
    return Statistics(*(part[once] for part in parts))
