"""The training loop that all the gate's networks share."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from fieldgate.errors import ProblemError

WARM_UP = 50  # steps
CHECKPOINTS = 10


def optimise(
    network: nn.Module,
    batch_loss: Callable[[], Tensor],
    validation_loss: Callable[[], float],
    steps: int,
    title: str,
    learning_rate: float = 5e-3,
) -> float:
    """AdamW with a linear decay. Keeps the checkpoint of least validation loss, and returns it."""
    parameters = list(network.parameters())
    optimiser = torch.optim.AdamW(parameters, betas=(0.9, 0.99), fused=True)
    best = float("inf")
    kept = None
    bar = trange(steps, desc=title, unit="step", mininterval=1, leave=False, disable=None)
    for step in bar:
        share = min((step + 1) / WARM_UP, 1 - step / steps)
        optimiser.param_groups[0]["lr"] = share * learning_rate
        optimiser.zero_grad()
        batch_loss().backward()
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        optimiser.step()
        if (steps - 1 - step) % (steps // CHECKPOINTS) == 0:
            network.eval()
            with torch.no_grad():
                loss = validation_loss()
            network.train()
            bar.set_postfix(validation=f"{loss:.4g}", refresh=False)
            if loss < best:
                best = loss
                kept = copy.deepcopy(network.state_dict())
    if kept is None:
        raise ProblemError(f"{title}: the loss is not finite; check the data and the equation")
    network.load_state_dict(kept)
    network.eval()
    return best


def batch_size(fields: Tensor, most: int) -> int:
    """Smaller for few fields, which need more steps a pass, and for over 2,048 sensors."""
    for_few = len(fields) // 32 + 16
    for_large = most * 2048 // fields[0].numel()
    return max(8, min(most, for_few, for_large))
