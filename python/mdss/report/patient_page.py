"""A patient's page: the score, where on the slides the votes came from, and what they saw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from mdss.model.patients import Patient
from mdss.model.prediction import Prediction
from mdss.report import pictures
from mdss.report.page import picture_uri, write_page
from mdss.sampling.sampled import SampledSlide
from mdss.slides.survey import Survey

MAP_PX = 900
SEQUENCES_SHOWN = 3
PATCHES_SHOWN = 10


@dataclass(frozen=True)
class RiskMap:
    slide: str
    picture: str
    sequences: int
    share: float  # of the votes, for recurrence


@dataclass(frozen=True)
class Example:
    slide: str
    probability: float
    picture: str
    x: int
    y: int


def write_patient_page(
    path: Path,
    patient: Patient,
    prediction: Prediction,
    cutoff: float,
    *,
    surveys: Mapping[str, Survey],
    notices: Sequence[str] = (),
) -> None:
    """`surveys`, by slide name, give the pictures under the risk maps."""
    voted = [
        (slide, prediction.probabilities[slide.name])
        for slide in patient.slides
        if len(prediction.probabilities.get(slide.name, ()))
    ]
    ranked = sorted(
        ((float(p), slide, index) for slide, each in voted for index, p in enumerate(each)),
        key=lambda vote: vote[0],
    )
    shown = min(SEQUENCES_SHOWN, len(ranked) // 2)
    write_page(
        path,
        "patient.html",
        patient=patient,
        prediction=prediction,
        cutoff=cutoff,
        notices=notices,
        maps=[_risk_map(slide, prediction, surveys[slide.name]) for slide, _ in voted],
        highest=[_example(*vote) for vote in ranked[::-1][:shown]],
        lowest=[_example(*vote) for vote in ranked[:shown]],
        risk_colors=pictures.RISK_COLORS,
    )


def _risk_map(slide: SampledSlide, prediction: Prediction, survey: Survey) -> RiskMap:
    probabilities, votes = prediction.probabilities[slide.name], prediction.votes[slide.name]
    view = pictures.tissue_view(survey.tissue, survey.downsample, MAP_PX)
    risk = pictures.mean_over_patches(view, slide.centres, slide.patch_px, probabilities)
    ground = pictures.faded(view.show(survey.thumbnail, survey.downsample))
    picture = pictures.stacked(ground, pictures.heat_layer(risk, pictures.RISK_COLORS, 0.65))
    picture = pictures.with_scale_bar(picture, view.downsample * slide.mpp)
    return RiskMap(slide.name, picture_uri(picture), len(votes), float(votes.mean()))


def _example(probability: float, slide: SampledSlide, index: int) -> Example:
    patches = slide.patches([index])[0, :PATCHES_SHOWN]
    framed = np.pad(patches, ((0, 0), (0, 0), (0, 4), (0, 0)), constant_values=255)
    strip = Image.fromarray(np.concatenate(framed, axis=1))
    x, y = slide.centres[index].mean(axis=0)
    return Example(slide.name, probability, picture_uri(strip), round(x), round(y))
