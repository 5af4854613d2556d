"""The training loop that both stages share."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from fieldgate.errors import ProblemError
from fieldgate_training.gate.data.sampling import chunk_length

CHECKPOINTS = 10
WARM_UP = 50


def optimise(
    network: nn.Module,
    batch_loss: Callable[[], Tensor],
    validation_loss: Callable[[], float],
    steps: int,
    title: str,
    learning_rate: float = 5e-3,
) -> float:
    """AdamW with a linear decay. Keeps the checkpoint of least validation loss, and returns it."""
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), fused=True)
    best, kept = float("inf"), None
    for step in (
        bar := trange(steps, desc=title, unit="step", mininterval=1, leave=False, disable=None)
    ):
        optimiser.param_groups[0]["lr"] = learning_rate * min(
            (step + 1) / WARM_UP, 1 - step / steps
        )
        optimiser.zero_grad()
        batch_loss().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        if (steps - 1 - step) % (steps // CHECKPOINTS) == 0:
            network.eval()
            with torch.no_grad():
                loss = validation_loss()
            network.train()
            bar.set_postfix(validation=f"{loss:.4g}", refresh=False)
            if loss < best:
                best, kept = loss, copy.deepcopy(network.state_dict())
    if kept is None:
        raise ProblemError(f"{title}: the loss is not finite; check the data and the equation")
    network.load_state_dict(kept)
    network.eval()
    return best


def batch_size(fields: Tensor, most: int) -> int:
    """Smaller for few fields, which need more steps a pass, and for large grids."""
    return max(8, min(most, len(fields) // 32 + 16, most * 2**11 // fields[0].numel()))


@torch.no_grad()
def in_chunks(function: Callable[[Tensor], Tensor], fields: Tensor) -> Tensor:
    return torch.cat([function(chunk) for chunk in fields.split(chunk_length(fields))])
