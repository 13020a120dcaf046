"""Tiny cohorts that train in a second or two."""

import numpy as np
from scipy import ndimage

from mdss.model.patients import Patient
from mdss.settings.sampling import SamplingSettings
from mdss.settings.training import TrainingSettings
from tests.support.sampled import make_sampled

SMALL_PATCHES = SamplingSettings(
    patch_um=50, patch_pixels=40, sequence_length=4, sequences_per_tile=3, patch_min_nuclei=1
)
BRIEF = TrainingSettings(folds=3, max_epochs=3, sequences_per_patient=8, min_tissue_mm2=0.02)


def mottled(grain=2.0, seed=0, size=400):
    """Purple blobs on pink."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), grain)
    share = (0.5 + 0.25 * noise / noise.std()).clip(0, 1)[..., None]
    return (share * [90, 50, 140] + (1 - share) * [225, 160, 200]).astype(np.uint8)


def small_slide(folder, *, grain=2.0, seed=0, **options):
    options = {"rgb": mottled(grain, seed), "sampling": SMALL_PATCHES} | options
    return make_sampled(folder, seed=seed, **options)


def small_cohort(folder, count=12, *, signal="cells", seed=0):
    """Every second patient recurs, and has fewer lymphocytes or else a finer texture."""
    patients = []
    for number in range(count):
        label, name = number % 2 == 0, f"patient-{seed}-{number:02}"
        immune = 0.1 if label and signal == "cells" else 0.5
        grain = 1.0 if label and signal == "pixels" else 2.0
        slide = small_slide(folder / name, immune=immune, grain=grain, seed=100 * seed + number)
        patients.append(Patient(name, [slide], label))
    return patients
