"""A patient's score: the share of the sequences, over all slides, that vote recurrent."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from mdss.arrays import Floats
from mdss.model.card import require_settings
from mdss.model.dense import FEATURE_LIMIT
from mdss.model.device import fast_dtype, reuse_freed_memory
from mdss.model.draws import as_tensor
from mdss.model.fitting import ENCODING_BATCH
from mdss.model.inputs import network_input
from mdss.model.patients import Patient
from mdss.model.prediction import VOTE_THRESHOLD, Prediction
from mdss.model.saved import Model
from mdss.model.spatial import ENOUGH_BLOCKS, bootstrap_interval, covered_mm2, spatial_blocks
from mdss.parallel import progress
from mdss.sampling.features import FEATURE_NAMES

# bfloat16 moves a probability by less than this, so only closer votes could be cast wrongly.
CLOSE_VOTE = 0.01
# Recounting the closest few is enough: among many sequences, the errors left cancel out.
MOST_RECOUNTS = 8


def predict_patient(model: Model, patient: Patient) -> Prediction:
    slides = [slide for slide in patient.slides if len(slide)]
    if not slides:
        return Prediction(no_call="too little tissue: no sequence could be sampled")
    for slide in slides:
        require_settings(slide, model.card.sequence_settings)
    tissue, least = sum(map(covered_mm2, slides)), model.card.training.min_tissue_mm2
    if tissue < least:
        reason = f"too little tissue: the patches cover {tissue:.2f} mm², and {least:g} is needed"
        return Prediction(no_call=reason, tissue_mm2=tissue)

    features = as_tensor(np.concatenate([slide.features for slide in slides]))
    probabilities, distances = sequence_probabilities(model, patient, features)
    votes = probabilities > VOTE_THRESHOLD
    score, *ablated = votes.mean(1).tolist()
    blocks = spatial_blocks(slides)
    low, high = bootstrap_interval(votes[0], blocks)
    by_slide = np.split(probabilities[0], np.cumsum([len(slide) for slide in slides])[:-1])
    distance = float(np.median(distances))
    return Prediction(
        score=score,
        low=low,
        high=high,
        no_call=_unfamiliar(distance),
        warnings=_warnings(model, features, distances, int(blocks.max()) + 1),
        probabilities={slide.name: part for slide, part in zip(slides, by_slide, strict=True)},
        ablated=dict(zip(FEATURE_NAMES, ablated, strict=False)),
        features_only=float(_mean(m.features_only(features) for m in model.members).mean()),
        features=dict(zip(FEATURE_NAMES, features.mean(0).tolist(), strict=True)),
        tissue_mm2=tissue,
        distance=distance,
    )


def sequence_probabilities(
    model: Model, patient: Patient, features: Tensor
) -> tuple[Floats, Floats]:
    """The ensemble's probabilities (variants, sequences), and each sequence's distance."""
    reuse_freed_memory()
    probabilities, distances = _run(model, patient, features, range(len(features)), fast_dtype())
    margins = np.abs(probabilities[0] - VOTE_THRESHOLD)
    close = [int(i) for i in np.argsort(margins)[:MOST_RECOUNTS] if margins[i] < CLOSE_VOTE]
    if close and fast_dtype() != torch.float32:
        probabilities[:, close] = _run(model, patient, features, close, torch.float32)[0]
    return probabilities, distances


@torch.inference_mode()
def _run(
    model: Model, patient: Patient, features: Tensor, which: range | list[int], dtype: torch.dtype
) -> tuple[Floats, Floats]:
    encoded: list[list[tuple[Tensor, Tensor]]] = [[] for _ in model.members]
    for start in progress(range(0, len(which), ENCODING_BATCH), "Voting"):
        patches = [patient.patches(i) for i in which[start : start + ENCODING_BATCH]]
        batch = network_input(patches, dtype)
        for encoder, parts in zip(model.encoders[dtype], encoded, strict=True):
            parts.append(encoder(batch))
    probabilities, distances = [], []
    for member, parts in zip(model.members, encoded, strict=True):
        outputs, appearance = map(torch.cat, zip(*parts, strict=True))
        probabilities.append(member.probabilities(outputs, features[list(which)]))
        distances.append(member.distances(appearance))
    return _mean(probabilities), _mean(distances)


def _mean(of_members: Iterable[Tensor]) -> Floats:
    return torch.stack(list(of_members)).mean(0).cpu().numpy()


def _unfamiliar(distance: float) -> str | None:
    if distance <= 1:
        return None
    return f"the tissue is unlike what the model was trained on ({distance:.1f} times the limit)"


def _warnings(model: Model, features: Tensor, distances: Floats, blocks: int) -> list[str]:
    warnings = []
    if blocks < ENOUGH_BLOCKS:
        warnings.append(
            f"The interval rests on fewer than {ENOUGH_BLOCKS} tiles, so it is only a rough guide."
        )
    far = float(np.mean(distances > 1))
    if 0.1 <= far <= 0.5:
        warnings.append(f"{far:.0%} of the sequences are unlike the training tissue.")
    typical = np.median(_mean(member.scaling(features)[0] for member in model.members), axis=0)
    outside = [
        name for name, z in zip(FEATURE_NAMES, typical, strict=True) if abs(z) >= FEATURE_LIMIT
    ]
    if outside and model.card.training.regional_features:
        warnings.append(f"Features far outside the training range: {', '.join(outside)}.")
    return warnings
