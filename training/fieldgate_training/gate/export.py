"""The files of a grid gate's bundle, from its two stages."""

import io

import numpy as np
import torch
from torch import Tensor, nn

from fieldgate.gate.grids import graphs
from fieldgate.gate.grids.verdicts import GridGate
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.reference import make_reference
from fieldgate_training.export import export_graph
from fieldgate_training.gate.autoencoder.network import Autoencoder, Encoding
from fieldgate_training.gate.autoencoder.score import PROMINENCE, Score
from fieldgate_training.gate.classifier.fit import Stage2
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.physics.reasons import Reasons
from fieldgate_training.gate.tuning import QUIET, WORST_CAP

TOLERANCE = 5e-3
REFERENCE_FIELDS = 4
BLENDED = 3  # training fields in each synthetic one
NOISE_LEVELS = (1, 0.7, 0.4, 0.2, 0.1, 0)  # of the synthetic fields, in order of preference


class _BothStages(nn.Module):
    """One graph, so that a sound field costs one call and one copy to its device."""

    def __init__(self, score: Score, classifier: nn.Module | None) -> None:
        super().__init__()
        self.score, self.classifier = score, classifier

    def forward(self, fields: Tensor) -> tuple[Tensor, ...]:
        return (*self.score(fields), *(self.classifier(fields) if self.classifier else ()))


def export_files(
    score: Score, reasons: Reasons, stage_2: Stage2, prepared: Prepared
) -> dict[str, bytes]:
    fields = prepared.train.fields[:3].cpu()
    example = fields + 3 * prepared.noise.cpu()[:, None, None] * torch.randn_like(fields)
    stacked = torch.cat([example, torch.rand_like(example) > 0.03], 1)
    outputs = ["score", "residual", "weight", *["probabilities"] * bool(stage_2.network)]
    linear, statistics = score.terms.autoencoder.linear, io.BytesIO()
    limits = [
        WORST_CAP * score.limit("worst sensor"),
        score.limit("worst sensor, against the rest"),
        QUIET,
    ]
    limits += [score.limit(PROMINENCE)] if linear.detail else []
    exists = prepared.exists[0].cpu().numpy() > 0
    np.savez(statistics, allow_pickle=False, **linear.statistics(), exists=exists, allowance=limits)
    both, rows = _BothStages(score, stage_2.network), torch.randn_like(example).flatten(1)
    return stage_2.files | {
        graphs.GATE: export_graph(both, {"field": example}, outputs, TOLERANCE),
        graphs.TESTS: export_graph(reasons, {"field_and_presence": stacked}, ["breach"], TOLERANCE),
        graphs.PRECISION: export_graph(linear, {"rows": rows}, ["product"], TOLERANCE),
        graphs.STATISTICS: statistics.getvalue(),
    }


def reference_file(
    manifest: GateManifest, files: dict[str, bytes], network: Autoencoder, clean: Examples
) -> bytes:
    """Synthetic fields that the gate accepts, where it can, with each class in turn."""
    gate, chosen = GridGate(manifest, files, "cpu"), []
    kinds = [] if clean.classes is None else clean.classes.unique()
    for turn in range(REFERENCE_FIELDS):
        among = torch.ones(len(clean))
        if clean.classes is not None:
            among = (clean.classes == kinds[turn % len(kinds)]).float().cpu()
        picks = among.multinomial(BLENDED * len(NOISE_LEVELS), replacement=True)
        candidates = _synthetic(network, clean.fields[picks].cpu()).numpy()
        judged = gate.judge(candidates + np.reshape(manifest.offset, (-1, 1, 1)))
        rank = np.where(judged.accepted, 0, 1 + np.nan_to_num(judged.score, nan=np.inf))
        chosen.append(candidates[rank.argmin()])
    return make_reference(np.array(chosen), gate.reference_results)


@torch.no_grad()
def _synthetic(network: Autoencoder, fields: Tensor) -> Tensor:
    """Blends, reconstructed and with fresh noise: a bundle must hold no user's reading."""
    made: Encoding = network(fields.unflatten(0, (-1, BLENDED)).mean(1))
    deviation = network.linear.deviation / network.subspace.scaling.gain
    spread = deviation / network.weight(made.features).clamp(min=0.5)
    noise = torch.tensor(NOISE_LEVELS).view(-1, 1, 1, 1) * spread * torch.randn_like(spread)
    field: Tensor = network.subspace.field(made.latent) + noise
    return field
