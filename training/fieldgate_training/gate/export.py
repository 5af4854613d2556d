"""The files of a grid gate's bundle, from its two stages."""

import io

import numpy as np
import onnx
import torch
from onnx.utils import Extractor
from torch import Tensor, nn

from fieldgate.gate.finding import Judgement
from fieldgate.gate.grids import graphs
from fieldgate.gate.grids.fields import Fields
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.reference import make_reference
from fieldgate_training.export import export_graph, serialise
from fieldgate_training.gate.autoencoder.fit import Stage1
from fieldgate_training.gate.autoencoder.network import Autoencoder, Encoding
from fieldgate_training.gate.autoencoder.score import PROMINENCE, QUIET, Score
from fieldgate_training.gate.classifier.fit import Stage2
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.physics.reasons import Reasons

REFERENCE_FIELDS = 4
BLENDED = 3  # training fields in each synthetic one
NOISE_LEVELS = (1, 0.7, 0.4, 0.2, 0.1, 0)  # of the synthetic fields, in order of preference


class _AllGraphs(nn.Module):
    """They are exported as one and then cut apart, since each export takes a second to start."""

    def __init__(self, stage_1: Stage1, classifier: nn.Module | None, reasons: Reasons) -> None:
        super().__init__()
        self.of_fields = nn.ModuleList(filter(None, [stage_1.score, classifier, stage_1.inversion]))
        self.reasons = reasons
        self.precision = stage_1.score.terms.autoencoder.linear

    def forward(self, fields: Tensor, stacked: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        outputs = [output for module in self.of_fields for output in module(fields)]
        return (*outputs, *self.reasons(stacked), *self.precision(rows))


def export_files(
    stage_1: Stage1, stage_2: Stage2, reasons: Reasons, prepared: Prepared
) -> dict[str, bytes]:
    # With noise, so that no output is mere rounding, but within the equation's domain.
    clean = prepared.train.fields[:3].cpu()
    fields = clean + 3 * prepared.noise.cpu()[:, None, None] * torch.randn_like(clean)
    fields = fields.clamp(clean.amin((0, 2, 3), True), clean.amax((0, 2, 3), True))
    inputs = {
        "field": fields,
        "field_and_presence": torch.cat([fields, torch.rand_like(fields) > 0.03], 1),
        "rows": torch.randn_like(fields).flatten(1),
    }
    labelled = ["probabilities"] if stage_2.network else []
    inferred = [f"{part} {name}" for name in stage_1.coefficients for part in ("value", "error")]
    parts = {
        graphs.GATE: ("field", ["score", "residual", "weight", *labelled]),
        graphs.COEFFICIENTS: ("field", inferred),
        graphs.TESTS: ("field_and_presence", ["breach"]),
        graphs.PRECISION: ("rows", ["product"]),
    }
    outputs = [name for _, names in parts.values() for name in names]
    whole = export_graph(_AllGraphs(stage_1, stage_2.network, reasons), inputs, outputs, 5e-3)
    extractor = Extractor(onnx.load_from_string(whole))
    files = {
        file: serialise(extractor.extract_model([source], names))
        for file, (source, names) in parts.items()
        if names
    }
    return stage_2.files | files | {graphs.STATISTICS: _statistics(stage_1.score, prepared)}


def _statistics(score: Score, prepared: Prepared) -> bytes:
    linear = score.terms.autoencoder.linear
    # Past twice the limit for the worst sensor, one is suspect in a field of any noise.
    limits = [2 * score.limits["worst sensor"], score.limits["worst sensor, against the rest"]]
    limits += [QUIET, score.limits[PROMINENCE]] if linear.detail else [QUIET]
    exists = prepared.exists[0].cpu().numpy() > 0
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **linear.statistics(), exists=exists, allowance=limits)
    return file.getvalue()


def reference_file(
    manifest: GateManifest, files: dict[str, bytes], network: Autoencoder, clean: Examples
) -> bytes:
    """Synthetic fields that the gate accepts, where it can, with each class in turn."""
    gate = Fields(manifest, files, "cpu")
    classes = torch.zeros(len(clean)) if clean.classes is None else clean.classes.cpu()
    kinds = classes.unique()
    chosen = []
    for turn in range(REFERENCE_FIELDS):
        among = (classes == kinds[turn % len(kinds)]).float()
        picks = among.multinomial(BLENDED * len(NOISE_LEVELS), replacement=True)
        candidates = _synthetic(network, clean.fields[picks].cpu()).numpy()
        found = gate.findings(candidates + np.reshape(manifest.offset, (-1, 1, 1)), False, False)
        judged = Judgement.of(found, len(manifest.labels))
        rank = np.where(judged.accepted, 0, 1 + np.nan_to_num(judged.score, nan=np.inf))
        chosen.append(candidates[rank.argmin()])
    return make_reference(np.array(chosen), gate.reference_results)


@torch.no_grad()
def _synthetic(network: Autoencoder, fields: Tensor) -> Tensor:
    """Blends, reconstructed and with fresh noise: a bundle must hold no user's reading."""
    made: Encoding = network(fields.unflatten(0, (-1, BLENDED)).mean(1))
    spread = network.linear.deviation / network.weight(made.features).clamp(min=0.5)
    noise = torch.tensor(NOISE_LEVELS).view(-1, 1, 1, 1) * spread * torch.randn_like(spread)
    return network.subspace.scaling.undo(made.smooth + noise)
