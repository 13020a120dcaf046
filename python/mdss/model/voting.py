"""A patient's score: the share of the sequences, over all slides, that vote recurrent.

Every network of the ensemble votes on every sequence. The score is thus the mean of the networks'
shares, on the same scale as an out-of-fold score, which is one network's share.
"""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from mdss.allocator import reuse_freed_memory
from mdss.arrays import Floats
from mdss.model.card import require_settings
from mdss.model.dense import FEATURE_LIMIT
from mdss.model.device import fast_dtype
from mdss.model.draws import as_tensor, every_sequence
from mdss.model.fitting import ENCODING_BATCH
from mdss.model.inputs import network_input
from mdss.model.member import Member
from mdss.model.network import RNN_WIDTH, Encoder
from mdss.model.patients import Patient
from mdss.model.prediction import VOTE_THRESHOLD, Prediction
from mdss.model.saved import Model
from mdss.model.spatial import ENOUGH_BLOCKS, bootstrap_interval, covered_mm2, spatial_blocks
from mdss.parallel import progress
from mdss.sampling.features import FEATURE_NAMES
from mdss.sampling.sampled import SampledSlide

# A vote this close to the threshold is checked in float32. A network that is unsure of everything
# has many such votes but small errors, so after a few checks the errors seen set the reach.
CLOSE_VOTE = 0.01
ERRORS_TO_SEE = 3
ERROR_HEADROOM = 2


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
    probabilities, distances = _ask_members(model, patient, features)
    ballots = probabilities > VOTE_THRESHOLD
    votes = ballots.mean(0)
    # One division of whole counts, so that equal shares tie exactly, also with the cutoff.
    score, *ablated = ballots.mean((0, 2)).tolist()
    blocks = spatial_blocks(slides)
    low, high = bootstrap_interval(votes[0], blocks)
    distance = float(np.median(distances))
    return Prediction(
        score=score,
        low=low,
        high=high,
        no_call=_unfamiliar(distance),
        warnings=_warnings(model, features, distances, int(blocks.max()) + 1),
        votes=_by_slide(votes[0], slides),
        probabilities=_by_slide(probabilities[:, 0].mean(0), slides),
        ablated=dict(zip(FEATURE_NAMES, ablated, strict=False)),
        features_only=float(_mean(m.features_only(features) for m in model.members).mean()),
        features=dict(zip(FEATURE_NAMES, features.mean(0).tolist(), strict=True)),
        tissue_mm2=tissue,
        distance=distance,
    )


def _ask_members(model: Model, patient: Patient, features: Tensor) -> tuple[Floats, Floats]:
    """The probabilities (members, variants, sequences), and each sequence's distance."""
    reuse_freed_memory()
    count, members = len(features), model.members
    outputs = features.new_empty(len(members), count, RNN_WIDTH)
    distances = features.new_empty(len(members), count)
    batches = every_sequence(patient).inputs(ENCODING_BATCH)
    for rows, batch in progress(batches, "Voting", math.ceil(count / ENCODING_BATCH)):
        for i, encoder in enumerate(model.encoders[fast_dtype()]):
            outputs[i, rows], texture = encoder(batch)
            distances[i, rows] = members[i].distances(texture)
    if fast_dtype() != torch.float32:
        for i, encoder in enumerate(model.encoders[torch.float32]):
            _recount_close_votes(members[i], encoder, patient, outputs[i], features)
    each = [member.probabilities(outputs[i], features) for i, member in enumerate(members)]
    return torch.stack(each).cpu().numpy(), _mean(distances)


def _recount_close_votes(
    member: Member, exact: Encoder, patient: Patient, outputs: Tensor, features: Tensor
) -> None:
    """Redo in float32, closest first, the outputs whose votes rounding may have turned."""
    rounded = member.probabilities(outputs, features)[0].cpu().numpy()
    margins = np.abs(rounded - VOTE_THRESHOLD)
    reach, errors = CLOSE_VOTE, []
    for i in np.argsort(margins).tolist():
        if margins[i] > reach:
            break
        outputs[i] = exact(network_input([patient.patches(i)], torch.float32))[0][0]
        errors.append(abs(float(member.probabilities(outputs[[i]], features[[i]])[0]) - rounded[i]))
        if len(errors) >= ERRORS_TO_SEE:
            reach = ERROR_HEADROOM * max(errors)


def _by_slide(values: Floats, slides: list[SampledSlide]) -> dict[str, Floats]:
    parts = np.split(values, np.cumsum([len(slide) for slide in slides])[:-1])
    return {slide.name: part for slide, part in zip(slides, parts, strict=True)}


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
