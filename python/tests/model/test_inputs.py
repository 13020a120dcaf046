import numpy as np
import pytest
import torch

from mdss.model.inputs import UNCHANGED_STAIN, network_input, random_stains, restain

RANDOM = np.random.default_rng(0)
SEQUENCES = [RANDOM.integers(low, 256, (20, 100, 100, 3), np.uint8) for low in (0, 180)]


def standardised(values):
    values = values.astype(float)
    return ((values - values.mean((0, 1, 2))) / values.std((0, 1, 2))).transpose(0, 3, 1, 2)


def test_each_sequence_is_standardised_by_its_own_mean_and_deviation():
    batch = network_input(SEQUENCES, torch.float32).cpu()
    np.testing.assert_allclose(batch, [standardised(each) for each in SEQUENCES], atol=1e-4)


def test_a_restained_sequence_is_standardised_after_restaining():
    stain = random_stains(np.random.default_rng(1), 1, 0.3)[0]
    light = SEQUENCES[0] / 255
    expected = standardised(((light - 1) * (1 + stain[3] * light)) @ stain[:3])
    batch = network_input(SEQUENCES[:1], torch.float32, [stain]).cpu()
    np.testing.assert_allclose(batch[0], expected, atol=1e-4)
    assert np.abs(expected - standardised(SEQUENCES[0])).max() > 0.1


def test_bfloat16_input_is_the_float32_input_rounded():
    exact, rounded = (network_input(SEQUENCES, dtype) for dtype in (torch.float32, torch.bfloat16))
    assert (rounded == exact.bfloat16()).float().mean() > 0.999  # ties may round either way
    torch.testing.assert_close(rounded.float(), exact, rtol=2**-8, atol=0)


def test_a_blank_sequence_gives_zeros():
    blank = np.full((20, 100, 100, 3), 200, np.uint8)
    assert network_input([blank], torch.float32).abs().max() < 1e-3


@pytest.mark.parametrize("more", [0, 0.5, 1])
def test_stain_strength_follows_beer_and_lambert(more):
    pixels, out = np.arange(60, 255, dtype=np.uint8), np.empty(195, np.float32)
    stain = UNCHANGED_STAIN.copy()
    stain[3] = more
    restain(pixels, stain, out)
    np.testing.assert_allclose(out + 1, (pixels / 255) ** (1 + more), atol=0.035)


def test_no_jitter_leaves_the_stain_alone():
    np.testing.assert_allclose(random_stains(RANDOM, 1, 0)[0], UNCHANGED_STAIN, atol=1e-6)
