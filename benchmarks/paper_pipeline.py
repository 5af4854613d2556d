"""The speed baseline: the layer sizes of UA-PBR's appendix in eager PyTorch, 50 full passes.

Its weights are untrained, which does not change its time. The appendix gives no strides: the
encoder halves the grid at each layer, and the CNN pools after each of its first three, which
leaves the 4×4 map that the appendix names.
"""

from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

CHANNELS = (1, 32, 64, 128, 256)
PASSES = 50


def block(layer: nn.Module, channels: int) -> nn.Module:
    return nn.Sequential(layer, nn.BatchNorm2d(channels), nn.ReLU())


def autoencoder() -> nn.Module:
    return nn.Sequential(
        *(block(nn.Conv2d(i, o, 3, 2, 1), o) for i, o in pairwise(CHANNELS)),
        nn.Flatten(),
        nn.Linear(1024, 256),
        nn.Linear(256, 1024),
        nn.Unflatten(1, (256, 2, 2)),
        *(block(nn.ConvTranspose2d(i, o, 4, 2, 1), o) for i, o in pairwise(CHANNELS[:0:-1])),
        nn.ConvTranspose2d(32, 2, 4, 2, 1),
    )


def bayesian_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for i, o in pairwise(CHANNELS):
        pool = nn.MaxPool2d(2) if o < 256 else nn.AdaptiveAvgPool2d(4)
        layers += [block(nn.Conv2d(i, o, 3, padding=1), o), pool, nn.Dropout2d(0.3)]
    head = [nn.Linear(4096, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, 128), nn.ReLU()]
    return nn.Sequential(*layers, nn.Flatten(), *head, nn.Dropout(0.3), nn.Linear(128, 2))


class PaperPipeline:
    def __init__(self) -> None:
        torch.set_num_threads(1)
        self.autoencoder = autoencoder().eval()
        self.cnn = bayesian_cnn().eval()
        for layer in self.cnn.modules():
            if isinstance(layer, nn.Dropout | nn.Dropout2d):
                layer.train()

    @torch.inference_mode()
    def classify(self, fields: NDArray[np.floating]) -> NDArray[np.int64]:
        """A class for each 32×32 field, or −1 for a rejection."""
        observed = torch.as_tensor(fields, dtype=torch.float32).reshape(-1, 1, 32, 32)
        u, a = self.autoencoder(observed).unbind(1)
        flux = [a * slope for slope in torch.gradient(u, dim=(1, 2))]
        divergence = torch.gradient(flux[0], dim=1)[0] + torch.gradient(flux[1], dim=2)[0]
        score = (divergence + 1).abs().mean((1, 2))
        passes = [(self.cnn(observed) / 1.2).softmax(1) for _ in range(PASSES)]
        probabilities = torch.stack(passes).mean(0)
        entropy = torch.special.entr(probabilities).sum(1)
        return torch.where((score > 1) | (entropy > 0.0537), -1, probabilities.argmax(1)).numpy()
